"""`test`: score a checkpoint on the test frames."""

from onn_polar.cli.score import print_scores


def main(args: list[str]) -> None:
    print_scores("test", args)
