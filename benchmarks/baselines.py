"""BP and OSD beside Sionna's: block errors on the same frames, and frames a second."""

import time
from collections.abc import Callable

import numpy as np
import torch
from sionna.phy.fec.linear import OSDecoder
from sionna.phy.fec.polar import PolarBPDecoder
from torch import Tensor

from onn_polar import BPDecoder, OSDDecoder, PolarCode
from onn_polar.link.simulated import Link
from onn_polar.report.tables import console, table

FRAMES, EBNO_DB = 20_000, 3.0
BATCHES = (250, 2000)  # each decoder gets its better one


def _timed(decode: Callable[[Tensor], Tensor], llr: Tensor) -> tuple[Tensor, float]:
    """The messages, and frames a second."""
    decode(llr[: BATCHES[0]])
    rates = []
    for batch in BATCHES:
        start = time.perf_counter()
        found = torch.cat([decode(piece) for piece in llr.split(batch)])
        rates.append(len(llr) / (time.perf_counter() - start))
    return found, max(rates)


def main() -> None:
    code = PolarCode.construct(64, 32)
    y, sent, noise_var = Link(code).draw(FRAMES, EBNO_DB, np.random.default_rng(0))
    llr = 2 * y / noise_var[:, None]
    bp = PolarBPDecoder(np.setdiff1d(np.arange(code.n), code.info_set), code.n, 20, device="cpu")
    osd = OSDecoder(code.generator().numpy(), t=2, device="cpu")
    pairs: dict[str, tuple[Callable[[Tensor], Tensor], ...]] = {
        "bp20": (BPDecoder(code, 20).decode_llr, lambda llr: bp(-llr)),
        "osd2": (OSDDecoder(code, 2).decode_llr, lambda llr: code.split(osd(-llr).char())[0]),
    }
    rows = []
    for name, pair in pairs.items():
        (ours, rate), (theirs, their_rate) = (_timed(decode, llr) for decode in pair)
        compared = (ours, sent), (theirs, sent), (ours, theirs)
        counts = [int((a != b).any(dim=1).sum()) for a, b in compared]
        rows.append([name, *(f"{x:,.0f}" for x in (*counts, rate, their_rate, rate / their_rate))])
    headings = ["decoder", "errors", "Sionna's", "differ", "frames/s", "Sionna's", "ratio"]
    print(f"{FRAMES:,} frames of the {code} code at {EBNO_DB:g} dB")
    console().print(table(headings, rows))


if __name__ == "__main__":
    main()
