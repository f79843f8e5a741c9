"""Signals and closed pipes that come at a chosen moment, so that no test depends on timing."""

import os
import signal
import sys
from itertools import count
from pkgutil import resolve_name

import pytest

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits and fork")


def signal_on_call(monkeypatch, target, nth, *numbers):
    function, calls = resolve_name(target), count(1)

    def interrupted(*args, **options):
        for number in numbers if next(calls) == nth else ():
            signal.raise_signal(number)
        return function(*args, **options)

    monkeypatch.setattr(target, interrupted)


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")
