"""Rows of results, which a notebook shows as a table."""

from html import escape

from onn_polar.evaluation.tally import Row

_SHOWN = ("recipe", "width", "decoder", "ebno_db", "method", "frames", "block_errors")
_RATES = ("bler", "bler_low", "bler_high", "bler_upper", "ber")


def _cell(column: str, value: object) -> str:
    if isinstance(value, int | float) and column in _RATES:
        return f"{value:.3e}"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:g}"
    return "" if value is None else escape(str(value))


class Rows(list[Row]):
    """A list of dicts. A notebook shows its main columns, and `pandas.DataFrame(rows)` has all."""

    def _repr_html_(self) -> str | None:
        columns = [name for name in (*_SHOWN, *_RATES) if any(name in row for row in self)]
        lines = ["".join(f"<th>{name}</th>" for name in columns)]
        lines += ["".join(f"<td>{_cell(c, row.get(c))}</td>" for c in columns) for row in self]
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        # These classes keep Jupyter from reading text between dollar signs as a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>' if columns else None
