"""A certificate as terminal tables."""

from decimal import ROUND_CEILING, Context

from onn_polar.evaluation.tally import Row
from onn_polar.report.tables import console, number, table
from onn_polar.theory.certificate import Certificate


def limit_text(value: float) -> str:
    """An upper limit to four digits, rounded up so that it stays one.

    >>> limit_text(0.0123412)
    '1.235e-02'
    """
    return number(float(Context(4, ROUND_CEILING).create_decimal(repr(value))))


def _plug_in(value: float | None, trivial: float) -> str:
    if value is None:
        return ""
    return f"{number(value)} vacuous" if value >= trivial else number(value)


def _lines(point: Row) -> list[list[str]]:
    def line(name: str, errors: int, rate: float, limit: float, *plug_ins: str) -> list[str]:
        return [name, f"{errors:,}", number(rate), limit_text(limit), *plug_ins]

    block = [_plug_in(point.get(f"{name}_bler_bound"), 1) for name in ("paper", "sharp")]
    lines = [
        line("BLER", point["block_errors"], point["bler"], point["bler_upper"], *block),
        line(
            "sequential BER" if "oracle_errors" in point["bits"][0] else "BER",
            point["bit_errors"],
            point["ber"],
            point["ber_upper"],
        ),
    ]
    modes = ("oracle", "sequential") if "oracle_errors" in point["bits"][0] else ()
    for mode in modes:
        for bit in point["bits"]:
            errors = bit[f"{mode}_errors"]
            names = ("paper", "sharp") if mode == "oracle" else ()
            bounds = [_plug_in(bit.get(f"{name}_bound"), 0.5) for name in names]
            rates = errors, errors / point["frames"], bit[f"{mode}_upper"]
            lines.append(line(f"bit {bit['bit']}, {mode}", *rates, *bounds))
    return lines


def _against_ml(point: Row) -> str:
    if "excess" not in point:
        return "The paper's bound and the excess over ML need exact posteriors (K <= 20) on AWGN."
    excess = f"{number(point['excess'])} measured, {limit_text(point['excess_upper'])} certified"
    if ratio := point["ml_ratio_upper"]:
        excess += f", so at most {ratio + 5e-4:.3f} times ML's"
    counts = f"{point['ml_block_errors']:,} errors in {point['posterior_frames']:,} frames"
    return f"BLER above ML's: {excess} (ML: {counts})"


def print_certificate(certificate: Certificate) -> None:
    screen = console()
    for point in certificate["points"]:
        level = "Recording" if point["ebno_db"] is None else f"Eb/N0 = {point['ebno_db']:g} dB"
        screen.print(f"{level}, {point['frames']:,} frames")
        headers = ["", "errors", "measured", "certified", "paper (48)", "sharp (S)"]
        columns = 6 if "excess" in point else 4
        screen.print(table(headers[:columns], [line[:columns] for line in _lines(point)]))
        screen.print(_against_ml(point))
        screen.print()
    notes = [f"All certified values hold together with confidence {certificate['confidence']:g}."]
    if "excess" in point:
        notes.append(
            "(48) and (S) are evaluated at sample means, with the best rho, "
            "and carry no confidence."
        )
    if point["ebno_db"] is None:
        notes.append("They assume independent frames, which these errors do not rule out.")
    screen.print(" ".join(notes))
