"""The work of `simulate`: a live table, and files that are rewritten after every level."""

import re
import signal
from argparse import Namespace
from pathlib import Path

from rich.live import Live

from onn_polar.cli.choices import BASELINE, BASELINE_NAMES, baseline, chosen_code
from onn_polar.coding.code import PolarCode
from onn_polar.coding.snr import AXIS_LABELS, axis_offset_db, parse_points
from onn_polar.errors import InputError, check_positive
from onn_polar.evaluation.counts import Row
from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.simulation import ML_BOUND, AnyDecoder, simulate
from onn_polar.files.checkpoint import Checkpoint, read_checkpoint
from onn_polar.files.paths import check_outputs
from onn_polar.files.results import check_suffix, provenance, write_rows
from onn_polar.network.decoding import BankDecoder, OracleAided
from onn_polar.report.curves import SUFFIXES, error_figure, save_figure
from onn_polar.report.tables import console, rates_table, table

_CHECKPOINT = re.compile(r"(?P<path>.*?)(?:@(?:list(?P<size>\d+)|(?P<oracle>oracle)))?", re.DOTALL)


def _trained(name: str, options: Namespace) -> tuple[Checkpoint, AnyDecoder]:
    parts = _CHECKPOINT.fullmatch(name)
    assert parts
    if not Path(parts["path"]).expanduser().exists():
        raise InputError(
            f"the decoder {name!r} is no existing checkpoint (which may end in @list<L> or "
            f"@oracle), nor one of {BASELINE_NAMES}, {ML_BOUND}"
        )
    checkpoint = read_checkpoint(parts["path"])
    size = options.list_size if parts["size"] is None else int(parts["size"])
    decoder = BankDecoder(checkpoint.bank(options.features, "--features"), size)
    return checkpoint, OracleAided(decoder.bank) if parts["oracle"] else decoder


def _decoders(options: Namespace) -> tuple[PolarCode, dict[str, AnyDecoder], list[Path]]:
    """The code, the decoders in the order given, and the files that they came from."""
    names = [name for name in options.decoders if name != ML_BOUND]
    if not names:
        raise InputError(f"{ML_BOUND} needs a decoder beside it, such as scl32")
    trained = {name: _trained(name, options) for name in names if not BASELINE.fullmatch(name)}
    checkpoints = [read_checkpoint(options.ckpt_path)] if options.ckpt_path else []
    checkpoints += [checkpoint for checkpoint, _ in trained.values()]
    code = chosen_code(options, checkpoints[0] if checkpoints else None)
    decoders = {
        name: trained[name][1] if name in trained else baseline(name, code) for name in names
    }
    return code, decoders, [checkpoint.path for checkpoint in checkpoints]


def _print_gaps(rows: list[Row], bler: float, axis: str, rate: float) -> None:
    def cells(gap: Row) -> list[str]:
        level = gap["ebno_db"]
        return [
            gap["decoder"],
            "not crossed" if level is None else f"{level + axis_offset_db(axis, rate):.2f}",
            "" if gap["gap_db"] is None else f"{gap['gap_db']:.2f}",
        ]

    headers = ["decoder", f"{AXIS_LABELS[axis]} at BLER {bler:g}", "gap to the best (dB)"]
    console().print("", table(headers, map(cells, gaps_db(rows, bler))))


def run(options: Namespace, command: str) -> None:
    axis = next(name for name in AXIS_LABELS if getattr(options, f"{name}_db") is not None)
    levels = parse_points(f"--{axis}_db", getattr(options, f"{axis}_db"))
    gap_bler = check_positive("--gap_bler", options.gap_bler, 1)
    code, decoders, inputs = _decoders(options)
    plots = options.plot or []
    if options.output:
        check_suffix(options.output, (".csv", ".json"))
        plots = [Path(options.output).with_suffix(".png")] if options.plot is None else plots
    for plot in plots:
        check_suffix(plot, SUFFIXES)
    check_outputs([options.output, *plots], [*inputs, options.info_set])
    about = provenance(code, options.seed, command) | {"systematic": options.systematic}
    finished: list[Row] = []
    screen = console()
    screen.print(f"{code} code, seed {options.seed}, information set {code.info_set}")

    def save() -> None:
        if options.output and finished:
            write_rows(options.output, finished, about, axis=axis, gaps=gaps_db(finished, gap_bler))

    def progress(rows: list[Row]) -> None:
        if screen.is_terminal:
            live.update(rates_table(rows[-max(screen.height - 4, 1) :], axis, codeword=True))
        if rows[-1]["stopped_by"]:
            finished[:] = rows
            save()

    interrupted = False
    try:
        with Live(console=screen, transient=True) as live:
            simulate(
                code,
                decoders,
                levels,
                target_errors=options.target_errors,
                max_frames=options.max_frames,
                seed=options.seed,
                axis=axis,
                ml_bound=ML_BOUND in options.decoders,
                systematic=options.systematic,
                progress=progress,
            )
    except KeyboardInterrupt:
        interrupted = True
        save()
    if finished:
        screen.print(rates_table(finished, axis, codeword=True))
        if len(levels) > 1:
            _print_gaps(finished, gap_bler, axis, code.rate)
        for plot in plots:
            save_figure(error_figure(finished, f"{code} polar code", axis), plot)
        for path in filter(None, [options.output, *plots]):
            screen.print(f"Wrote {path}", soft_wrap=True)
    if interrupted:
        done = len({row["ebno_db"] for row in finished})
        screen.print(f"Interrupted: kept {done} of {len(levels)} levels.")
        raise SystemExit(128 + signal.SIGINT)
