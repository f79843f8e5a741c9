"""Showing the package's log to a user who has not set logging up."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def is_first_rank() -> bool:
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in names)


class _Notices(logging.Handler):
    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self.reword = reword

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_rank():
            label = "warning: " if record.levelno >= logging.WARNING else ""
            print(label + self.reword(record.getMessage()), file=sys.stderr)


@contextmanager
def notices(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Print what is logged on standard error, unless the `onn_polar` logger has a handler."""
    log = logging.getLogger("onn_polar")
    handler, level, propagate = _Notices(reword), log.level, log.propagate
    if not log.handlers:
        log.addHandler(handler)
        log.setLevel(level or logging.INFO)
        log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
