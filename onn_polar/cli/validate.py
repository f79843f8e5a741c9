"""`validate`: score a checkpoint on the validation frames."""

from onn_polar.cli.scoring import score


def main(args: list[str]) -> None:
    score("validate", args)
