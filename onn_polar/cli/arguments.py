"""Argument parsing that the commands share. It imports nothing heavy, so `--help` is quick."""

import argparse
import re
import shlex
from collections.abc import Sequence
from typing import Any, NoReturn

from onn_polar.cli.main import COMMANDS
from onn_polar.errors import InputError

CODE_OPTIONS = (
    "n",
    "k",
    "construction",
    "design_ebno_db",
    "info_set",
    "info_set_format",
    "bit_reversed",
)
_NUMBERS = re.compile(r"\[?[-+]?\.?\d[-+\d.,:e\s]*\]?")


def command_line(command: str, args: Sequence[Any]) -> str:
    """The command as a user can type it."""
    return shlex.join(["python", "-m", "onn_polar", command, *map(str, args)])


def join_numbers(args: Sequence[str]) -> list[str]:
    """Attach numbers to their option, where a negative one cannot pass for a flag.

    >>> join_numbers(["--ebno_db", "-2", "-1:1:0.5", "--seed", "3"])
    ['--ebno_db=-2,-1:1:0.5', '--seed=3']
    """
    joined: list[str] = []
    for arg in args:
        option, has_value, _ = (joined[-1] if joined else "").partition("=")
        takes_a_list = option.endswith(("_db", "info_set", ".bits", "seeds", "widths"))
        is_open = option.startswith("--") and option not in ("--decoders", "--checkpoints")
        if is_open and _NUMBERS.fullmatch(arg) and (takes_a_list or not has_value):
            joined[-1] = joined[-1].rstrip(",") + ("," if has_value else "=") + arg
        else:
            joined.append(arg)
    return joined


def count(text: str) -> int:
    """A whole number, also as `1e6` or `1_000_000`."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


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

    def read(self, args: Sequence[str]) -> argparse.Namespace:
        return self.parse_args(join_numbers(args))

    def add_switch(
        self, name: str, help: str, default: bool | None = False, group: Any = None
    ) -> None:
        """An option that may stand alone or take true or false."""
        (group or self).add_argument(
            name, type=boolean, nargs="?", const=True, default=default, metavar="BOOL", help=help
        )

    def add_features(self) -> None:
        self.add_argument(
            "--features", metavar="MODULE.CLASS", help="the class of a checkpoint's custom features"
        )

    def add_code(self) -> None:
        code = self.add_argument_group("the code, unless a checkpoint gives it")
        code.add_argument("--n", type=count, help="block length")
        code.add_argument("--k", type=count, help="message bits (default: n/2)")
        code.add_argument("--construction", help="ga (default), 5g or rm")
        code.add_argument("--design_ebno_db", type=float, help="design level of ga (default: 2)")
        code.add_argument("--info_set", help="information positions, or a file of them")
        code.add_argument(
            "--info_set_format", help="indices, indices1, info_mask, frozen_mask or aff3ct"
        )
        self.add_switch("--bit_reversed", "x = u B_N F rather than x = u F", None, code)
        self.add_switch("--systematic", "messages are the codeword's information bits", False, code)
