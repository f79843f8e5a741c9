"""Intervals and certificates on recordings whose errors come in bunches."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from support.frames import frames

from onn_polar import InputError, MLDecoder, PolarCode
from onn_polar.evaluation.tally import Tally
from onn_polar.workflows.certify import certify
from onn_polar.workflows.predict import predict
from onn_polar.workflows.score import score

CODE = PolarCode.construct(16, 8)


def wandering(seed, deviation_db, constant=50):
    """3,000 frames around 3 dB, whose level has this time constant in frames."""
    memory, rng = np.exp(-1 / constant), np.random.default_rng(seed)
    steps = lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=4000))[1000:]
    y, sent, _ = frames(CODE, 3000, 3.0, seed)
    symbols = 1.0 - 2 * CODE.encode(sent)
    louder = torch.from_numpy(10 ** (deviation_db * steps / 20)).float()
    return symbols + (y - symbols) * louder[:, None], sent


def rates(y, sent, first=0):
    tally = Tally(CODE, first=first)
    tally.add("ml", sent, MLDecoder(CODE)(y))
    return tally.rates("ml")


@pytest.mark.parametrize("deviation_db", [0, 1, 2])
def test_intervals_cover_the_pooled_rate(deviation_db):
    rows = [rates(*wandering(seed, deviation_db)) for seed in range(100)]
    for rate in ("bler", "ber"):
        pooled = np.mean([row[rate] for row in rows])
        assert sum(row[f"{rate}_low"] < pooled < row[f"{rate}_high"] for row in rows) >= 88
    widened = sum(row["design_effect"] > 1 for row in rows)
    assert widened > 80 if deviation_db else widened < 25


def test_parts_add_up_in_any_order_and_can_be_taken_out():
    y, sent = wandering(0, 2)
    bits, parts = MLDecoder(CODE)(y), [Tally(CODE, first=first) for first in (1000, 0)]
    parts[0].add("ml", sent[1000:], bits[1000:])
    for rows in (slice(300), slice(300, 1000)):
        parts[1].add("ml", sent[rows], bits[rows])
    assert (parts[0] + parts[1]).rates("ml") == rates(y, sent)
    assert (parts[0] + parts[1]).part(range(700, 2900)).rates("ml") == rates(
        y[700:2900], sent[700:2900]
    )


def test_the_commands_allow_for_bunches(cli, checkpoint):
    y, sent = wandering(0, 2)
    data = {"received": y.numpy(), "messages": sent.numpy()}
    [row] = [row for row in score(checkpoint, data=data).rows if row["decoder"] == "sequential"]
    independent = 2 * 1.96 * (row["bler"] * (1 - row["bler"]) / 3000) ** 0.5
    assert row["bler_high"] - row["bler_low"] > 2 * independent
    np.savez("r.npz", y=y, messages=sent)
    assert (
        predict("r.npz", "b.npy", ckpt_path=checkpoint, reference="r.npz").rates.items()
        <= row.items()
    )
    said = cli("predict --input r.npz --output c.npy --reference r.npz --ckpt_path", checkpoint)
    assert "come in bunches" in said.out
    with pytest.raises(InputError, match="come in bunches"):
        certify(checkpoint, data=data)
    steady = dict(zip(data, (part.numpy() for part in wandering(0, 0)), strict=True))
    assert certify(checkpoint, data=steady)["points"][0]["frames"] == 3000
