"""Signals and closed pipes, turned into a stop that lets finished work be saved."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import IO, Any, cast

from onn_polar.errors import LostRank

CLOSED_PIPE = 13  # SIGPIPE's number, which Windows does not define
# A write to a closed pipe, to one on Windows, and to a terminal that has hung up.
_NO_READER = (errno.EPIPE, errno.EINVAL, errno.EIO)
_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(SystemExit):
    """A signal ended the work. The exit status is 128 plus its number."""

    def for_python(self) -> BaseException:
        """Ctrl-C as a Python caller expects it."""
        return KeyboardInterrupt() if self.code == 128 + signal.SIGINT else self


STOPS = (Stopped, KeyboardInterrupt)
INTERRUPTIONS = (*STOPS, LostRank)  # after which finished work is saved, to be resumed


def _handle(numbers: list[int], handler: Callable[[int, Any], None]) -> dict[int, Any]:
    """Returns the handlers that were there. A signal that is ignored, as by nohup, stays so."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    heeded = [each for each in numbers if signal.getsignal(each) not in (signal.SIG_IGN, None)]
    return {number: signal.signal(number, handler) for number in heeded}


def _restore(handlers: dict[int, Any]) -> None:
    while handlers:
        signal.signal(*handlers.popitem())


class StopRequest:
    """Holds back any signal but a second Ctrl-C, for work that can stop only between steps."""

    def __init__(self) -> None:
        self._number = 0
        self._handlers: dict[int, Any] = {}

    def listen(self) -> None:
        self._number, self._handlers = 0, _handle([signal.SIGINT, *_TERMINATIONS], self._remember)

    def release(self) -> None:
        _restore(self._handlers)

    def _remember(self, number: int, _: Any) -> None:
        if self._number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._number = number

    @property
    def number(self) -> int:
        """The signal, or 0. Progress that nobody reads any more counts as one."""
        return self._number or CLOSED_PIPE * getattr(sys.stderr, "is_lost", False)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Stopped` once, so that a second one cannot cut the saving short."""
    raised = False

    def stop(number: int, _: Any) -> None:
        nonlocal raised
        if not raised:
            raised = True
            raise Stopped(128 + number)

    def again(lost: Any) -> None:
        """Python discards what a finaliser or a callback from C raises."""
        nonlocal raised
        if not isinstance(lost.exc_value, STOPS):
            report(lost)
            return
        raised, number = False, getattr(lost.exc_value, "code", 128 + signal.SIGINT) - 128
        threading.Timer(0.01, signal.raise_signal, [number]).start()

    handlers, report = _handle(_TERMINATIONS, stop), sys.unraisablehook
    sys.unraisablehook = again
    try:
        yield
    finally:
        sys.unraisablehook = report
        _restore(handlers)


class _Output:
    """A stream whose reader, such as `head` or a terminal, may leave."""

    def __init__(self, stream: IO[Any], text: "_Output | None" = None) -> None:
        self._stream, self._text, self.is_lost = stream, text or self, False

    @property
    def buffer(self) -> "_Output":
        return _Output(cast(Any, self._stream).buffer, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _try(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            self._text.is_lost = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def write(self, data: str | bytes) -> int:
        self._try(lambda: self._stream.write(data))
        return len(data)

    def writelines(self, pieces: Iterable[str | bytes]) -> None:
        for piece in pieces:
            self.write(piece)

    def flush(self) -> None:
        self._try(self._stream.flush)


@contextmanager
def surviving_closed_pipes() -> Iterator[None]:
    """Printing never keeps a file from being written. The status of a closed pipe comes last."""
    out, err = _Output(sys.stdout), _Output(sys.stderr)
    with redirect_stdout(cast(IO[str], out)), redirect_stderr(cast(IO[str], err)):
        try:
            yield
        finally:
            out.flush()
    if out.is_lost or err.is_lost:
        raise Stopped(128 + CLOSED_PIPE)
