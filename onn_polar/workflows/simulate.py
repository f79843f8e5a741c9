"""`simulate`: compare decoders by name, in files that are rewritten after every level."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import parse_points
from onn_polar.cli.failures import INTERRUPTIONS
from onn_polar.coding.base import Code
from onn_polar.errors import InputError, check_positive
from onn_polar.evaluation import simulation
from onn_polar.evaluation.counting import ML_BOUND
from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.rare.estimates import EstimateWarning
from onn_polar.evaluation.tally import Row
from onn_polar.files.checkpoints.header import RECEIVER
from onn_polar.files.checkpoints.reader import Checkpoint, read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs, keep_earlier
from onn_polar.files.results.resuming import SimulationFile
from onn_polar.files.results.rows import check_suffix, provenance
from onn_polar.link.simulated import Link
from onn_polar.network.decoding import BankDecoder
from onn_polar.options import decoders as named
from onn_polar.options.codes import CodeOptions, chosen_channel, chosen_code, code_files
from onn_polar.parallel.devices import move_banks, own_device
from onn_polar.parallel.launch import shared
from onn_polar.receiver.search import Receiver
from onn_polar.report.curves import SUFFIXES, save_figure
from onn_polar.report.plot import error_figure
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
        raise InputError(f"{min(wanted.values())} is for AWGN, not for {link.channel}")
    return [
        row | {"decoder": label, "stopped_by": None}
        for label, name in wanted.items()
        for row in reference_rows(name, link.code, levels, axis)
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


@shared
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
    **code_options: Unpack[CodeOptions],
) -> Comparison:
    """`onn_polar.simulate` for baselines' names and checkpoints' paths, with its files.

    `progress` is called at the start and after each block. A stop keeps all that was counted.
    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    """
    axis, levels = _levels(ebno=ebno_db, esno=esno_db, snr=snr_db)
    check_positive("`gap_bler`", gap_bler, 1)
    plots, file = _plots(output, plot), SimulationFile(output, resume)
    sources = _sources(decoders, labels, file)
    if all(name in named.CURVES for name in sources.values()):
        raise InputError(
            f"{next(iter(sources.values()), ML_BOUND)} needs a decoder beside it, such as scl32"
        )
    trained = {
        label: named.named_checkpoint(name)
        for label, name in sources.items()
        if named.is_checkpoint(name)
    }
    checkpoints = [*([read_checkpoint(ckpt_path)] if ckpt_path else []), *trained.values()]
    # A receiver takes any code, so a bank beside it has the say.
    by_say = sorted(checkpoints, key=lambda each: each.kind == RECEIVER and not ckpt_path)
    code = chosen_code(code_options, by_say[0] if checkpoints else None)
    if list_size is not None and not trained:
        log.warning("`list_size` is for checkpoints; a baseline has its list in its name, as scl8")
    link = Link(code, chosen_channel(channel, checkpoints))

    def load(checkpoint: Checkpoint, size: int | None) -> BankDecoder | Receiver:
        own = code if checkpoint.kind == RECEIVER else None
        return checkpoint.decoder(list_size if size is None else size, features, model, own)

    built = {
        label: named.trained_decoder(name, partial(load, trained[label]))
        if label in trained
        else named.baseline_decoder(name, link, seed)
        for label, name in sources.items()
        if name not in named.CURVES
    }
    move_banks(built.values(), own_device(trainer))
    references = _references(sources, link, levels, axis)
    check_outputs([output, *plots], [*(c.path for c in checkpoints), *code_files(code_options)])
    identities = {
        label: named.identity(name, trained.get(label), built.get(label))
        for label, name in sources.items()
    }
    file.begin(
        provenance(code, seed, command, link.channel) | {"systematic": systematic}, identities
    )
    bound = next((label for label, name in sources.items() if name == ML_BOUND), None)
    state = Comparison(code, axis, levels, str(link.channel))
    finished: list[Row] = []

    def labelled(row: Row) -> Row:
        label = bound if bound and row["decoder"] == ML_BOUND else row["decoder"]
        return row | {"decoder": label, "source": sources[label], "identity": identities[label]}

    def save() -> None:
        state.rows = file.merged(finished)
        state.gaps = gaps_db(state.rows, gap_bler)
        if output and finished:
            file.write(state.rows, axis=axis, gaps=state.gaps)
            state.written[:1] = [output]
        file.note(finished, state.running, at_once=True)

    def after_block(rows: list[Row]) -> None:
        if (last := rows[-1])["stopped_by"]:
            done = [labelled(row) for row in rows]
            done += [
                labelled(r) for r in references if any(r["ebno_db"] == d["ebno_db"] for d in rows)
            ]
            finished[:] = sorted(done, key=lambda row: levels.index(row[f"{axis}_db"]))
            state.running = []
            save()
            if last.get("warning"):
                log.warning("%s at %g dB: %s", last["decoder"], last[f"{axis}_db"], last["warning"])
        else:
            state.running = [labelled(row) for row in rows if not row["stopped_by"]]
            file.note(finished, state.running, at_once=False)
        progress(state)

    def draw() -> None:
        title = f"{code} polar code" + f" on {link.channel}" * (not is_awgn(link.channel))
        for path in plots if finished else []:
            if path not in state.written:
                keep_earlier(path)
                state.written.append(path)
            save_figure(error_figure(state.rows, title, axis), path)

    progress(state)
    try:
        with warnings.catch_warnings(action="ignore", category=EstimateWarning):
            simulation.simulate(
                code,
                built,
                levels,
                target_errors=target_errors,
                max_frames=max_frames,
                seed=seed,
                axis=axis,
                ml_bound=bound is not None,
                systematic=systematic,
                progress=after_block,
                channel=link.channel,
                method=method,
                precision=precision,
                resume=[
                    row | {"decoder": ML_BOUND} if row["decoder"] == bound else row
                    for row in file.earlier
                    if sources[row["decoder"]] not in REFERENCES
                ],
            )
        draw()
    except INTERRUPTIONS:
        save()
        draw()
        raise
    return state
