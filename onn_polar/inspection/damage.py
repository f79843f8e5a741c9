"""What has happened to a capture, and from which frame: clipping, a shift, noise or silence."""

from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from onn_polar.decoders.agreement import aligned
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.inspection.fit import Fit, fit_in_stages, fit_to, passes_crc

_WINDOWS, _WINDOW_BITS = 8, 2**13  # that are looked at in each block
_FEWEST_FRAMES = 16
_GOOD_FIT = 0.7
_LONGEST_SHIFT = 32
_CLIPPED_SHARE = 0.03
_FINE_LEVELS = 16  # with no more values than this, a capture is quantised rather than clipped


def _first(
    evidence: Evidence, holds: Callable[[slice], object], windows: int = _WINDOWS
) -> tuple[slice, str] | None:
    """The first window of frames of which something holds, and the words for where that starts."""
    count = len(evidence.y)
    size = min(count, max(_FEWEST_FRAMES, _WINDOW_BITS // evidence.code.n))
    starts = np.linspace(0, count - size, min(windows, -(-count // size))).astype(int).tolist()
    for good, start in zip([0, *starts], starts, strict=False):
        if holds(window := slice(start, start + size)):
            between = range(good, start, max(1, size // 8))
            found = bisect(between, False, key=lambda at: bool(holds(slice(at, at + size))))
            first = [*between, start][found]
            return window, evidence.place(first and first + size // 4)
    return None


def _clipped_share(samples: Tensor) -> float:
    values = samples.flatten()
    share = float(((values == values.max()) | (values == values.min())).sum() - 2) / len(values)
    return share if share > _CLIPPED_SHARE and len(values.unique()) > _FINE_LEVELS else 0.0


def check_clipping(evidence: Evidence) -> Iterator[Finding]:
    """LLRs saturate by design."""
    if evidence.as_read is None or evidence.declared.is_llr:
        return
    samples = evidence.as_read.real
    if found := _first(evidence, lambda rows: _clipped_share(samples[rows])):
        rows, place = found
        yield Finding(
            f"{place}the samples look clipped: {_clipped_share(samples[rows]):.0%} of them are at "
            f"{samples[rows].min():.4g} or {samples[rows].max():.4g}. That costs errors, unless "
            "the decoder was trained on frames that were clipped too.",
            topic="clipping",
        )


def _shift(evidence: Evidence, rows: slice, own: Fit) -> int:
    """By how many samples the frames start later than they were cut, if that fits far better."""
    code, per_symbol = evidence.code, evidence.samples_per_symbol
    size = code.modulation.bits
    if evidence.declared.is_llr:
        size = per_symbol = 1
    reach, moved = min(_LONGEST_SHIFT, code.symbols // 2), {}
    for part in range(per_symbol):
        soft = evidence.soft_bits(rows, later=part)
        for symbols in sorted(range(-reach, reach + 1), key=abs):
            moved[symbols * per_symbol + part] = soft.flatten().roll(-symbols * size).view_as(soft)
    del moved[0]
    tried = torch.stack([*moved.values()])
    sizes = aligned(code, tried.flatten(0, 1)).view(len(tried), -1).sum(dim=1)
    best = int((sizes / tried.abs().sum(dim=(1, 2)).clamp(min=1e-30)).argmax())
    return [*moved][best] if fit_to(code, tried[best]).beats(own) else 0


def check_fit_to_code(evidence: Evidence) -> Iterator[Finding]:
    code = evidence.code
    if not evidence.decoder or len(evidence.y) < _FEWEST_FRAMES:
        return

    @cache
    def look(start: int, stop: int) -> tuple[Tensor, Fit]:
        soft = evidence.soft_bits(slice(start, stop))
        return soft, fit_to(code, soft)

    def shift(rows: slice) -> int:
        fit = look(rows.start, rows.stop)[1]
        return _shift(evidence, rows, fit) if fit.value < _GOOD_FIT else 0

    def is_noise(rows: slice) -> bool:
        soft, fit = look(rows.start, rows.stop)
        if (
            fit.is_like_noise
            and code.stages > 1
            and (trellis := evidence.trellis(evidence.y[rows]))
        ):
            fit = fit_in_stages(code, trellis)
        return fit.is_like_noise and not passes_crc(code, soft)

    if "shift" in evidence.said:
        return
    if found := _first(evidence, shift, windows=2):  # a shift lasts, and is costly to look for
        rows, place = found
        samples, remedy = shift(rows), "Were samples dropped or repeated there?"
        if not place:
            remedy = f"Add {samples % (code.symbols * evidence.samples_per_symbol):,} to `offset`."
        yield Finding(
            f"{place}the samples look shifted: they fit the code if each frame starts "
            f"{abs(samples)} {'later' if samples > 0 else 'earlier'}. {remedy}",
            topic="shift",
        )
    elif "noise" not in evidence.said and (found := _first(evidence, is_noise)):
        yield Finding(
            f"{found[1]}the frames look like noise: they fit the code little or no better than "
            "random signs do. If there is a signal, check the code, its bit order, and where each "
            "frame starts.",
            topic="noise",
        )


def check_silence(evidence: Evidence) -> Iterator[Finding]:
    """A very short frame may be erased by chance."""
    if evidence.as_read is None or evidence.code.n <= 4:
        return
    if len(silent := (evidence.as_read == 0).all(dim=1).nonzero()):
        text = f"{len(silent):,} frames are all zeros, so their bits mean nothing"
        yield Finding(evidence.place(int(silent[0])) + text)


def check_signal(evidence: Evidence) -> Iterator[Finding]:
    """A constant with noise on it is the word of zeros, and only a reference can say otherwise."""
    bits, code = evidence.decoded, evidence.code
    if bits is None or evidence.sent is not None or not code.crc or len(bits) < _FEWEST_FRAMES:
        return
    if code.k >= 8 and bits.any(dim=1).float().mean() < 0.05:
        yield Finding(
            f"{evidence.place(0)}nearly every frame decodes to zeros, whose CRC is right. Unless "
            "zeros were sent, the input is a constant or a bare carrier, with no signal on it.",
            topic="no signal",
        )
