"""A study's config, checked and with its defaults."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

from onn_polar.channels.snr import check_db, parse_points
from onn_polar.errors import InputError, check_integer, check_number, check_positive
from onn_polar.experiment.settings import Config, settled
from onn_polar.files.config import load_yaml, read_config
from onn_polar.seeds import check_seed
from onn_polar.theory.gram import MAX_SAMPLES

SECTIONS = ("model", "data", "trainer")
_DEFAULTS: dict[str, Any] = {
    "widths": None,
    "seeds": [0],
    "seeds_by_width": {},
    "recipes": None,
    "checkpoints": [],
    "baselines": None,
    "ebno_db": "0:10:1",
    "frames": 50_000,
    "seed": 0,
    "rare": {"frames": 0, "precision": 0.1, "min_errors": 100},
    "analysis": {"ebno_db": 0.0, "rho": 0.6},
    "theorem": {"samples": 64, "steps": 300},
    "advice": {"ebno_db": 4.0, "frames": 200_000, "confidence": 0.95, "tolerance": 0.25},
    **{section: {} for section in SECTIONS},
}


class StudySettings(TypedDict):
    """The manual explains the keys."""

    widths: list[int]
    seeds: list[int]
    seeds_by_width: dict[str, list[int]]
    recipes: dict[str, Any]
    checkpoints: list[str]
    baselines: Any
    ebno_db: list[float]
    frames: int
    seed: int
    rare: dict[str, Any]
    analysis: dict[str, float]
    theorem: dict[str, int]
    advice: dict[str, Any]
    model: dict[str, Any]
    data: dict[str, Any]
    trainer: dict[str, Any]


def checked_mapping(name: str, value: Any, known: Any = None) -> dict[Any, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{name} must hold `key: value` settings, not {value!r}")
    for key in value or {}:
        if known and key not in known:
            raise InputError(f"{name} has the unknown key {key!r}; it takes {', '.join(known)}")
    return value or {}


def checked_integers(name: str, value: Any, low: int) -> list[int]:
    items = load_yaml(f"[{value.strip('[]')}]") if isinstance(value, str) else value
    items = items if isinstance(items, list) and items else [items]
    return sorted({check_integer(f"each of {name}", item, low) for item in items})


def read_settings(config: Config, overrides: dict[str, Any]) -> StudySettings:
    given = dict(config) if isinstance(config, Mapping) else read_config(str(config))
    settings = _DEFAULTS | checked_mapping("the study", given, _DEFAULTS)
    for name in ("rare", "analysis", "theorem", "advice"):
        settings[name] = _DEFAULTS[name] | checked_mapping(name, settings[name], _DEFAULTS[name])
    for name, recipe in checked_mapping("recipes", settings["recipes"]).items():
        if "widths" in checked_mapping(f"the recipe {name}", recipe) and settings["widths"]:
            own = checked_integers(f"the widths of {name}", recipe["widths"], 1)
            if extra := {*own} - {*checked_integers("widths", settings["widths"], 1)}:
                raise InputError(
                    f"the recipe {name} has the width {min(extra)}, and the study has not"
                )
    for name in ("seeds", "widths", "checkpoints"):
        settings[name] = settled(name, overrides[name]) or settings[name]
    by_width = checked_mapping(
        "seeds_by_width", None if overrides["seeds"] else settings["seeds_by_width"]
    )
    settings["seeds_by_width"] = {
        str(w): checked_integers("seeds", s, 0) for w, s in by_width.items()
    }
    settings["seeds"] = checked_integers("seeds", settings["seeds"], 0)
    settings["widths"] = checked_integers("widths", settings["widths"], 1)
    settings["ebno_db"] = parse_points("ebno_db", settings["ebno_db"])
    if not isinstance(settings["checkpoints"], list):
        raise InputError("checkpoints must be a list of paths")
    advice, analysis, theorem = settings["advice"], settings["analysis"], settings["theorem"]
    if overrides["tolerance"] is not None:
        advice["tolerance"] = overrides["tolerance"]
    settings["seed"] = check_seed(settings["seed"])
    settings["frames"] = check_integer("frames", settings["frames"], 1)
    settings["rare"]["frames"] = check_integer("rare.frames", settings["rare"]["frames"], 0)
    check_positive("rare.precision", settings["rare"]["precision"], 1)
    settings["rare"]["min_errors"] = check_integer(
        "rare.min_errors", settings["rare"]["min_errors"], 1
    )
    check_db("analysis.ebno_db", check_number("analysis.ebno_db", analysis["ebno_db"]))
    check_positive("analysis.rho", analysis["rho"], 1)
    theorem["samples"] = check_integer("theorem.samples", theorem["samples"], 2, MAX_SAMPLES)
    theorem["steps"] = check_integer("theorem.steps", theorem["steps"], 1)
    check_db("advice.ebno_db", check_number("advice.ebno_db", advice["ebno_db"]))
    advice["frames"] = check_integer("advice.frames", advice["frames"], 1)
    check_positive("advice.confidence", advice["confidence"], 1)
    check_number("advice.tolerance", advice["tolerance"], 0)
    return cast(StudySettings, settings)
