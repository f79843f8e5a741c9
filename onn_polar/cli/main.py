"""The entry point: picks the command, and turns a user's mistake into one line and status 2."""

import gc
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from onn_polar import __version__
from onn_polar.cli.failures import machine_failures
from onn_polar.errors import DamagedFile, InputError, MachineError
from onn_polar.notices import is_first_rank
from onn_polar.parallel.failures import is_shared, rank_name
from onn_polar.stopping import Stopped, stopping_on_signals, surviving_closed_pipes

COMMANDS = {
    "fit": "train a bank of nets, or a receiver that learns a channel",
    "validate": "score a checkpoint on the validation frames",
    "test": "print a checkpoint's error rates from 0 to 10 dB, or on a recording",
    "design": "design a code for a receiver's channel, and predict its error rate",
    "predict": "decode received frames from a file",
    "transmit": "write noisy frames and their messages",
    "probe": "write the waveform from whose recording a receiver learns a link",
    "send": "write any file as a waveform",
    "receive": "get that file back out of a raw capture",
    "detect": "write a receiver's LLR for each bit of a stream",
    "simulate": "compare decoders on the same frames",
    "plot": "draw result files and published curves in one figure",
    "certify": "bound a checkpoint's error rates at a stated confidence",
    "study": "train a sweep of widths and draw the paper's figures",
    "export": "write a trained decoder as ONNX, or its weights as arrays",
    "example": "send frames or a picture through a speech codec, learn it, and decode them",
}

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_HELP = "\n".join(
    [
        "usage: python -m onn_polar COMMAND [options]",
        "",
        "Polar decoding with wide two-layer ReLU nets, which can learn a channel from a recording.",
        "",
        *(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items()),
        "",
        "COMMAND --help lists its options. To start: fit --config configs/b4096.yaml",
    ]
)


def _run(command: str, args: list[str]) -> None:
    if command in ("-h", "--help", "--version"):
        print(f"onn-polar {__version__}" if command == "--version" else _HELP)
    elif command in ("validate", "test"):
        import_module("onn_polar.cli.score").main(command, args)
    elif command in COMMANDS:
        import_module(f"onn_polar.cli.{command}").main(args)
    else:
        raise InputError(f"unknown command {command!r}; choose from {', '.join(COMMANDS)}")


def _last_words(line: str, status: int) -> int:
    with suppress(Stopped), surviving_closed_pipes():
        print(line, file=sys.stderr)
    return status


def main(args: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    command, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    if args is None:
        # The imports make millions of objects, which Python would search for garbage many times.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # As `python -m` does, so that `onn-polar` also finds a user's own features and callbacks.
    if "" not in sys.path:
        sys.path.append("")
    try:
        with stopping_on_signals(), surviving_closed_pipes(), machine_failures():
            _run(command, rest)
    except Stopped as stop:
        # Lightning kills the first rank, perhaps while it saves, if another one fails.
        return int(stop.code or 0) * is_first_rank()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _last_words("Interrupted.", 130) if is_first_rank() else 0
    except DamagedFile as error:
        return _last_words(f"error: {error}", 3)
    except (InputError, MachineError) as error:
        if is_first_rank():
            return _last_words(f"error: {error}", 2)
        return 2 if is_shared(error) else _last_words(f"error: on {rank_name()}: {error}", 2)
    return 0
