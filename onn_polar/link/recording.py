"""A recording of a real link, cut into frames that can be fetched in any order."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.errors import InputError
from onn_polar.link.correlation import look_at, signature, standard_samples
from onn_polar.link.fingerprints import BITS, SAMPLES, SPAN, Search, mark
from onn_polar.link.frames import MAX_VALUES, RecordedFrames
from onn_polar.link.margins import cut_with_margins
from onn_polar.link.patterns import contexts, repeated_bits, repeated_words, shift_register
from onn_polar.link.spool import Converted, Spool
from onn_polar.sync.recorded import Known
from onn_polar.sync.template import Template

RECORDED = "recorded"  # what files call its channel
BLOCK_VALUES = 2**19
_OPENING_SYMBOLS = 2**17  # which is also the longest delay that is found
_FINGERPRINTS = 256


class Capture(NamedTuple):
    """What was received and what was sent, as two runs of values."""

    name: str
    samples: Spool  # float32, with a complex sample's two parts in turn
    sample_count: int
    is_complex: bool
    bits: Spool  # int8: those on the channel
    sample_rate: float | None = None  # in a second, where the files say
    symbol_rate: float | None = None
    template: Template | None = None  # that the samples were resampled to, if they were


class Placement(NamedTuple):
    """The `data` settings that say where the frames are."""

    delay: int | None = None
    offset: int = 0
    skip_frames: int = 0
    frames: int | None = None
    is_inverted: bool = False  # which is found, and no setting


class Recording:
    """`len()` frames of `code`, with `values` real numbers for each symbol.

    Nothing here says that the samples follow the bits: `inspection` judges that.
    """

    _count: int

    def __init__(self, code: Code, capture: Capture, placement: Placement) -> None:
        self.code, self.capture, self.placement, self.name = code, capture, placement, capture.name
        self.width = 2 if capture.is_complex else 1  # the real values in one sample
        self.sent_symbols = len(capture.bits) // code.modulation.bits
        is_half = 2 * capture.sample_count == self.sent_symbols and code.modulation.bits == 1
        if capture.is_complex and is_half and not placement.frames:
            raise InputError(
                f"{self.sizes}. If they are QPSK symbols, give `data.modulation=qpsk`."
            )
        template = capture.template
        self._cut(template.per_symbol if template else self._samples_per_symbol())
        self._count = max(0, min(self._count, placement.frames or self._count))

    def check_size(self) -> None:
        if self.capture.sample_count > (MAX_VALUES // self.width + 0.5) * self.sent_symbols:
            raise InputError(f"{self.sizes}, and the limit is {MAX_VALUES} for each")
        if self._count < ((wanted := self.placement.frames) or 1):
            asked = f" where `data.frames` is {wanted}" if wanted else ""
            raise InputError(
                f"{self.sizes}, which leaves {self._count:,} frames of {self.code.n}{asked}"
            )

    def known(self) -> Known | None:
        """The whole capture and its symbols. Real values of complex symbols are no one signal."""
        capture, modulation = self.capture, self.code.modulation
        if modulation.is_complex and not capture.is_complex:
            return None
        kind = np.complex64 if capture.is_complex else np.float32
        samples = Converted(capture.samples, self.width, lambda values: values.view(kind))
        symbols = Converted(
            capture.bits,
            modulation.bits,
            lambda bits: modulation.symbols(torch.from_numpy(bits)).numpy(),
        )
        return Known(samples, capture.sample_count, capture.is_complex, symbols, self.sent_symbols)

    @property
    def symbols(self) -> range:
        """Those of its frames, among all that were sent."""
        return range(
            self._first * self.code.symbols, (self._first + self._count) * self.code.symbols
        )

    @property
    def first_sample(self) -> int:
        return (self.symbols.start * self.values + self._start) // self.width

    @property
    def sizes(self) -> str:
        sent = "bits" if self.code.modulation.bits == 1 else "symbols"
        count = self.capture.sample_count
        return f"{self.name} has {count:,} values for {self.sent_symbols:,} {sent}"

    def _cut(self, per_symbol: int) -> None:
        """Settle which frames have their bits and samples, at so many samples a symbol."""
        n, delay, offset = self.code.symbols, self.placement.delay or 0, self.placement.offset
        self.values = per_symbol * self.width
        self._start = delay * self.values + offset * self.width
        self.covered_symbols = (self.capture.sample_count - offset) // per_symbol - delay
        self._first = max(-(delay // n), self.placement.skip_frames)
        self._count = min(self.sent_symbols, self.covered_symbols) // n - self._first

    def _samples_per_symbol(self) -> int:
        """The lengths suggest a number, unless one file runs on. So those near it are tried."""
        most = MAX_VALUES // self.width
        guess = max(1, round(self.capture.sample_count / max(self.sent_symbols, 1)))
        if guess > most:
            return most
        for per_symbol in sorted(
            range(1, min(2 * guess + 2, most) + 1), key=lambda p: abs(p - guess)
        ):
            self._cut(per_symbol)
            if self._count > 0 and look_at(*self.opening()).response.found:
                return per_symbol
        return guess

    def placed(self, **changes: Any) -> "Recording":
        """The same capture under another placement, with as many of its frames as that leaves."""
        return Recording(self.code, self.capture, self.placement._replace(**changes))

    def in_frames_of(self, code: Code) -> "Recording":
        """The same stretch of the capture, cut into as many whole frames of another code as fit."""
        first, end = self.symbols.start, self.symbols.stop
        skipped = -(-first // code.symbols)
        if (count := end // code.symbols - skipped) < 1:
            raise InputError(f"{self.name} is shorter than one frame of {code.n} bits")
        placement = self.placement._replace(skip_frames=skipped, frames=count)
        return Recording(code, self.capture, placement)

    def __str__(self) -> str:
        return f"the recording {self.name}"

    def __len__(self) -> int:
        return self._count

    def stretch(self, first: int, count: int, margin: int = 0) -> tuple[Tensor, Tensor]:
        """Values [count, symbols + 2 margin, d] and the bits [count, n], of consecutive frames."""
        length, size, d = self.code.symbols, self.code.modulation.bits, self.values
        start, wanted = (self._first + first) * length, count * length + 2 * margin
        place = (start - margin) * d + self._start
        lacking = max(-(place // d), 0)
        values = self.capture.samples.read(place + lacking * d, (wanted - lacking) * d)
        run = torch.from_numpy(values[: len(values) // d * d]).view(-1, d)
        if margin:
            y = cut_with_margins(run, length, margin, (lacking, wanted - lacking - len(run)))
        else:
            y = run.view(count, length, d)
        bits = torch.from_numpy(self.capture.bits.read(start * size, count * length * size))
        own = bits.view(count, length * size)[:, : self.code.n].contiguous()
        return -y if self.placement.is_inverted else y, own

    def signs(self, first: int, count: int) -> tuple[Tensor, Tensor]:
        """The same with only the first bit of each symbol, which is the sign of its real part."""
        y, bits = self.stretch(first, count)
        return y, bits[:, :: self.code.modulation.bits]

    def opening(self) -> tuple[Tensor, Tensor]:
        """The `signs` at its start."""
        return self.signs(0, min(self._count, _OPENING_SYMBOLS // self.code.symbols))

    def _stretches(self, rows: range, margin: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
        size = max(1, BLOCK_VALUES // ((self.code.n + margin) * self.values))
        return (self.stretch(first, min(size, rows.stop - first), margin) for first in rows[::size])

    def _frames(self, y: Tensor, bits: Tensor) -> RecordedFrames:
        messages, scrambler = self.code.split(bits)
        return RecordedFrames(y.squeeze(2), messages, None if self.is_coded else scrambler)

    def take(self, rows: Iterable[int], margin: int = 0) -> RecordedFrames:
        parts = [self.stretch(row, 1, margin) for row in rows] or [self.stretch(0, 0, margin)]
        return self._frames(*map(torch.cat, zip(*parts, strict=True)))

    def blocks(self, rows: range, margin: int = 0) -> Iterator[RecordedFrames]:
        return (self._frames(*stretch) for stretch in self._stretches(rows, margin))

    @cached_property
    def is_coded(self) -> bool:
        """Whether all the bits sent are codewords."""
        stretches = self._stretches(range(len(self)))
        return not any(self.code.split(bits)[1].any() for _, bits in stretches)

    def check_coded(self) -> None:
        if not self.is_coded:
            raise InputError(
                f"the bits sent are no codewords of the {self.code} code, and a bank needs those. "
                "The receiver of configs/receiver.yaml takes any bits."
            )

    @cached_property
    def register(self) -> int | None:
        """The length of the shift register, if the bits are a PRBS."""
        return None if self.is_coded else shift_register(self.opening()[1])

    @cached_property
    def pattern(self) -> int | None:
        """The length in symbols of a loop that is sent again and again, if there is one."""
        bits = self.opening()[1]
        if self.is_coded:
            words = repeated_words(self.code.split(self.stretch(0, len(bits))[1])[0])
            return words and words * self.code.symbols
        length = repeated_bits(bits)
        # A loop is a register too, but only one about as long as itself.
        return None if self.register and (length or math.inf) >= 2**self.register - 1 else length

    @cached_property
    def signature(self) -> tuple[float, ...]:
        """How the samples follow the bits, which a later recording is held to."""
        y, bits = self.opening()
        return tuple(round(float(v), 2) for v in signature(standard_samples(y), bits).ravel())

    def fingerprints(self, rows: Sequence[int]) -> list[str]:
        """Of these frames. A loop's bits are marked too, since a net could learn them."""
        n, size = self.code.symbols, -(-SPAN // self.code.symbols)
        places = np.linspace(0, len(rows) - size, _FINGERPRINTS if len(rows) >= size else 0)
        chosen = [rows[place] for place in sorted(set(places.astype(int).tolist()))]
        return [
            mark(kind, *self.signs(row, size), (row - rows[0]) * n, (rows[-1] + 1 - row) * n)
            for row in chosen
            for kind in ((SAMPLES, BITS) if self.pattern else (SAMPLES,))
        ]

    def search(self, rows: range, marks: Iterable[str]) -> Search:
        search = Search(marks)
        for y, bits in self._stretches(rows):
            search.add(y, bits[:, :: self.code.modulation.bits])
        return search

    def unlike(self, rows: range, others: range) -> NDArray[np.intp]:
        """Those of `rows` that repeat none of the bits sent in the frames `others`."""
        known = np.concatenate([self._patterns(bits) for _, bits in self._stretches(others)])
        shared = [np.isin(self._patterns(bits), known) for _, bits in self._stretches(rows)]
        return rows.start + np.flatnonzero(~np.concatenate(shared).any(axis=1))

    def _patterns(self, bits: Tensor) -> NDArray[Any]:
        """[frames, some]: each message or, where a loop need not keep to frames, each context."""
        if self.is_coded:
            packed = np.packbits(self.code.split(bits)[0].numpy(), axis=1)
            return packed.view(f"S{packed.shape[1]}")
        signs = bits[:, :: self.code.modulation.bits]
        return contexts(signs).reshape(signs.shape)
