"""Results as terminal tables. Every rate stands beside its count, or is called an estimate."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from onn_polar.channels.snr import AXIS_LABELS
from onn_polar.evaluation.gaps import is_reference
from onn_polar.evaluation.tally import UNDETECTED, Row

BUNCHED = "Where errors seem to come in bunches, the interval is from runs of frames."
_NOT_COUNTED = {"rare": "estimate", "bound": "bound", "approximation": "approximation"}


def detector_name(decoder: str) -> str:
    """That of a receiver's row, as `design` takes it.

    >>> detector_name("linear-search8"), detector_name("receiver")
    ('linear', 'net')
    """
    return decoder.partition("-")[0].replace("receiver", "net")


def console(stderr: bool = False) -> Console:
    """A console that prints text as it is, and never wraps a table that goes to a file."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 250
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        # A narrow terminal folds a cell, and never cuts digits off.
        is_name = header in ("decoder", "detector")
        result.add_column(header, justify="left" if is_name else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(Text, row))
    return result


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.3e}"


def bler_text(row: Row) -> str:
    """The block error rate and its 95% interval.

    >>> bler_text({"frames": 1000, "block_errors": 0, "bler_high": 0.00368})
    '0 in 1,000, below 3.7e-03'
    """
    if is_reference(row):
        return number(row["bler"])
    if row["block_errors"] == 0:
        return f"0 in {row['frames']:,}, below {row['bler_high']:.1e}"
    return f"{row['bler']:.3e} [{row['bler_low']:.2e}, {row['bler_high']:.2e}]"


def rates_table(rows: Sequence[Row], axis: str = "ebno", codeword: bool = False) -> Table:
    """One line per level and decoder. Beside other levels, None is the training distribution."""
    has_crc = any(row.get(UNDETECTED) is not None for row in rows)
    bers = {"ber": "BER", "codeword_ber": "codeword BER"} if codeword else {"ber": "BER"}
    first = 0 if any(row[f"{axis}_db"] is not None for row in rows) else 1

    def cells(row: Row) -> list[str]:
        level, bit_errors = row[f"{axis}_db"], row.get("bit_errors")
        line = [
            "training" if level is None else f"{level:g}",
            str(row["decoder"]),
            "" if is_reference(row) else f"{row['frames']:,}",
            _NOT_COUNTED.get(row.get("method", "")) or f"{row['block_errors']:,}",
            bler_text(row),
            "" if bit_errors is None else f"{bit_errors:,}",
        ]
        for name in bers:
            rate = row.get(name)
            line.append(f"< {row[name + '_high']:.1e}" if rate == 0 else number(rate))
        if has_crc:
            line.append("" if row.get(UNDETECTED) is None else f"{row[UNDETECTED]:,}")
        return line[first:]

    headers = [AXIS_LABELS[axis], "decoder", "frames", "block errors", "BLER [95% interval]"]
    headers += ["bit errors", *bers.values()]
    if has_crc:
        headers.append("undetected")
    found = table(headers[first:], map(cells, rows))
    if any(row.get("design_effect", 1) > 1 for row in rows):
        found.caption = BUNCHED
    return found


def information_table(rows: Sequence[Row]) -> Table:
    """Of rows that have information rates, for one number of stages."""
    has_levels = any(row.get("ebno_db") is not None for row in rows)

    def cells(row: Row) -> list[str]:
        level = "training" if row.get("ebno_db") is None else f"{row['ebno_db']:g}"
        rates = [
            "{:.4f} [{:.4f}, {:.4f}]".format(*(row[name + end] for end in ("", "_low", "_high")))
            for name in ("gmi", "information_rate")
        ]
        raw = f"{row['raw_bit_errors']:,} of {row['raw_bits']:,}"
        return [level, detector_name(row["decoder"]), raw, *rates][not has_levels :]

    in_stages = f"in {rows[0]['information_stages']} stages"
    headers = [AXIS_LABELS["ebno"], "detector", "raw bit errors", "GMI", in_stages]
    found = table(headers[not has_levels :], map(cells, rows))
    found.title = "Before decoding, with information rates in bits a symbol [95% interval]"
    return found


def gaps_table(gaps: Sequence[Row], axis: str, offset_db: float) -> Table:
    """`offset_db` leads from Eb/N0 to the axis."""

    def cells(gap: Row) -> list[str]:
        level = gap["ebno_db"]
        return [
            gap["decoder"],
            "not crossed" if level is None else f"{level + offset_db:.2f}",
            "" if gap["gap_db"] is None else f"{gap['gap_db']:.2f}",
        ]

    headers = [
        "decoder",
        f"{AXIS_LABELS[axis]} at BLER {gaps[0]['bler']:g}",
        "gap to the best (dB)",
    ]
    return table(headers, map(cells, gaps))
