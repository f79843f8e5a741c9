"""`simulate`: compare decoders on the same frames."""

from typing import Any

from onn_polar.cli.arguments import Parser, command_line, count
from onn_polar.stopping import INTERRUPTIONS

_DECODERS = """decoders:
  sc, scl<L>        exact updates; add -minsum for min-sum ones
  ascl<L>           with a CRC: a list that doubles up to L, on the frames that fail it
  bp<iterations>    belief propagation; bp alone has 20
  osd<order>        ordered statistics
  ml                enumeration, for K <= 20
  ml-bound          frames on which another decoder found a likelier word than the one sent
  union-bound       on ML's BLER, for K or N - K <= 24; normal-approximation, for any code
  PATH              a checkpoint; PATH@list<L> with a list, PATH@oracle with the true prefix,
                    PATH@scl<L> a receiver without its search. PATH may be last,
                    pretrained:b4096 or pretrained:quick
on any channel and modulation:
  equaliser-scl<L>  a fitted linear equaliser, and SCL; awgn-scl<L> fits one sample only
  linear-search<L>  the receiver's search, on a fitted linear model
  volterra-search<L>  the same behind a Volterra equaliser, which is Volterra with MLSE
  bcjr-scl<L>       BCJR on the true channel, and SCL
  true-search<L>    the receiver's search, on the true channel"""


def main(args: list[str]) -> None:
    parser = Parser("simulate", _DECODERS)
    add = parser.add_argument
    add("--decoders", nargs="+", required=True, metavar="NAME")
    levels = parser.add_mutually_exclusive_group(required=True).add_argument
    levels("--ebno_db", help="levels of Eb/N0: numbers, or start:stop:step")
    levels("--esno_db", help="levels of Es/N0 instead: per symbol, and a 5G code's are QPSK")
    levels("--snr_db", help="levels of 1/variance = 2 R Eb/N0 instead")
    add("--labels", nargs="+", help="a name for each decoder, in rows and legends")
    add("--method", default="count", help="count (default), or rare to estimate very low rates")
    add("--precision", type=float, help="how near a rare estimate's 95%% interval must be (0.1)")
    parser.add_switch("--resume", "add levels, decoders or frames to --output")
    add("--target_errors", type=count, default=200, help="block errors of the best decoder (200)")
    add("--max_frames", type=count, default=1_000_000, help="the cap at each level (1000000)")
    add("--seed", type=count, default=0)
    add("--output", help="the rows, as .csv or .json")
    add("--plot", nargs="*", help=".png, .pdf or .svg files (default: a .png beside --output)")
    add("--gap_bler", type=float, default=1e-2, help="the BLER at which to compare in dB (0.01)")
    add("--ckpt_path", help="a checkpoint whose code to use")
    add("--list_size", type=count, help="for checkpoints without @list<L> (a bank: 1)")
    parser.add_classes()
    parser.add_channel()
    parser.add_devices()
    parser.add_code()
    with parser.reading(args) as options:
        _run(options | {"command": command_line("simulate", args)})


def _run(options: dict[str, Any]) -> None:
    from rich.console import RenderableType
    from rich.live import Live

    from onn_polar.report.tables import console, gaps_table, rates_table
    from onn_polar.workflows.simulate import Comparison, simulate

    screen, stop = console(), None
    state: Comparison | None = None

    def note(now: Comparison) -> None:
        nonlocal state
        if state is None:
            code = now.code
            where = "" if now.channel == "awgn" else f" on {now.channel}"
            shown = {"crc": "CRC", "convolution": "convolution", "info_set": "information set"}
            given = code.parameters
            parts = "".join(f", {shown[name]} {given[name]}" for name in shown if name in given)
            screen.print(f"{code} code{where}, seed {options['seed']}{parts}")
        state = now

    def so_far() -> RenderableType:
        if not (state and screen.is_terminal and (rows := [*state.rows, *state.running])):
            return ""
        return rates_table(rows[-max(screen.height - 4, 1) :], state.axis, codeword=True)

    try:
        # Drawing a long table takes as long as several blocks of a quick decoder.
        with Live(console=screen, transient=True, refresh_per_second=1, get_renderable=so_far):
            simulate(**options, progress=note)
    except INTERRUPTIONS as error:
        stop = error
    if state and state.rows:
        screen.print(rates_table(state.rows, state.axis, codeword=True))
        if len(state.levels) > 1:
            screen.print("", gaps_table(state.gaps, state.axis, state.code.offset_db(state.axis)))
        for path in state.written:
            screen.print(f"Wrote {path}", soft_wrap=True)
    if stop:
        done = len({r[f"{state.axis}_db"] for r in state.rows} & {*state.levels}) if state else 0
        screen.print(f"Interrupted: kept {done} of {len(state.levels) if state else 0} levels.")
        if options["output"]:
            screen.print("Add --resume to go on from there.")
        raise stop
