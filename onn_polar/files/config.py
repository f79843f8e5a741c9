"""YAML configs, read strictly, from disk or from the presets that ship with the package."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from onn_polar.errors import InputError
from onn_polar.files.paths import existing_file
from onn_polar.files.text import read_text

_PACKAGE = Path(__file__).parents[1]
_TAG = "tag:yaml.org,2002:"
_OCTAL = ("convolution", "model.convolution")  # keys whose digits are kept as they are written
# Settings whose values are names in lower case, unless they name a class of the user's own.
_CHOICES = (
    "class_path",
    "construction",
    "features",
    "info_set_format",
    "labels",
    "loss",
    "schedule",
)
MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 32, 20_000


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and reads numbers as people mean them.

    YAML 1.1 reads `010` as 8, `1:5` as 65 and `1e-3` as text.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is repeated"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
            if key.value in _OCTAL and value.tag == "!number":
                value.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


def _number(_: yaml.SafeLoader, node: Any) -> int | float:
    text = node.value.replace("_", "")
    if text.lstrip("+-").isdigit():
        return int(text)
    value = float(text)
    return int(value) if "e" in text.lower() and value.is_integer() and value < 1e15 else value


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(
    "!number", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("+-.0123456789")
)
_Loader.add_constructor("!number", _number)


def check_limits(text: str) -> None:
    """Refuse YAML that is too long, too deep or too large, with its aliases written out.

    The events are counted as they come, so nothing is built. Bad syntax raises YAML's own error.
    """
    if len(text) > MAX_BYTES:
        raise InputError(f"a config is limited to {MAX_BYTES:,} characters")
    anchors: dict[str | None, tuple[int, int]] = {}  # the values and the levels of each
    opened: list[tuple[str | None, int, int]] = []  # the anchor, and the two counts outside it
    values = deepest = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before, outside = opened.pop()
            anchors[anchor], deepest = (
                (values - before, deepest - len(opened)),
                max(deepest, outside),
            )
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, deepest))
            values, deepest = values + 1, len(opened)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in opened):
                raise InputError(f"the alias *{event.anchor} is inside the value that it names")
            size, levels = anchors.get(event.anchor, (1, 0))
            values, deepest = values + size, max(deepest, len(opened) + levels)
        else:
            values += isinstance(event, yaml.ScalarEvent)
        if deepest > MAX_DEPTH:
            raise InputError(f"a config is limited to {MAX_DEPTH} levels of nesting")
        if values > MAX_VALUES:
            raise InputError(f"a config is limited to {MAX_VALUES:,} values, with aliases expanded")


def load_yaml(text: str) -> Any:
    """Plain values from YAML text.

    >>> load_yaml("[010, 1:5, 1e-3, 2e6]")
    [10, '1:5', 0.001, 2000000]
    """
    check_limits(text)
    return yaml.load(text, _Loader)


def find_config(name: str) -> Path:
    """An existing path, or else the preset of that name, such as `configs/smoke.yaml`."""
    # A wheel carries the presets inside the package, and a clone has them beside it.
    for root in (Path(), _PACKAGE / "presets", _PACKAGE.parent):
        is_preset = Path(name).parts[:1] in (("configs",), ("callbacks",))
        if (root == Path() or is_preset) and (root / name).is_file():
            return root / name
    return existing_file("config", name)


def _as_typed(text: str) -> str:
    """Without what a web page or an editor adds: a fence, no-break spaces and tabs that indent."""
    text = re.sub(r"(?m)^```\w* *$", "", text)
    text = re.sub(r"(?m)(?:^|(?<=:))[ \xa0]+", lambda match: " " * len(match[0]), text)
    level = min(re.findall(r"(?m)^ +(?=[^\s#])", text), default="  ")
    return re.sub(r"(?m)^\t+", lambda match: level * len(match[0]), text)


def _spell_choices(settings: object) -> None:
    if isinstance(settings, dict) and "." not in str(settings.get("class_path")):
        for key in _CHOICES:
            if isinstance(name := settings.get(key), str) and name.replace("_", "").isalnum():
                settings[key] = unicodedata.normalize("NFKC", name).lower()


def read_config(name: str) -> dict[str, Any]:
    path = find_config(name)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{name}: a config is limited to {MAX_BYTES:,} bytes")
    if not (text := read_text(path)).strip():
        raise InputError(f"{name} is empty")
    try:
        config = load_yaml(_as_typed(text))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not a YAML text file") from error
    if config is not None and not isinstance(config, dict):
        raise InputError(f"{name} must hold `key: value` settings")
    config = config or {}
    for settings in (config, config.get("model"), config.get("data")):
        _spell_choices(settings)
    return config


def check_configs(names: Iterable[str]) -> None:
    """Refuse a bad file before torch takes seconds to load. A pipe can be read only once, later."""
    for name in names:
        if Path(name).is_file():
            read_config(name)
