"""`simulate`: compare decoders by name, in files that are rewritten after every level."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import parse_points
from onn_polar.coding.code import PolarCode
from onn_polar.coding.link import Link
from onn_polar.errors import InputError, check_positive
from onn_polar.evaluation import simulation
from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.simulation import ML_BOUND
from onn_polar.evaluation.tally import AnyDecoder, Row
from onn_polar.files.checkpoint import Checkpoint, read_checkpoint
from onn_polar.files.checkpoint_format import RECEIVER
from onn_polar.files.paths import PathLike, check_outputs, keep_earlier
from onn_polar.files.results import check_suffix, provenance, write_rows
from onn_polar.network.decoding import BankDecoder, OracleAided
from onn_polar.receiver.baselines import FITTED, KNOWN, channel_baseline
from onn_polar.receiver.search import Receiver
from onn_polar.report.curves import SUFFIXES, error_figure, save_figure
from onn_polar.stopping import STOPS
from onn_polar.workflows.choices import (
    BASELINE,
    BASELINE_NAMES,
    CodeOptions,
    baseline,
    chosen_channel,
    chosen_code,
    code_files,
)

log = logging.getLogger(__name__)

_CHECKPOINT = re.compile(
    r"(?P<path>.*?)(?:@(?:(?P<mode>list|scl)(?P<size>\d+)|(?P<oracle>oracle)))?", re.DOTALL
)
_KINDS = (*FITTED, *KNOWN)
_ON_CHANNEL = re.compile(rf"(?P<kind>{'|'.join(_KINDS)})(?P<size>\d+)", re.IGNORECASE)


@dataclass
class Comparison:
    """A simulation as far as it has come."""

    code: PolarCode
    axis: str
    levels: list[float]
    channel: str
    rows: list[Row] = field(default_factory=list)  # of the finished levels
    running: list[Row] = field(default_factory=list)  # of the level that is being counted
    gaps: list[Row] = field(default_factory=list)
    written: list[PathLike] = field(default_factory=list)


def _checkpoint(name: str) -> Checkpoint:
    parts = _CHECKPOINT.fullmatch(name)
    assert parts
    if not Path(parts["path"]).expanduser().exists():
        raise InputError(
            f"the decoder {name!r} is no existing checkpoint (which may end in @list<L>, @scl<L> "
            f"or @oracle), nor one of {BASELINE_NAMES}, {ML_BOUND}, {'<L>, '.join(_KINDS)}<L>"
        )
    return read_checkpoint(parts["path"])


def _trained(name: str, load: Callable[[int | None], BankDecoder | Receiver]) -> AnyDecoder:
    parts = _CHECKPOINT.fullmatch(name)
    assert parts
    decoder = load(None if parts["size"] is None else int(parts["size"]))
    if isinstance(decoder, BankDecoder) and parts["mode"] != "scl":
        return OracleAided(decoder.bank) if parts["oracle"] else decoder
    if isinstance(decoder, Receiver) and not parts["oracle"]:
        return Receiver(decoder.code, decoder.model, decoder.list_size, parts["mode"] != "scl")
    raise InputError(f"{name}: @oracle is for a bank, and @scl<L> for a receiver")


def _baseline(name: str, link: Link, seed: int) -> AnyDecoder:
    if match := _ON_CHANNEL.fullmatch(name):
        return channel_baseline(match["kind"].lower(), link, int(match["size"]), seed)
    return baseline(name, link.code)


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
    command: str = "",
    progress: Callable[[Comparison], None] = lambda _: None,
    **code_options: Unpack[CodeOptions],
) -> Comparison:
    """`onn_polar.simulate` for baselines' names and checkpoints' paths, with its files.

    `progress` is called at the start and after each block. A stop keeps the finished levels.
    """
    axis, levels = _levels(ebno=ebno_db, esno=esno_db, snr=snr_db)
    check_positive("`gap_bler`", gap_bler, 1)
    names = [str(name) for name in decoders if name != ML_BOUND]
    if not names:
        raise InputError(f"{ML_BOUND} needs a decoder beside it, such as scl32")
    trained = {
        name: _checkpoint(name)
        for name in names
        if not BASELINE.fullmatch(name) and not _ON_CHANNEL.fullmatch(name)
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

    named = {
        name: _trained(name, partial(load, trained[name]))
        if name in trained
        else _baseline(name, link, seed)
        for name in names
    }
    plots = _plots(output, plot)
    check_outputs([output, *plots], [*(c.path for c in checkpoints), *code_files(code_options)])
    about = provenance(code, seed, command, link.channel) | {"systematic": systematic}
    state = Comparison(code, axis, levels, str(link.channel))

    def claim(path: PathLike) -> PathLike:
        if path not in state.written:
            keep_earlier(path)
            state.written.append(path)
        return path

    def save() -> None:
        state.gaps = gaps_db(state.rows, gap_bler)
        if output and state.rows:
            write_rows(claim(output), state.rows, about, axis=axis, gaps=state.gaps)

    def after_block(rows: list[Row]) -> None:
        if rows[-1]["stopped_by"]:
            state.rows = rows
            save()
        state.running = rows[len(state.rows) :]
        progress(state)

    def draw() -> None:
        for path in plots if state.rows else []:
            save_figure(
                error_figure(
                    state.rows,
                    f"{code} polar code" + f" on {link.channel}" * (not is_awgn(link.channel)),
                    axis,
                ),
                claim(path),
            )

    progress(state)
    try:
        simulation.simulate(
            code,
            named,
            levels,
            target_errors=target_errors,
            max_frames=max_frames,
            seed=seed,
            axis=axis,
            ml_bound=ML_BOUND in decoders,
            systematic=systematic,
            progress=after_block,
            channel=link.channel,
        )
        draw()
    except STOPS:
        save()
        draw()
        raise
    return state
