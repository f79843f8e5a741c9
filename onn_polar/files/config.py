"""YAML configs, read strictly, from disk or from the presets that ship with the package."""

import re
from pathlib import Path
from typing import Any

import yaml

from onn_polar.errors import InputError
from onn_polar.files.paths import existing_file, read_text

_PACKAGE = Path(__file__).parents[1]
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and reads numbers as people mean them.

    YAML 1.1 reads `010` as 8, `1:5` as 65 and `1e-3` as text.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                problem = f"the key {key.value!r} is repeated"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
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


def load_yaml(text: str) -> Any:
    """Plain values from YAML text.

    >>> load_yaml("[010, 1:5, 1e-3, 2e6]")
    [10, '1:5', 0.001, 2000000]
    """
    return yaml.load(text, _Loader)


def find_config(name: str) -> Path:
    """An existing path, or else the preset of that name, such as `configs/smoke.yaml`."""
    # A wheel carries the presets inside the package, and a clone has them beside it.
    for root in (Path(), _PACKAGE / "presets", _PACKAGE.parent):
        is_preset = Path(name).parts[:1] in (("configs",), ("callbacks",))
        if (root == Path() or is_preset) and (root / name).is_file():
            return root / name
    return existing_file("config", name)


def read_config(name: str) -> dict[str, Any]:
    path = find_config(name)
    try:
        config = load_yaml(read_text(path))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not a YAML text file") from error
    if config is not None and not isinstance(config, dict):
        raise InputError(f"{name} must hold `key: value` settings")
    return config or {}
