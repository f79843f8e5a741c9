"""Argument parsing that the commands share. It imports nothing heavy, so `--help` is quick."""

import argparse
import io
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any, NoReturn

from onn_polar.cli.main import COMMANDS
from onn_polar.errors import DamagedFile, InputError
from onn_polar.notices import is_first_rank, notices

_NUMBERS = re.compile(r"\[?[-+]?\.?\d[-+\d.,:e\s]*\]?")
_INPUTS = ("--input", "--reference", "--decoders", "--checkpoints", "--data.received", "--labels")
_LISTS_OF_NAMES = ("--decoders", "--checkpoints", "--labels", "--only")
_DEVICES = ("accelerator", "devices", "num_nodes", "strategy")
_RECORDING = {
    "received": "the received values",
    "messages": "the messages sent",
    "sent": "or the bits, symbols or waveform on the channel",
    "frames": "how many frames to use (default: all)",
    "skip_frames": "frames to leave out at the start",
    "delay": "symbols by which the samples lag those sent (default: found)",
    "offset": "samples by which they lag further",
    "format": "of the received values, as in predict",
    "key": "which array of the received file",
    "layout": "rows or columns",
    "columns": "of a table, a matrix or a .wav, counted from 1",
    "bits_format": "of the file of bits, such as packed",
    "bits_key": "which array of the file of bits",
    "bits_layout": "rows or columns",
    "bits_columns": "of the file of bits, counted from 1",
}


def command_line(command: str, args: Sequence[Any]) -> str:
    """The command as a user can type it."""
    return shlex.join(["python", "-m", "onn_polar", command, *map(str, args)])


def say_written(what: str, output: str) -> None:
    """Standard output may be the output itself."""
    is_piped = output == "-"
    where = "standard output" if is_piped else output
    print(f"{what} to {where}", file=sys.stderr if is_piped else sys.stdout)


def join_numbers(args: Sequence[str]) -> list[str]:
    """Attach numbers to their option, where a negative one cannot pass for a flag.

    >>> join_numbers(["--ebno_db", "-2", "-1:1:0.5", "--seed", "3"])
    ['--ebno_db=-2,-1:1:0.5', '--seed=3']
    """
    joined: list[str] = []
    for arg in args:
        option, has_value, _ = (joined[-1] if joined else "").partition("=")
        takes_a_list = option.endswith(("_db", "info_set", ".bits", "seeds", "widths"))
        is_open = option.startswith("--") and option not in _LISTS_OF_NAMES
        if is_open and _NUMBERS.fullmatch(arg) and (takes_a_list or not has_value):
            joined[-1] = joined[-1].rstrip(",") + ("," if has_value else "=") + arg
        else:
            joined.append(arg)
    return joined


def check_once(args: Sequence[str]) -> None:
    """A later setting overrides an earlier one, but a second input was meant to be read too."""
    names = [arg.partition("=")[0] for arg in args]
    if repeated := [name for name in _INPUTS if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice, and only the last would be used")


def count(text: str) -> int:
    """A whole number, also as `1e6` or `1_000_000`."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def identifier(text: str) -> int:
    """A whole number, in decimal or as `0x4601`."""
    return int(text, 16 if text.lower().startswith("0x") else 10)


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError(text)
    return text.lower() in ("true", "1", "yes")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, epilog: str | None = None) -> None:
        super().__init__(
            prog=f"python -m onn_polar {command}",
            usage="%(prog)s [options]",
            description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def _spelled(self, message: str, more: tuple[str, ...]) -> str:
        """The library names settings as `name` or `name=value`. Here they are flags."""

        def flag(match: re.Match[str]) -> str:
            is_flag = f"--{match[1]}" in self._option_string_actions or match[1].startswith(more)
            return f"--{match[0][1:-1].replace('=', ' ')}" if is_flag else match[0]

        return re.sub(r"`([\w.]+)(=[-:\w]+)?`", flag, message)

    @contextmanager
    def speaking(self, *more: str) -> Iterator[None]:
        """Show the library's notices and errors, with these flags or `more` in them."""
        try:
            with notices(lambda message: self._spelled(message, more)):
                yield
        except InputError as error:
            raise InputError(self._spelled(str(error), more)) from error
        except DamagedFile as error:
            raise DamagedFile(self._spelled(str(error), more), error.lost) from error

    @contextmanager
    def reading(self, args: Sequence[str]) -> Iterator[dict[str, Any]]:
        """The options, as the keywords of a workflow that is to run in this block.

        Of the processes that share it, only the first prints.
        """
        check_once(args)
        options = vars(self.parse_args(join_numbers(args)))
        if names := [name for name in options if name.startswith("data.")]:
            options["data"] = {name.removeprefix("data."): options.pop(name) for name in names}
        trainer = {}
        if "trainer.devices" in options:
            given = {name: options.pop(f"trainer.{name}") for name in _DEVICES}
            trainer = options["trainer"] = {k: v for k, v in given.items() if v is not None}
        is_shared = trainer.get("devices", 1) * trainer.get("num_nodes", 1) > 1
        is_silent = is_shared and not is_first_rank()
        with self.speaking(), redirect_stdout(io.StringIO()) if is_silent else nullcontext():
            yield options

    def add_switch(
        self, name: str, help: str, default: bool | None = False, group: Any = None
    ) -> None:
        """An option that may stand alone or take true or false."""
        (group or self).add_argument(
            name, type=boolean, nargs="?", const=True, default=default, metavar="BOOL", help=help
        )

    def add_classes(self) -> None:
        for name in ("features", "model"):
            self.add_argument(
                f"--{name}", metavar="MODULE.CLASS", help=f"the class of a checkpoint's own {name}"
            )

    def add_channel(self, flag: str = "--channel") -> None:
        self.add_argument(
            flag,
            metavar="CHANNEL",
            help="awgn, rayleigh, dicode, epr4, proakis_b, nonlinear, correlated, bursty, "
            "student_t or ising; a mix such as 'dicode+correlated(correlation=0.5)'; or "
            "MODULE.CLASS (default: a checkpoint's, or awgn)",
        )

    def add_modulation(self, flag: str = "--modulation", group: Any = None) -> None:
        (group or self).add_argument(
            flag, metavar="NAME", help="bpsk (default), pam4, pam8, qpsk, 16qam or 64qam"
        )

    def add_recording(self, title: str) -> None:
        add = self.add_argument_group(title).add_argument
        for name, purpose in _RECORDING.items():
            kind = count if name in ("delay", "offset", "skip_frames", "frames") else str
            add(f"--data.{name}", metavar=name.upper(), type=kind, help=purpose)

    def add_waveform(self) -> None:
        add = self.add_argument_group("the waveform").add_argument
        add("--output", required=True, help=".wav, .npy, .sigmf-meta, raw such as .cf32, or -")
        add("--sample_rate", type=float, help="samples a second, which a .wav needs")
        add(
            "--samples_per_symbol", type=count, default=1, help="above 1, root-raised-cosine pulses"
        )
        add("--format", help="wav, or a raw type such as cs16, where the name does not tell")

    def add_capture(self) -> None:
        self.add_argument("--ckpt_path", required=True, help="a receiver that learned this link")
        add = self.add_argument_group("the capture").add_argument
        add("--input", required=True, help="its samples, or - for standard input")
        add("--format", help="such as wav, int16 or cu8, where the name and contents do not tell")
        add("--key", help="which array or sheet, of a file with several")
        add("--columns", help="of a table, a matrix or a .wav, counted from 1")
        add("--sample_rate", type=float, help="samples a second, where the file does not say")
        add("--samples_per_symbol", type=float, help="default: by the rates, or as in training")

    def add_devices(self, default: str = "one process on the CPU") -> None:
        add = self.add_argument_group(f"devices (default: {default})").add_argument
        add("--trainer.accelerator", metavar="NAME", help="cpu or cuda")
        add("--trainer.devices", metavar="N", type=count, help="processes on each node")
        add("--trainer.num_nodes", metavar="N", type=count, help="under torchrun or SLURM")
        add("--trainer.strategy", choices=("auto", "ddp"))

    def add_code(self, systematic: bool = True) -> None:
        code = self.add_argument_group("the code, unless a checkpoint gives it")
        code.add_argument("--code", metavar="FILE", help="a YAML file of the options below")
        code.add_argument("--n", type=count, help="block length: the bits sent")
        code.add_argument("--k", type=count, help="message bits, without a CRC (default: n/2)")
        code.add_argument("--construction", help="ga (default), 5g or rm")
        code.add_argument("--design_ebno_db", type=float, help="design level of ga (default: 2)")
        code.add_argument("--info_set", help="information positions, or a file that gives the code")
        code.add_argument(
            "--info_set_format",
            help="indices, indices1, frozen, frozen1, info_mask, frozen_mask, aff3ct, ranking, "
            "parity_check, alist or generator",
        )
        self.add_switch("--bit_reversed", "x = u B_N F rather than x = u F", None, code)
        code.add_argument(
            "--crc", help="crc6, crc11, crc16, crc24a, crc24b, crc24c, or as in x^8+x^2+x+1"
        )
        code.add_argument("--convolution", help="of a PAC code, in octal, such as 133")
        code.add_argument("--stages", type=count, help="in which a receiver decodes (default: 1)")
        self.add_switch("--scrambled", "add a fixed sequence to every frame", None, code)
        code.add_argument("--nr", help="5G's whole chain: uci, dci or bch, with k = A and n = E")
        code.add_argument("--rnti", type=identifier, help="the mask of a DCI's CRC (default: 0)")
        self.add_modulation(group=code)
        if systematic:
            self.add_switch(
                "--systematic", "messages are the codeword's information bits", False, code
            )
