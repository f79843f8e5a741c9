"""ML decoding, against brute force and a published curve."""

import itertools

import numpy as np
import pytest
import torch
from support.channels import MIXES, channel_log_likelihoods, draw
from support.codes import BOTH, CRC, PAC, SMALL_CODES, STANDARD, log_likelihoods
from support.frames import frames

from onn_polar import InputError, MLDecoder, PolarCode, SCLDecoder, simulate
from onn_polar.decoders.likelihoods import exact_targets
from onn_polar.decoders.ml import ChannelMLDecoder


@pytest.mark.parametrize("code", [*SMALL_CODES, CRC, PAC, BOTH, *STANDARD], ids=str)
def test_ml_is_the_nearest_codeword(code):
    y, _, noise_var = frames(code, 200, 0.0)
    messages, logs = log_likelihoods(code, y, noise_var)
    assert np.array_equal(MLDecoder(code)(y), messages[logs.argmax(axis=1)])


def test_ml_at_its_limit_and_past_it():
    code = PolarCode.construct(32, 20)
    y, _, noise_var = frames(code, 30, 1.0)
    assert torch.equal(MLDecoder(code)(y), SCLDecoder(code, 256)(y, noise_var))
    with pytest.raises(InputError, match=r"limited to 20.*SCL"):
        MLDecoder(PolarCode.construct(32, 21))


def test_ml_agrees_with_gruber(code):
    """Frame errors in 100,000: gruberto/DL-ChannelDecoding, results_polar_map_16_8.txt."""
    published = {0.0: 29498, 2.018: 10081, 3.9933: 1737, 5.0: 438}
    options = {"max_frames": 200_000, "target_errors": 10**9}
    for row in simulate(code, {"ml": MLDecoder(code)}, list(published), **options):
        theirs = published[row["ebno_db"]] / 1e5
        assert abs(row["bler"] - theirs) < 3.5 * np.sqrt(theirs * (1 - theirs) * 1.5e-5)


@pytest.mark.parametrize("name", ["awgn", "epr4", "bursty", MIXES[0]])
def test_ml_and_exact_labels_use_the_channels_likelihood(name):
    link, frames = draw(name, 6, k=4, ebno_db=-1.0)
    messages = np.array(list(itertools.product([0, 1], repeat=4)), np.int8)
    decoded, targets = (
        ChannelMLDecoder(link)(frames.y, frames.noise_var),
        exact_targets(link, frames),
    )
    for row, (y, sent, noise_var) in enumerate(zip(*frames, strict=True)):
        logs = channel_log_likelihoods(
            link.channel, y, float(noise_var), link.code.encode(messages)
        )
        assert decoded[row].tolist() == messages[logs.argmax()].tolist()
        for i in range(4):
            weights = np.exp(logs - logs.max()) * (messages[:, :i] == sent[:i].numpy()).all(axis=1)
            exact = weights @ (2 * messages[:, i] - 1) / weights.sum()
            assert float(targets[row, i]) == pytest.approx(exact, abs=1e-3)
