"""The frames of a design: some to rank the positions on, and others to predict the BLER from."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.channels.base import Channel
from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode
from onn_polar.decoders.base import Trial
from onn_polar.decoders.following import Follower
from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError
from onn_polar.evaluation.information import measured, rate_columns
from onn_polar.link.recording import Recording
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream, random_source

log = logging.getLogger(__name__)

_RANKED_BITS, _UNSEEN_BITS = 2**21, 2**20  # at most; counts may go on beyond those
_BITS_PER_TRIAL = 2**17
_COMPARED_BITS = 2**18
_FEWEST_FRAMES = 8
_UNLIKE = 0.02  # a share of the information rate

Rows: TypeAlias = NDArray[np.intp]


def _spread(rows: Rows, count: int) -> Rows:
    """Up to so many of them, at equal steps."""
    count = min(count, len(rows))
    return rows[np.arange(count) * len(rows) // max(count, 1)]


class Sent(NamedTuple):
    y: Tensor
    bits: Tensor  # int8 [frames, n], as they were on the channel
    noise_var: Tensor | None

    def first(self, bits: int) -> "Sent":
        """The frames that hold this many bits."""
        rows = slice(bits // self.bits.shape[1])
        return Sent(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]


class DesignFrames(ABC):
    """Only `ranking` may have been trained on, and it shares no frame with the others."""

    n: int
    ranking: Sent
    unseen: Sent
    available: int | None  # frames for `trials`, in the order received; None if they never end

    @abstractmethod
    def trials(self, code: Code, count: int) -> Iterator[Trial]:
        """Up to `count` frames on which to count the errors of `code`, a few at a time."""


class SimulatedFrames(DesignFrames):
    available = None

    def __init__(self, n: int, channel: Channel, esno_db: float, seed: int) -> None:
        self.n, self._channel, self._esno_db, self._seed = n, channel, esno_db, seed
        self.ranking = self._random_bits(_RANKED_BITS, Stream.RANKING)
        self.unseen = self._random_bits(_UNSEEN_BITS, Stream.PREDICTION)

    def _link(self, code: Code) -> tuple[Link, float]:
        code = code.sent_as(self._channel.modulation)
        return Link(code, self._channel), code.levels(self._esno_db, "esno")["ebno_db"]

    def _random_bits(self, count: int, stream: Stream) -> Sent:
        link, ebno_db = self._link(PolarCode(self.n, range(self.n)))
        rng = random_source(self._seed, stream)
        y, messages, noise_var = link.draw(count // self.n, ebno_db, rng)
        return Sent(y, link.code.words(messages), noise_var)

    def trials(self, code: Code, count: int) -> Iterator[Trial]:
        link, ebno_db = self._link(code)
        for block in link.blocks(count, ebno_db, self._seed, Stream.PREDICTION):
            yield from map(Trial, *(part.split(_BITS_PER_TRIAL // self.n) for part in block))


class RecordedDesignFrames(DesignFrames):
    """The bits of a recording stand for any code's, behind a scrambler that the decoder knows."""

    available: int

    def __init__(self, recording: Recording, novel: range, model: ChannelNet) -> None:
        """`novel` are the frames that training never saw. `model` follows the gain.

        A link may change as it goes on, so every choice of frames is spread evenly.
        """
        self.n, self._recording, self._model = recording.code.n, recording, model
        seen = np.setdiff1d(np.arange(len(recording)), novel)
        wanted = min(len(recording) // 2, _RANKED_BITS // self.n)
        lent = _spread(np.array(novel, int), max(0, wanted - len(seen)))
        self._rows, ranked = np.setdiff1d(np.array(novel, int), lent), np.union1d(seen, lent)
        self.available = len(self._rows)
        if min(self.available, len(ranked)) < _FEWEST_FRAMES:
            raise InputError(
                f"a design needs {_FEWEST_FRAMES} frames of {self.n} bits that training never saw, "
                f"and as many others; {recording.name} has {len(novel)} such frames of "
                f"{len(recording):,}. Record more, or lower `n`."
            )
        log.info(
            "Of %s frames of %d bits, %s were trained on. %s are kept for the prediction.",
            *(f"{len(recording):,}", self.n, f"{len(seen):,}", f"{self.available:,}"),
        )
        self.ranking = self._joined(_spread(ranked, _RANKED_BITS // self.n))
        self.unseen = self._joined(_spread(self._rows, _UNSEEN_BITS // self.n))
        if len(seen):
            self._check_like(self._joined(_spread(seen, _COMPARED_BITS // self.n)))

    def _check_like(self, trained: Sent) -> None:
        """Training flatters its frames. If they do worse even so, the others are a good spell."""
        sizes = self.n, self._recording.code.symbols
        old, new = (
            rate_columns(measured(self._model, *each, 1).numpy(), *sizes, 1, True)
            for each in (trained, self.unseen)
        )
        if old["information_rate_high"] < (1 - _UNLIKE) * new["information_rate_low"]:
            raise InputError(
                f"the link changes in {self._recording.name}: it carries "
                f"{old['information_rate']:.3f} bits a symbol in the frames that were trained on, "
                f"and {new['information_rate']:.3f} in the others, so a prediction from those "
                "would read too low. Give a new recording, or one part of this with "
                "`data.skip_frames`."
            )

    def _read(self, rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
        """Samples at the gain that was learned, and bits."""
        # A code of a low rate shows the right gain most clearly.
        probe, size = PolarCode.construct(self.n, max(1, self.n // 4)), _BITS_PER_TRIAL // self.n
        follower = Follower(self._model, probe.sent_as(self._model.modulation))
        for first in range(0, len(rows), size):
            chosen = rows[first:][:size].tolist()
            frames = (self._recording.stretch(row, 1, self._model.margin) for row in chosen)
            y, bits = map(torch.cat, zip(*frames, strict=True))
            yield follower(y.squeeze(2), probe.split(bits)[1]), bits

    def _joined(self, rows: Rows) -> Sent:
        y, bits = map(torch.cat, zip(*self._read(rows), strict=True))
        return Sent(y, bits, None)

    def trials(self, code: Code, count: int) -> Iterator[Trial]:
        for y, bits in self._read(_spread(self._rows, count)):
            messages, scrambler = code.split(bits)
            yield Trial(y, messages, None, scrambler)
