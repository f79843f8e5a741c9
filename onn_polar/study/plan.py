"""From a study's config to its list of runs."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onn_polar.coding.base import Code
from onn_polar.errors import InputError, check_integer
from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.run import Experiment
from onn_polar.experiment.settings import Config
from onn_polar.files.checkpoints.header import is_subclassed
from onn_polar.files.checkpoints.reader import Checkpoint, read_checkpoint
from onn_polar.files.paths import PathLike
from onn_polar.network.registry import features_class
from onn_polar.seeds import check_seed
from onn_polar.study.baselines import Baseline, read_baselines
from onn_polar.study.settings import (
    SECTIONS,
    StudySettings,
    checked_integers,
    checked_mapping,
    read_settings,
)
from onn_polar.training.bank import BitwiseONNModule
from onn_polar.training.data import PolarDataModule
from onn_polar.training.optimization import training_time
from onn_polar.user_classes import class_name

_AWGN_ONLY = "a study is on simulated AWGN alone"
_GIVEN = "given"  # the recipe of a checkpoint that matches none


@dataclass(frozen=True)
class Recipe:
    """What it takes to know a recipe's checkpoints, and to load them: they import no class."""

    name: str
    settings: Mapping[str, Any]  # of its model, at any width and seed
    model: type | None = None  # the user's own module
    features: type | None = None
    normalizes: bool = False  # the paper's decoder takes frames as they are

    def made(self, checkpoint: Checkpoint) -> bool:
        is_alike = all(checkpoint.model.get(name) == v for name, v in self.settings.items())
        return is_alike and checkpoint.subclass == (self.model and class_name(self.model))


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    width: int
    seed: int
    folder: Path  # runs that would train alike share one
    config: dict[str, Any]  # for `fit`; empty for a checkpoint that was given
    code: Code
    steps: int
    batch_size: int
    weights: int
    training_time: float | None = None  # under SGD
    given: Path | None = None

    @property
    def key(self) -> tuple[str, int, int]:
        return self.recipe.name, self.width, self.seed

    @property
    def about(self) -> dict[str, Any]:
        """How study.json describes it."""
        names = ("width", "seed", "steps", "batch_size", "weights", "training_time")
        return {"recipe": self.recipe.name} | {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Plan:
    code: Code
    runs: list[Run]
    baselines: dict[str, Baseline]
    settings: StudySettings
    output: Path


def _folder(output: Path, recipe: str, width: int, seed: int) -> Path:
    return output / "runs" / recipe / f"b{width}_seed{seed}"


def _configs(settings: Mapping[str, Any], name: str, given: Any) -> dict[int, dict[str, Any]]:
    """A recipe's config at each of its widths, which may have lengths of their own."""
    if not re.fullmatch(r"\w[\w .-]*", name):
        raise InputError(f"the recipe name {name!r} names a folder: use letters, digits, _ and -")
    own = checked_mapping(f"the recipe {name}", given, (*SECTIONS, "widths", "steps_by_width"))
    config = {
        part: checked_mapping(part, settings[part]) | checked_mapping(part, own.get(part))
        for part in SECTIONS
    }
    # The config is stored as JSON.
    model = {k: class_name(v) if isinstance(v, type) else v for k, v in config["model"].items()}
    if "width" in model:
        raise InputError(f"the recipe {name} has a model.width; a study sets that from its widths")
    wanted = checked_integers(f"the widths of {name}", own.get("widths", settings["widths"]), 1)
    by_width = checked_mapping("steps_by_width", own.get("steps_by_width"))
    steps, configs = {str(width): count for width, count in by_width.items()}, {}
    for width in sorted({*wanted} & {*settings["widths"]}):
        configs[width] = config | {"model": model | {"width": width}}
        if steps and str(width) not in steps:
            raise InputError(f"steps_by_width of the recipe {name} lacks the width {width}")
        if steps:
            count = check_integer("each of steps_by_width", steps[str(width)], 1)
            configs[width]["trainer"] = config["trainer"] | {"max_steps": count, "max_epochs": None}
    return configs


def _checked_run(name: str, width: int, config: dict[str, Any], output: Path) -> Run:
    """Seed 0 of one width. Building it makes every check that `fit` would."""
    with quiet_lightning():
        trial = Experiment([config])
    model, data = trial.model, trial.datamodule
    if not isinstance(model, BitwiseONNModule):
        raise InputError("a study trains banks, so its model is a subclass of BitwiseONNModule")
    if not data.is_awgn:
        raise InputError(_AWGN_ONLY)
    model.decoder()
    own = type(model) if is_subclassed(type(model)) else None
    settings = model.own_settings | model.settings
    fixed = {k: v for k, v in settings.items() if k not in ("width", "seed", "normalize")}
    normalizes = "normalize" in config["model"] and settings["normalize"]
    recipe = Recipe(name, fixed, own, features_class(settings["features"]), normalizes)
    steps = data.total_steps(trial.trainer)
    sizes = steps, min(data.frames_per_step, data.train_size or 2**62), model.bank.weight_count
    is_sgd = settings["optimizer"] == "sgd" and not own
    time = training_time(settings, model.peak_step_size, steps) if is_sgd else None
    return Run(recipe, width, 0, output, config, model.code, *sizes, time)


def _training(run: Run) -> str:
    """Text that is equal for runs that train alike, however their configs give the length."""
    trainer = run.config["trainer"] | {"max_steps": run.steps, "max_epochs": None}
    return json.dumps(run.config | {"trainer": trainer}, sort_keys=True, default=repr)


def _trained_runs(settings: StudySettings, output: Path) -> Iterator[Run]:
    recipes = checked_mapping("recipes", settings["recipes"])
    if not recipes:
        raise InputError("the study has no recipes; see configs/study.yaml")
    firsts: dict[str, Run] = {}
    for name, recipe in recipes.items():
        for width, config in _configs(settings, str(name), recipe).items():
            checked = _checked_run(str(name), width, config, output)
            for seed in settings["seeds_by_width"].get(str(width), settings["seeds"]):
                seeded = config | {"seed_everything": check_seed(seed)}
                folder = _folder(output, str(name), width, seed)
                run = replace(checked, seed=seed, folder=folder, config=seeded)
                yield replace(firsts.setdefault(_training(run), run), recipe=run.recipe)


def _given_run(checkpoint: Checkpoint, recipes: list[Recipe], output: Path) -> Run:
    inputs = {recipe.settings["features"]: recipe.features for recipe in recipes}
    modules = {class_name(recipe.model): recipe.model for recipe in recipes if recipe.model}
    classes = modules.get(checkpoint.subclass or ""), inputs.get(checkpoint.model.get("features"))
    recipe = next((r for r in recipes if r.made(checkpoint)), Recipe(_GIVEN, {}, *classes))
    bank = checkpoint.bank(recipe.features, recipe.model, option="a recipe's model.features")
    if not bank.complete:
        raise InputError(f"{checkpoint.path} has nets for some bits only")
    if bank.values:
        raise InputError(f"{checkpoint.path} learned another channel: {_AWGN_ONLY}")
    if not checkpoint.data:
        raise InputError(f"{checkpoint.path} does not say what it was trained on")
    data = PolarDataModule(checkpoint.code, batch_size=checkpoint.data["batch_size"])
    batch_size = min(data.frames_per_step, checkpoint.data["train_size"] or 2**62)
    width, seed = checkpoint.model["width"], checkpoint.model["seed"]
    folder, sizes = _folder(output, recipe.name, width, seed), (batch_size, bank.weight_count)
    return Run(
        recipe, width, seed, folder, {}, bank.code, checkpoint.step, *sizes, given=checkpoint.path
    )


def read_plan(config: Config, folder: PathLike, overrides: dict[str, Any]) -> Plan:
    """Check everything, recipes and baselines included, before any training starts."""
    settings, output = read_settings(config, overrides), Path(folder).expanduser()
    runs = {run.key: run for run in _trained_runs(settings, output)}
    recipes = [run.recipe for run in runs.values()]
    for checkpoint in map(read_checkpoint, settings["checkpoints"]):
        run = _given_run(checkpoint, recipes, output)
        if run.key in runs and (other := runs[run.key].given):
            raise InputError(f"{run.given} and {other} share a recipe, width and seed")
        runs[run.key] = run
    if not runs:
        raise InputError("no recipe has any of the study's widths")
    code, *others = {run.code for run in runs.values()}
    if others:
        raise InputError("a study's recipes and checkpoints must all be for one code")
    baselines = read_baselines(settings["baselines"], code, settings["seed"])
    settings["baselines"] = {label: each.source for label, each in baselines.items()}
    return Plan(code, list(runs.values()), baselines, settings, output)
