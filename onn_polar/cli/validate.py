"""`validate`: score a checkpoint on the validation frames."""

from onn_polar.cli.score import print_scores


def main(args: list[str]) -> None:
    print_scores("validate", args)
