"""From the name of a checkpoint to its file: a path, `pretrained:NAME` or `last`."""

import logging
import re
import shlex
from pathlib import Path

from onn_polar.errors import InputError, check_choice
from onn_polar.files.paths import PathLike, existing_file

log = logging.getLogger(__name__)

LAST, PRETRAINED = "last", "pretrained:"
RUNS = Path("runs")  # where `fit` writes by default
_PACKAGED = Path(__file__).with_name("pretrained")


def is_alias(name: PathLike) -> bool:
    """Whether it stands for a file of another name. A file that has this very name wins."""
    is_word = isinstance(name, str) and (name == LAST or name.startswith(PRETRAINED))
    return is_word and not Path(name).is_file()


def _newest() -> Path:
    found = max(RUNS.rglob("last.ckpt"), key=lambda path: path.stat().st_mtime_ns, default=None)
    if found is None:
        raise InputError(f"`{LAST}` names the newest run in {RUNS.absolute()}, and there is none")
    log.info("The newest run in %s/ is %s", RUNS, found)
    return found


def checkpoint_file(name: PathLike) -> Path:
    if not is_alias(name):
        return existing_file("checkpoint", name)
    if name == LAST:
        return _newest()
    packaged = {PRETRAINED + path.stem: path for path in sorted(_PACKAGED.glob("*.ckpt"))}
    return packaged[check_choice("a pretrained checkpoint", name, packaged)]


def with_last_named(command: str, path: Path) -> str:
    """A command for the record, since `last` will be another run tomorrow.

    >>> with_last_named("test --ckpt_path last --output a.csv", Path("runs/a/last.ckpt"))
    'test --ckpt_path runs/a/last.ckpt --output a.csv'
    """
    return re.sub(rf"(?<=--ckpt_path[= ]){LAST}(?!\S)", lambda _: shlex.quote(str(path)), command)
