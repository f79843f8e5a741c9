"""Error counts, kept as integers and divided last."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from onn_polar.coding.code import PolarCode, multiply_mod2
from onn_polar.coding.systematic import systematic_data
from onn_polar.evaluation.intervals import bit_error_interval, clopper_pearson

Row: TypeAlias = dict[str, Any]

_TOTALS = 6


def no_errors(code: PolarCode) -> Tensor:
    """The counts of no frames, to which `count_errors` can be added."""
    return torch.zeros(_TOTALS + code.k, dtype=torch.int64)


def count_errors(
    code: PolarCode, sent: Tensor, decoded: Tensor, systematic: bool = False
) -> Tensor:
    """Additive int64 counts for messages [frames, k], to be read by `error_rates`.

    With `systematic`, bit errors are those of the data that the two codewords carry.
    """
    wrong = sent ^ decoded
    failed = wrong[wrong.amax(dim=1) > 0]
    bits = (systematic_data(code, failed) if systematic else failed).long()
    in_message = bits.sum(dim=1)
    in_codeword = multiply_mod2(failed, code.generator(sent.device)).sum(dim=1)
    sums = [(count**power).sum() for count in (in_message, in_codeword) for power in (1, 2)]
    sizes = torch.tensor([len(sent), len(failed)], device=sent.device)
    return torch.cat([sizes, torch.stack(sums), bits.sum(dim=0)])


def errors_per_bit(counts: Tensor) -> list[int]:
    return counts[_TOTALS:].tolist()


def block_rates(frames: int, errors: int) -> Row:
    """The block error rate with its two-sided 95% interval."""
    low, high = clopper_pearson(errors, frames)
    rates = {"bler": errors / frames, "bler_low": low, "bler_high": high}
    return {"frames": frames, "block_errors": errors, **rates}


def error_rates(code: PolarCode, counts: Tensor) -> Row:
    """Counts, rates and two-sided 95% intervals, for at least one frame."""
    frames, blocks, *sums = counts[:_TOTALS].tolist()
    row = block_rates(frames, blocks)
    for prefix, bits, (errors, squares) in (
        ("", code.k, sums[:2]),
        ("codeword_", code.n, sums[2:]),
    ):
        low, high = bit_error_interval(errors, squares, frames, bits)
        row[f"{prefix}bit_errors"] = errors
        row[f"{prefix}ber"] = errors / (frames * bits)
        row[f"{prefix}ber_low"], row[f"{prefix}ber_high"] = low, min(high, row["bler_high"])
    return row
