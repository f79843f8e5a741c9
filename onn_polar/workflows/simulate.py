"""`simulate`: compare decoders by name, in files that are rewritten after every level."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.base import warn_if_noiseless
from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import parse_points
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder
from onn_polar.errors import InputError, check_positive
from onn_polar.evaluation import simulation
from onn_polar.evaluation.counting import ML_BOUND
from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.rare.estimates import EstimateWarning
from onn_polar.evaluation.tally import Row
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import check_outputs, claiming, remove, together
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.files.results.resuming import SimulationFile, unfinished_path
from onn_polar.files.results.rows import provenance
from onn_polar.link.simulated import Link
from onn_polar.options import decoders as named
from onn_polar.options.codes import NamedCode, chosen_channel
from onn_polar.parallel.devices import own_device
from onn_polar.parallel.launch import launched
from onn_polar.report.curves import SUFFIXES, save_figure
from onn_polar.report.plot import error_figure
from onn_polar.stopping import INTERRUPTIONS
from onn_polar.theory.references import REFERENCES, reference_rows

log = logging.getLogger(__name__)


@dataclass
class Comparison:
    """A simulation as far as it has come."""

    code: Code
    axis: str
    levels: list[float]
    channel: str
    rows: list[Row] = field(default_factory=list)  # of the finished levels
    running: list[Row] = field(default_factory=list)  # of the level that is being counted
    gaps: list[Row] = field(default_factory=list)
    written: list[PathLike] = field(default_factory=list)


def _sources(
    decoders: Sequence[PathLike], labels: Sequence[str] | None, file: SimulationFile
) -> dict[str, str]:
    """Each curve's name by its label. A resumed file keeps its curves, and their labels."""
    names, earlier = list(map(str, decoders)), file.sources
    known = {name: label for label, name in earlier.items()}
    if labels is None:
        labels = [known.get(name, name) for name in names]
    elif (
        len(labels) != len(names)
        or len(set(labels)) < len(names)
        or not all(map(str.strip, labels))
    ):
        raise InputError(f"`labels` must be {len(names)} different names, one for each decoder")
    for label, name in zip(labels, names, strict=True):
        if label == ML_BOUND != name:
            raise InputError(f"the label {ML_BOUND} is taken by the bound's own rows")
        if label not in earlier and name in known and known[name] not in labels:
            file.relabel(known[name], label)
    given = dict(zip(labels, names, strict=True))
    return given if given.keys() >= file.sources.keys() else file.sources | given


def _references(sources: dict[str, str], link: Link, levels: list[float], axis: str) -> list[Row]:
    wanted = {label: name for label, name in sources.items() if name in REFERENCES}
    if wanted and not is_awgn(link.channel):
        raise InputError(f"{min(wanted.values())} is for BPSK on AWGN, not for {link}")
    code = link.code
    return [
        row | point | {"decoder": label, "stopped_by": None}
        for label, name in wanted.items()
        for point in (code.levels(at, axis) for at in levels)
        for row in reference_rows(name, code, point["ebno_db"])
    ]


def _levels(**given: Any) -> tuple[str, list[float]]:
    axes = [axis for axis, value in given.items() if value is not None]
    if len(axes) != 1:
        raise InputError("give the levels as one of `ebno_db`, `esno_db` and `snr_db`")
    return axes[0], parse_points(f"`{axes[0]}_db`", given[axes[0]])


def _plots(output: PathLike | None, plot: Sequence[PathLike] | None) -> list[PathLike]:
    if output:
        check_suffix(output, (".csv", ".json"))
        plot = [Path(output).with_suffix(".png")] if plot is None else plot
    for path in plot or []:
        check_suffix(path, SUFFIXES)
    return list(plot or [])


@dataclass
class _Setup:
    """What the first rank makes of the inputs. Each dict is by the curves' labels."""

    link: Link
    sources: dict[str, str]
    decoders: dict[str, Decoder]
    identities: dict[str, str]
    references: list[Row]
    file: SimulationFile

    @property
    def bound(self) -> str | None:
        return next((label for label, name in self.sources.items() if name == ML_BOUND), None)

    def labelled(self, row: Row) -> Row:
        label = self.bound if self.bound and row["decoder"] == ML_BOUND else row["decoder"]
        about = {"source": self.sources[label], "identity": self.identities[label]}
        return row | {"decoder": label} | about

    @property
    def earlier(self) -> list[Row]:
        """The rows to go on from, by the names that the simulation gives them."""
        return [
            row | {"decoder": ML_BOUND} if row["decoder"] == self.bound else row
            for row in self.file.earlier
            if self.sources[row["decoder"]] not in REFERENCES
        ]


@dataclass
class _Records:
    """Keeps the result file and the plots up to date with the counts."""

    setup: _Setup
    state: Comparison
    plots: list[PathLike]
    output: PathLike | None
    gap_bler: float
    progress: Callable[[Comparison], None]
    finished: list[Row] = field(default_factory=list)

    def save(self) -> None:
        state, file = self.state, self.setup.file
        state.rows = file.merged(self.finished)
        state.gaps = gaps_db(state.rows, self.gap_bler)
        if self.output and self.finished:
            file.write(state.rows, self.finished, axis=state.axis, gaps=state.gaps)
            # Plots are drawn last, and an earlier run's must not stand beside the new rows.
            for path in [] if state.written or file.earlier else self.plots:
                remove(path)
            state.written[:1] = [self.output]
        file.note(self.finished, state.running, at_once=True)

    def after_block(self, rows: list[Row]) -> None:
        setup, state, level = self.setup, self.state, f"{self.state.axis}_db"
        if (last := rows[-1])["stopped_by"]:
            reached = {row["ebno_db"] for row in rows}
            done = [*rows, *(row for row in setup.references if row["ebno_db"] in reached)]
            done.sort(key=lambda row: state.levels.index(row[level]))
            self.finished, state.running = list(map(setup.labelled, done)), []
            self.save()
            if last.get("warning"):
                log.warning("%s at %g dB: %s", last["decoder"], last[level], last["warning"])
        else:
            state.running = [setup.labelled(row) for row in rows if not row["stopped_by"]]
            setup.file.note(self.finished, state.running, at_once=False)
        self.progress(state)

    def draw(self) -> None:
        state = self.state
        where = "" if state.channel == "awgn" else f" on {state.channel}"
        if not self.finished or not self.plots:
            return
        figure = error_figure(state.rows, f"{state.code} polar code{where}", state.axis)
        with together():
            for path in self.plots:
                save_figure(figure, path)
        state.written[bool(self.output) :] = self.plots


def simulate(
    decoders: Sequence[PathLike],
    *,
    ebno_db: Any = None,
    esno_db: Any = None,
    snr_db: Any = None,
    target_errors: int = 200,
    max_frames: int = 1_000_000,
    seed: int = 0,
    output: PathLike | None = None,
    plot: Sequence[PathLike] | None = None,
    gap_bler: float = 1e-2,
    ckpt_path: PathLike | None = None,
    list_size: int | None = None,
    channel: ChannelLike | None = None,
    features: type | str | None = None,
    model: type | str | None = None,
    systematic: bool = False,
    method: str = "count",
    precision: float | None = None,
    labels: Sequence[str] | None = None,
    resume: bool = False,
    trainer: Mapping[str, Any] | None = None,
    command: str = "",
    progress: Callable[[Comparison], None] = lambda _: None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> Comparison:
    """`onn_polar.simulate` for baselines' names and checkpoints' paths, with its files.

    `progress` is called at the start and after each block. A stop keeps all that was counted.
    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    """
    axis, levels = _levels(ebno=ebno_db, esno=esno_db, snr=snr_db)
    check_positive("`gap_bler`", gap_bler, 1)
    plots = _plots(output, plot)

    def set_up() -> _Setup:
        file, named_code = SimulationFile(output, resume), NamedCode.of(code, code_options)
        sources = _sources(decoders, labels, file)
        if all(name in named.CURVES for name in sources.values()):
            first = next(iter(sources.values()), ML_BOUND)
            raise InputError(f"{first} needs a decoder beside it, such as scl32")
        trained = {
            label: named.named_checkpoint(name)
            for label, name in sources.items()
            if named.is_checkpoint(name)
        }
        if list_size is not None and not trained:
            raise InputError(
                "`list_size` is for checkpoints; a baseline's is in its name, as in scl8"
            )
        checkpoints = [*([read_checkpoint(ckpt_path)] if ckpt_path else []), *trained.values()]
        check_outputs(outputs, [*(c.path for c in checkpoints), *named_code.files])
        # Of the checkpoints, one that is tied to its code has the say.
        leading = min(checkpoints, key=lambda c: c.takes_any_code and not ckpt_path, default=None)
        link = Link(named_code.chosen(leading), chosen_channel(channel, checkpoints))
        warn_if_noiseless(link.channel)

        def load(label: str, size: int | None) -> Decoder:
            checkpoint, earlier = trained[label], file.identity(label)
            # A stored curve goes on as it began, or its counts would be of two decoders.
            normalize = earlier.endswith(named.NORMALIZED) if earlier else None
            own = link.code if checkpoint.takes_any_code else None
            size = list_size if size is None else size
            return checkpoint.decoder(size, features, model, own, normalize=normalize)

        built = {
            label: named.trained_decoder(name, partial(load, label))
            if label in trained
            else named.baseline_decoder(name, link, seed)
            for label, name in sources.items()
            if name not in named.CURVES
        }
        identities = {
            label: named.identity(name, trained.get(label), built.get(label))
            for label, name in sources.items()
        }
        about = provenance(link.code, seed, command, link.channel) | {"systematic": systematic}
        file.begin(about, identities)
        references = _references(sources, link, levels, axis)
        return _Setup(link, sources, built, identities, references, file)

    outputs = [output, output and unfinished_path(output), *plots]
    with launched(trainer) as ranks, claiming(outputs):
        setup = ranks.on_first(set_up)
        named.move_decoders(setup.decoders.values(), own_device(trainer))
        state = Comparison(setup.link.code, axis, levels, str(setup.link.channel))
        records = _Records(setup, state, plots, output, gap_bler, progress)
        if ranks.is_first:
            progress(state)
        try:
            with warnings.catch_warnings(action="ignore", category=EstimateWarning):
                simulation.simulate(
                    setup.link.code,
                    setup.decoders,
                    levels,
                    target_errors=target_errors,
                    max_frames=max_frames,
                    seed=seed,
                    axis=axis,
                    ml_bound=setup.bound is not None,
                    systematic=systematic,
                    progress=records.after_block if ranks.is_first else None,
                    channel=setup.link.channel,
                    method=method,
                    precision=precision,
                    resume=setup.earlier,
                )
            records.draw()
        except INTERRUPTIONS:
            if ranks.is_first:
                records.save()
                records.draw()
            raise
        return ranks.on_first(lambda: state)
