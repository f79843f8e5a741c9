"""Frames of a stream with their margins: the values of as many symbols on either side.

A frame that carries its own margins can be detected by itself, in any order and on any rank, and
still as a part of the stream. Frames are [frames, symbols, values] here.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor


def centre(frames: Tensor, symbols: int) -> Tensor:
    """Frames without whatever margins they have."""
    return frames.narrow(1, (frames.shape[1] - symbols) // 2, symbols)


def cut_with_margins(run: Tensor, symbols: int, margin: int, missing: tuple[int, int]) -> Tensor:
    """The frames of a run [symbols, values] whose two margins lack so many symbols.

    Those are taken to be the run's mean, which says nothing of any bit.

    >>> cut_with_margins(torch.tensor([[1.0], [2], [3], [6]]), 2, 1, (1, 1))[..., 0].tolist()
    [[3.0, 1.0, 2.0, 3.0], [2.0, 3.0, 6.0, 3.0]]
    """
    before, after = (run.mean(dim=0).expand(count, -1) for count in missing)
    whole = torch.cat([before, run, after])
    if len(whole) <= 2 * margin:
        return whole.new_empty(0, symbols + 2 * margin, run.shape[1])
    return whole.unfold(0, symbols + 2 * margin, symbols).mT.contiguous()


def with_margins(frames: Tensor, margin: int) -> Tensor:
    """Of consecutive frames that are all of the stream."""
    if not margin:
        return frames
    return cut_with_margins(frames.flatten(0, 1), frames.shape[1], margin, (margin, margin))


def frames_in_turn(runs: Iterable[Tensor], symbols: int, margin: int) -> Iterator[Tensor]:
    """The frames of a stream that comes in runs [any, values], each as soon as it has its margins.

    Symbols that are left over at the end only serve as a margin.
    """
    held, lacking = None, margin
    for run in runs:
        held = run if held is None else torch.cat([held, run])
        if (count := (len(held) + lacking - 2 * margin) // symbols) > 0:
            end = count * symbols - lacking
            yield cut_with_margins(held[: end + 2 * margin], symbols, margin, (lacking, 0))
            held, lacking = held[max(end, 0) :], max(-end, 0)
    if held is not None and len(held) + lacking - margin >= symbols:
        yield cut_with_margins(held, symbols, margin, (lacking, margin))
