"""A raw capture and the receiver for it, from the options of `receive` and `detect`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from onn_polar.channels.registry import as_channel
from onn_polar.coding.polar import PolarCode
from onn_polar.errors import InputError, check_number, check_positive
from onn_polar.files.checkpoints.reader import Checkpoint, read_checkpoint
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.values import MAX_SAMPLE
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream, random_source
from onn_polar.sync import recorded
from onn_polar.sync.acquisition import LEAST_RATIO, MOST_RATIO
from onn_polar.sync.samples import Arriving, Values
from onn_polar.sync.template import Template
from onn_polar.sync.tracking import Fix

_ROW = 128  # by which the reader judges the shape of a table


def read_receiver(path: PathLike) -> Checkpoint:
    checkpoint = read_checkpoint(path)
    if not checkpoint.takes_any_code:
        raise InputError(
            f"{path} holds a bank, which decodes the tidy frames of one code: see `predict`. This "
            "needs a receiver, from configs/receiver.yaml."
        )
    return checkpoint


def template_for(checkpoint: Checkpoint) -> Template:
    """The one that it was saved with, or that of the channel that it was simulated on."""
    trained, modulation = checkpoint.trained_on, checkpoint.code.modulation
    if trained.template:
        return trained.template
    if not trained.channel or not trained.ebno_db or checkpoint.shape.values != modulation.axes:
        raise InputError(
            f"{checkpoint.path} does not say how its link answers a symbol, so no signal can be "
            "found for it. Train it on a recording of `probe`."
        )
    link = Link(PolarCode(1024, range(1024)).sent_as(modulation), as_channel(trained.channel))
    y, messages, _ = link.draw(64, 30.0, random_source(0, Stream.PROBE))
    symbols = link.symbols(messages).numpy().ravel()
    samples = y.numpy().ravel().view(symbols.dtype)
    known = recorded.Known(
        Arriving([samples]), len(samples), modulation.is_complex, Arriving([symbols]), len(symbols)
    )
    return recorded.template_at(
        known, Fix(0, 0, 1), len(symbols), recorded.blank(modulation.is_complex, 1, 1, None)
    )


def capture_files(source: PathLike) -> list[PathLike]:
    """Those that are read for it."""
    if source == "-":
        return []
    return [existing_file("input", source), Path(source).with_suffix(".sigmf-data")]


@dataclass
class CaptureOptions:
    input: PathLike
    format: str | None = None
    key: str | None = None
    columns: int | str | None = None
    sample_rate: float | None = None
    samples_per_symbol: float | None = None

    def runs(self, is_complex: bool, offset: int = 0) -> Iterator[Values]:
        """Its samples, which must be of this kind. `sample_rate` is known when this returns."""
        where = self.format, self.key, None, offset
        reader = FrameReader(
            str(self.input),
            _ROW,
            *where,
            flat=True,
            columns=self.columns,
            pairs=is_complex,
            may_be_cut=True,
        )

        def checked(run: Values) -> Values:
            if np.iscomplexobj(run) != is_complex:
                kinds = ("complex", "real") if is_complex else ("real", "complex")
                raise InputError(
                    f"the receiver was trained on {kinds[0]} samples, and {reader.name} is "
                    f"{kinds[1]}"
                )
            if not (np.abs(run) < MAX_SAMPLE).all():
                raise InputError(
                    f"{reader.name} has values that are not finite. Is its `format` right?"
                )
            return run.astype(np.complex64 if is_complex else np.float32)

        runs = map(checked, reader.runs())
        first = next(runs)
        if self.sample_rate is not None and reader.sample_rate not in (None, self.sample_rate):
            raise InputError(
                f"{reader.name} has {reader.sample_rate:g} samples a second; drop `sample_rate`"
            )
        self._is_rate_given = self.sample_rate is not None
        self.sample_rate = reader.sample_rate or self.sample_rate
        return chain([first], runs)

    def ratio(self, template: Template) -> float:
        """The samples a symbol: as given, by the two rates, or else as in training."""
        ratio = template.ratio
        if self.samples_per_symbol is not None:
            ratio = self.samples_per_symbol
        elif self.sample_rate is not None and template.symbol_rate:
            ratio = check_positive("`sample_rate`", self.sample_rate) / template.symbol_rate
        elif self._is_rate_given:
            raise InputError(
                "the files of training did not say their rate, so give `samples_per_symbol` in "
                "place of `sample_rate`"
            )
        return check_number("the samples a symbol", ratio, LEAST_RATIO, MOST_RATIO)
