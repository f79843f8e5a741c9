"""`test`: score a checkpoint on the test frames."""

from onn_polar.cli.scoring import score


def main(args: list[str]) -> None:
    score("test", args)
