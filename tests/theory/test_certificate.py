"""Certificates hold as often as they say, and are not idle."""

import numpy as np
import pytest
import torch
from support.frames import frames

from onn_polar import InputError, MLDecoder, SCDecoder, load_decoder, theory
from onn_polar.theory.certificate import betting_limit, count_limits, miss_per_claim
from onn_polar.theory.decomposition import exact_targets


@pytest.mark.parametrize("size", [300, 5000])
def test_1000_certificates_miss_at_most_5_percent_of_the_time(code, size):
    """The population is a pool of real frames, whose error rates are therefore known exactly."""
    batch = frames(code, 50_000, 2.0)
    sequential = SCDecoder(code)(batch.y, batch.noise_var) != batch.messages
    aided = (exact_targets(code, batch) >= 0) != batch.messages
    pool = torch.cat([sequential.any(dim=1, keepdim=True), sequential, aided], dim=1).numpy()
    patterns, counts = np.unique(pool, axis=0, return_counts=True)
    truth = [*pool.mean(axis=0), pool[:, 1:9].mean()]
    misses = {"joint": 0, "each at 5%": 0}
    for draw in np.random.default_rng(size).multinomial(size, counts / len(pool), 1000) @ patterns:
        for name, miss in zip(misses, (miss_per_claim(code, 1, 0.95), 0.05), strict=True):
            limits = count_limits(size, draw[0], draw[1:9], draw[9:], miss)
            upper = [
                limits["bler_upper"],
                *limits["sequential_upper"],
                *limits["oracle_upper"],
                limits["ber_upper"],
            ]
            misses[name] += (np.array(upper) < truth).any()
    assert misses["joint"] <= 50 < misses["each at 5%"]


def test_the_betting_limit_covers_and_is_not_idle():
    source, limits = np.random.default_rng(0), []
    for _ in range(400):
        limits.append(betting_limit(source.random(source.binomial(2000, 0.02)), 2000, 0.05))
    assert np.mean(np.array(limits) < 0.01) <= 0.05
    assert np.mean(limits) < 0.018
    assert betting_limit(np.ones(3), 3, 0.05) == 1


def test_any_decoder_can_be_certified(code):
    # At 4 dB both have a BLER near 0.0166.
    for decoder in (MLDecoder(code), SCDecoder(code)):
        [point] = theory.certify(decoder, 4, frames=50_000)["points"]
        assert 0.0166 < point["bler_upper"] < 0.02
    with pytest.raises(InputError, match="must be a Decoder"):
        theory.certify(lambda y, noise_var: y, 4)


def test_a_bound_at_sample_means_is_not_called_rigorous(checkpoint):
    [point] = theory.certify(load_decoder(checkpoint), 7, frames=5000)["points"]
    assert (point["paper_bler_status"], point["sharp_bler_status"]) == ("approximate",) * 2
