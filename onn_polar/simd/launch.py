"""How kernels are compiled, cached and given threads."""

import ctypes
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import torch
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

from onn_polar.notices import notices

log = logging.getLogger(__name__)

Buffer: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_helpers: set[object] = set()


def _helper(function: _Function, **options: bool) -> _Function:
    _helpers.add(function)
    return cast(_Function, register_jitable(error_model="numpy", **options)(function))


def compiled(function: _Function) -> _Function:
    """A helper that is written into the kernels that call it. It cannot allocate.

    With the runtime on, counting references to the arguments takes most of an SC decoder's time.
    """
    return _helper(function, forceinline=True, _nrt=False)


def routine(function: _Function) -> _Function:
    """The same for a larger one, which stays a call."""
    return _helper(function, forceinline=False, _nrt=False)


def allocating(function: _Function) -> _Function:
    """A helper that makes arrays."""
    return _helper(function, _nrt=True)


@compiled
def share(count: int, member: int, team: int) -> slice:
    """One thread's part of so many items."""
    return slice(count * member // team, count * (member + 1) // team)


def _sources(function: Any) -> set[Path]:
    """The files of a function and of all the helpers that it calls."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    called = (each for each in named if isinstance(each, FunctionType) and each in _helpers)
    return {Path(function.__code__.co_filename)}.union(*map(_sources, called))


@cache
def _built(function: Any, parallel: bool = False) -> Any:
    # Numba's cache goes by a function's name and its own file, whatever its helpers have become.
    files = {*_sources(function), *Path(__file__).parent.glob("*.py")}
    stamp = zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_{stamp:08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(twin, parallel=parallel, **options)
    with suppress(RuntimeError):  # with no folder to write to, each process compiles anew
        dispatcher.enable_caching()
    return dispatcher


# Numba's fallback threading layer aborts the process on concurrent launches.
_one_launch_at_a_time = threading.RLock()
_has_launched = _is_serial = False
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)


def _after_fork() -> None:
    """GNU OpenMP's threads are gone in a forked child: torch would hang there, and numba abort."""
    global _one_launch_at_a_time, _is_serial
    _one_launch_at_a_time, _is_serial = threading.RLock(), _has_launched
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """As many as torch has."""
    return 1 if _is_serial else int(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))


def _spread(call: Any, team: int) -> None:
    for member in numba.prange(team):
        call(member)


def _choose_threading_layer() -> None:
    """On macOS, numba's OpenMP is a second copy beside torch's, and the two crash each other."""
    if sys.platform == "darwin" and numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER = "workqueue"


def _on_threads(work: Callable[[int], None], team: int) -> None:
    """Run `work(member)` on OpenMP's threads, which torch leaves spinning, and others would fight.

    A `prange` in each kernel would do the same, and compile all of its code three more times.
    """
    global _has_launched
    # A callback is in a reference cycle, so it must not hold on to work that is done, whose arrays
    # would then pile up until the next collection of garbage.
    left, failures = dict.fromkeys(range(team), work), []

    def attempt(member: int) -> None:
        try:
            left[member](member)
            del left[member]
        except BaseException as failure:  # Python drops what a callback from C raises
            failures.append(failure)

    with _one_launch_at_a_time:
        _has_launched, wanted = True, torch.get_num_threads()
        _choose_threading_layer()
        numba.set_num_threads(team)
        try:
            _built(_spread, parallel=True)(_Callback(attempt), team)
        finally:
            # Numba's OpenMP layer writes to the setting that torch reads.
            if torch.get_num_threads() != wanted:
                torch.set_num_threads(wanted)
    if left:  # with no failure, a signal came just outside the `try`
        raise failures[0] if failures else KeyboardInterrupt


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Numba tells it of each function that it compiles, and of none that it finds in its cache."""

    is_given = False

    def on_start(self, _: event.Event) -> None:
        if not _CompileNotice.is_given:
            _CompileNotice.is_given = True
            with notices():
                log.info("Compiling kernels, which can take half a minute. They are then cached.")

    def on_end(self, _: event.Event) -> None:
        pass


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """An entry point, compiled on first use and cached on disk.

    It runs once on each thread, with two more arguments: that thread's number, and how many there
    are. `team` may ask for fewer than torch has.
    """

    @wraps(function)
    def launch(*arguments: Any, team: int | None = None) -> None:
        run, count = _built(function), thread_count()
        count = count if team is None else max(1, min(count, team))
        if not run.overloads:  # here, where Ctrl-C is heard and the stack is deep
            with event.install_listener("numba:compile", _CompileNotice()):
                run.compile(tuple(map(numba.typeof, (*arguments, 0, 1))))
        if count == 1:
            run(*arguments, 0, 1)
            return
        _on_threads(lambda member: run(*arguments, member, count), count)

    return launch
