"""A bank's errors against the gain, with and without `predict`'s correction.

python benchmarks/gain.py CHECKPOINT
"""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onn_polar import load_decoder
from onn_polar.decoders.codebook import message_bits
from onn_polar.link.simulated import Link
from onn_polar.network.decoding import BankDecoder, oracle_scores
from onn_polar.seeds import Stream, random_source
from onn_polar.workflows.predict import predict

FRAMES, SEED = 50_000, 2027
GAINS = (0.01, 0.5, 0.9, 1, 1.04, 1.1, 1.2, 1.5, 3, 1000)
LEVELS = (2.0, 4.0, 6.0, 10.0, 100.0)


def errors(checkpoint: str, values: Tensor, sent: Tensor, **options: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        given, bits = Path(folder, "y.npy"), Path(folder, "bits.npy")
        np.save(given, values)
        predict(given, bits, ckpt_path=checkpoint, **options)
        return f"{(np.load(bits) != sent.numpy()).any(axis=1).sum():,}"


def main(checkpoint: str) -> None:
    logging.disable(logging.WARNING)
    decoder = load_decoder(checkpoint)
    assert isinstance(decoder, BankDecoder)
    code = decoder.code
    words = message_bits(torch.arange(2 ** min(code.k, 10)), code.k)
    for gain in (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2):
        scores = oracle_scores(decoder.bank, gain * (1.0 - 2 * code.encode(words)), words)
        print(f"first net's score at gain {gain}: {(scores * (2 * words - 1))[:, 0].mean():.2f}")
    print("Eb/N0", *GAINS, "1.5 uncorrected", "25% infinite", "largest 25% infinite", sep=" | ")
    for level in LEVELS:
        y, sent, noise_var = Link(code).draw(FRAMES, level, random_source(SEED, Stream.TEST))
        row = [errors(checkpoint, gain * y, sent) for gain in GAINS]
        row.append(errors(checkpoint, 1.5 * y, sent, scale=1))
        symbols = 1.0 - 2 * code.encode(sent)
        for rank in (torch.rand(y.shape, generator=torch.manual_seed(SEED)), y * symbols):
            llr = (2 * y / noise_var[:, None]).where(
                rank < rank.quantile(0.75), symbols * torch.inf
            )
            row.append(errors(checkpoint, llr, sent, input_type="llr", ebno_db=level))
        print(level, *row, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
