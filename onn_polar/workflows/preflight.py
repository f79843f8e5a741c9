"""Checks that need neither torch nor Lightning, and so need not wait seconds for their import."""

from collections.abc import Iterable
from pathlib import Path

from onn_polar.files.config import read_config


def check_configs(names: Iterable[str]) -> None:
    """Refuse a file that is past a limit, or is no YAML. A pipe can be read only once, later."""
    for name in names:
        if Path(name).is_file():
            read_config(name)
