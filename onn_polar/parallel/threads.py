"""Whole pieces of work side by side, one to a thread, so that no thread waits for a slower one."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_AHEAD = 4  # items for each thread


def _work_alone(all_started: threading.Barrier) -> None:
    torch.get_num_threads()  # a thread's first call would overwrite its setting
    torch.set_num_threads(1)
    all_started.wait()


def on_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """`map`, a little ahead of its use. Within `function`, torch and the kernels have one thread.

    >>> list(on_threads(lambda item: item * torch.get_num_threads(), range(3), threads=2))
    [0, 1, 2]
    """
    pool, all_started = ThreadPoolExecutor(threads), threading.Barrier(threads)
    pending: deque[Future[_Result]] = deque()
    wanted = torch.get_num_threads()
    try:
        list(pool.map(_work_alone, [all_started] * threads))
        torch.set_num_threads(wanted)  # the latest setting is also that of any new thread
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == _AHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        all_started.abort()
        pool.shutdown(cancel_futures=True)
