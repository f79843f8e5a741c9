"""A figure of error rates from result rows."""

import logging
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, cycle, repeat
from typing import Any
from unicodedata import east_asian_width

from matplotlib import rc_context
from matplotlib.figure import Figure

from onn_polar.channels.snr import AXIS_LABELS, level_columns
from onn_polar.errors import InputError, check_choice, check_number
from onn_polar.evaluation.gaps import is_reference
from onn_polar.evaluation.tally import Row, as_rows
from onn_polar.report.curves import (
    COLOURS,
    COLUMN_INCHES,
    MARKERS,
    PRINT_STYLE,
    RATE_LABELS,
    PrintFigure,
    draw_rate,
    finish_rate_axes,
    marks,
)
from onn_polar.report.fonts import fonts_for
from onn_polar.report.legend import named_curves

log = logging.getLogger(__name__)

RATES = {"bler": ("bler",), "ber": ("ber",), "both": ("bler", "ber")}
MAX_CURVES = 63  # pairs of a colour and a marker
_LETTERS_PER_INCH = 14


def _on_axis(row: Row, axis: str) -> Row | None:
    """The row with its level on `axis`, or None if it has no level."""
    if not {*RATE_LABELS} & row.keys():
        raise InputError("plot takes rows with a decoder and a bler or ber, as simulate gives")
    given = [name for name in AXIS_LABELS if row.get(f"{name}_db") is not None]
    if axis in given or not given:
        return row if given else None
    if not row.get("n") or not row.get("k"):
        raise InputError(
            f"{row['decoder']} has its levels as {AXIS_LABELS[given[0]]} and names no code, so it "
            f"cannot be drawn against {AXIS_LABELS[axis]}; set the axis to {given[0]}"
        )
    rate, is_5g = row["k"] / row["n"], bool(row.get("nr"))
    return row | level_columns(row[f"{given[0]}_db"], given[0], rate, is_5g)


def _chosen(curves: dict[str, list[Row]], only: Sequence[str] | None) -> dict[str, list[Row]]:
    chosen: dict[str, list[Row]] = {}
    for wanted in only or ():
        found = {n: c for n, c in curves.items() if wanted in (n, c[0]["decoder"])}
        if not found:
            raise InputError(f"there is no curve {wanted!r}; there are {', '.join(curves)}")
        chosen |= found
    return chosen or curves


def _labelled(
    curves: dict[str, list[Row]], labels: Sequence[str] | Mapping[str, str] | None
) -> dict[str, list[Row]]:
    if isinstance(labels, Mapping):
        _chosen(curves, list(labels))
        labels = [labels.get(n, labels.get(c[0]["decoder"], n)) for n, c in curves.items()]
    names = list(curves if labels is None else [labels] if isinstance(labels, str) else labels)
    if len(names) != len(curves) or len(set(names)) < len(names):
        raise InputError(
            f"labels must be {len(curves)} different names, for the curves {', '.join(curves)}"
        )
    return dict(zip(map(str, names), curves.values(), strict=True))


def _rates_held(curve: list[Row]) -> list[str]:
    return [rate for rate in RATE_LABELS if any(row.get(rate) is not None for row in curve)]


def _styles(curves: Iterable[list[Row]]) -> list[dict[str, Any]]:
    # Earlier markers are larger, so that they show under a curve that coincides.
    measured = zip(cycle(COLOURS), cycle(MARKERS), chain((5.5, 3.5), repeat(3.0)))
    dashes = cycle(("--", ":", "-."))
    styles: list[dict[str, Any]] = []
    for curve in curves:
        if is_reference(curve[0]):
            styles.append(
                {
                    "color": "0.25",
                    "linestyle": next(dashes),
                    "marker": "_" if len(curve) == 1 else "",
                }
            )
        else:
            colour, marker, size = next(measured)
            styles.append({"color": colour, "marker": marker, "markersize": size})
            if curve[0].get("method") == "published":
                styles[-1] |= {"marker": "x", "linestyle": "--"}
    return styles


def plot(
    rows: Iterable[Row],
    *,
    rate: str | None = None,
    axis: str = "ebno",
    labels: Sequence[str] | Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
    width: float = COLUMN_INCHES,
    title: str | None = None,
) -> Figure:
    """Draw rows from `simulate` or `read_results`, one curve for each decoder.

    `rate` is `bler`, `ber` or `both`. By default it is the BLER, with the BER if a curve has only
    that. `axis` is `ebno`, `esno` or `snr`, and `width` is in inches.
    `only` picks and orders the curves. `labels` names each in turn, or maps old names to new.

    Examples:
        >>> figure = plot([{"decoder": "mine", "ebno_db": 1.0, "bler": 0.1}], width=3)
        >>> float(figure.get_figwidth()), figure.legends[0].get_texts()[0].get_text()
        (3.0, 'mine')
    """
    check_choice("axis", axis, AXIS_LABELS)
    width = check_number("width in inches", width, 2, 20)
    placed = [_on_axis(row, axis) for row in as_rows("plot", rows)]
    curves = named_curves([row for row in placed if row], axis)
    if not curves:
        raise InputError("there are no rows with a level to plot; those of a recording have none")
    if None in placed:
        log.warning("%d rows have no level, and are left out", placed.count(None))
    curves = _labelled(_chosen(curves, [only] if isinstance(only, str) else only), labels)
    held = {name: _rates_held(curve) for name, curve in curves.items()}
    needed = {own[0] for own in held.values() if own}
    rates = (
        RATES[check_choice("rate", rate, RATES)]
        if rate
        else [r for r in RATE_LABELS if r in needed]
    )
    lacking = [name for name, own in held.items() if not {*own} & {*rates}]
    if len(lacking) == len(curves):
        other = f", only a {needed.pop().upper()}" if needed else ""
        raise InputError(f"the curves have no {(rate or 'rate').upper()}{other}")
    for name in lacking:
        log.warning("%s has no %s, and is left out", name, rates[0].upper())
        del curves[name]
    if len(curves) > MAX_CURVES:
        raise InputError(f"a figure takes up to {MAX_CURVES} curves, not {len(curves)}")
    with rc_context(PRINT_STYLE), fonts_for([*curves, title or ""]) as spelled:
        return _figure(curves, rates, axis, width, title, spelled)


def _wrapped(text: str, letters: int) -> str:
    """A Chinese, Japanese or Korean character is about as wide as two letters."""
    wide = sum(east_asian_width(each) in "WF" for each in text)
    return textwrap.fill(text, letters * len(text) // (len(text) + wide) if wide else letters)


def _figure(
    curves: dict[str, list[Row]],
    rates: Sequence[str],
    axis: str,
    width: float,
    title: str | None,
    spelled: Callable[[str], str],
) -> Figure:
    columns = len(rates) if width >= 6 else 1
    lines, letters = len(rates) // columns, int(_LETTERS_PER_INCH * width)
    height = lines * min(0.8 * width / columns, 4.5)
    figure = PrintFigure(figsize=(width, height), layout="constrained")
    styles, entries = _styles(curves.values()), {}
    for axes, rate in zip(figure.subplots(lines, columns, squeeze=False).flat, rates, strict=True):
        for (name, curve), style in zip(curves.items(), styles, strict=True):
            line = draw_rate(axes, curve, rate, axis, **style)
            entries[_wrapped(spelled(name), letters)] = line
        finish_rate_axes(axes, rate, axis)
        # A formula may fall far below anything measured.
        lowest = [
            r.get(rate) or r.get(f"{rate}_high")
            for c in curves.values()
            for r in c
            if not is_reference(r)
        ]
        if floor := min(filter(None, lowest), default=0):
            axes.set_ylim(max(axes.get_ylim()[0], floor / 30), min(axes.get_ylim()[1], 1.5))
    figure.add_legend(entries | marks((r for curve in curves.values() for r in curve), rates[0]))
    if title:
        figure.suptitle(_wrapped(spelled(title), letters), parse_math=False)
    return figure


def error_figure(rows: Sequence[Row], title: str, axis: str = "ebno") -> Figure:
    """BLER and BER side by side, for a screen."""
    return plot(rows, rate="both", axis=axis, width=7.2, title=f"{title}; bars are 95% intervals")
