"""The rare-event method against closed forms and plain counts."""

import numpy as np
import pytest
import torch
from scipy.stats import chi2, norm

from onn_polar import (
    Channel,
    InputError,
    MLDecoder,
    PolarCode,
    SCDecoder,
    SCLDecoder,
    load_decoder,
    simulate,
)
from onn_polar.channels.snr import noise_variance
from onn_polar.decoders.adapters import OracleAided
from onn_polar.evaluation.rare import estimates as rare
from onn_polar.study import measure

pytestmark = pytest.mark.filterwarnings(
    "error::onn_polar.evaluation.rare.estimates.EstimateWarning"
)
UNCODED = PolarCode(4, info_set=range(4))
REPETITION = PolarCode(4, info_set=[3])


def estimate(code, decoder, level, **options):
    [row] = simulate(
        code, {"it": decoder}, level, method="rare", **{"max_frames": 200_000} | options
    )
    return row


def by_signs(y, noise_var):
    return UNCODED.encode((y < 0).to(torch.int8))


def by_sum(y, noise_var):
    return (y.reshape(len(y), 4, -1).prod(dim=2).sum(dim=1, keepdim=True) < 0).to(torch.int8)


def bit_error(level):
    return norm.sf(np.sqrt(2 * 10 ** (level / 10)))


@pytest.mark.parametrize(("level", "bler"), [(8, 7.09e-6), (10, 3.56e-9)])
def test_ml_meets_its_union_bound(code, level, bler):
    row = estimate(code, MLDecoder(code), level, max_frames=400_000)
    assert row["bler"] == pytest.approx(bler, rel=0.15)
    assert (row["method"], row["block_errors"], row["stopped_by"]) == ("rare", None, "precision")
    assert row["bler_high"] <= 1.1 * row["bler"]
    assert row["frames"] <= 400_000
    # A nearest codeword differs in 4 of 16 bits.
    assert row["codeword_ber"] == pytest.approx(bler / 4, rel=0.15)


@pytest.mark.parametrize(("systematic", "bits"), [(False, 9 / 4), (True, 1)])
def test_bit_errors_of_the_uncoded_link(systematic, bits):
    row = estimate(UNCODED, by_signs, 13, systematic=systematic)
    assert row["bler"] == pytest.approx(4 * bit_error(13), rel=0.1)
    assert row["ber"] == pytest.approx(bits * bit_error(13), rel=0.1)


def test_intervals_cover_the_truth():
    rows = [estimate(REPETITION, by_sum, 10, seed=seed, max_frames=60_000) for seed in range(100)]
    assert 90 <= sum(row["bler_low"] <= bit_error(10) <= row["bler_high"] for row in rows) < 100


def test_fading_equals_the_closed_form_for_four_branches():
    mean = 10**1.3 / 4
    p = (1 - np.sqrt(mean / (1 + mean))) / 2
    truth = p**4 * sum(c * (1 - p) ** j for j, c in enumerate((1, 4, 10, 20)))
    row = estimate(REPETITION, by_sum, 13, channel="rayleigh", max_frames=600_000)
    assert row["bler"] == pytest.approx(truth, rel=0.2)


def test_a_decoder_is_told_the_noise_of_the_level_asked_for():
    def biased(y, noise_var):
        return (y.sum(dim=1, keepdim=True) < 2 * noise_var).to(torch.int8)

    variance = noise_variance(11, 1 / 4)
    truth = norm.sf((4 + np.array([-2, 2]) * variance) / np.sqrt(4 * variance)).mean()
    assert estimate(REPETITION, biased, 11)["bler"] == pytest.approx(truth, rel=0.12)


def agree(code, decoder, level, **options):
    [counted] = simulate(code, {"it": decoder}, level, target_errors=400, seed=1, **options)
    row = estimate(code, decoder, level, target_errors=20, max_frames=60_000, **options)
    assert counted["bler"] < 0.02
    assert row["method"] == "rare"
    for rate in ("bler", "ber"):
        assert row[rate] == pytest.approx(counted[rate], rel=0.25)


@pytest.mark.parametrize("make", [SCDecoder, lambda code: SCLDecoder(code, 8, min_sum=True)])
def test_agrees_with_counting_on_a_long_code(make):
    code = PolarCode.construct(128, 64)
    agree(code, make(code), 3.4)


def test_agrees_with_counting_for_banks_and_channels(code, checkpoint, guided_checkpoint):
    guided = load_decoder(guided_checkpoint)
    agree(guided.code, guided, 4)
    agree(code, OracleAided(load_decoder(checkpoint)), 7)
    agree(code, MLDecoder(code), 6, channel="dicode+correlated(correlation=-0.3)")


def test_a_floor_that_grows_out_of_the_noise_is_found(code):
    ml = MLDecoder(code)

    def overflowing(y, noise_var):
        return ml(y) ^ (y[:, :1].abs() > 2.4).to(torch.int8)

    floor = norm.sf(1.4 / np.sqrt(noise_variance(12, 0.5)))
    assert floor > 1e5 * 2.37e-14
    assert estimate(code, overflowing, 12, max_frames=600_000)["bler"] == pytest.approx(
        floor, rel=0.25
    )


def test_a_floor_that_no_noise_causes_is_counted(code):
    ml = MLDecoder(code)

    def flaky(y, noise_var):
        return ml(y) ^ (y[:, :1].contiguous().view(torch.int32) % 9973 == 0).to(torch.int8)

    with pytest.warns(UserWarning, match="contradict the estimate .* plain count"):
        row = estimate(code, flaky, 10, max_frames=600_000)
    assert row["method"] == "count"
    assert row["bler_low"] < 1 / 9973 < row["bler_high"] < 2 / 9973


def failing_when_clean(code, level, share):
    """ML, but for the given share of frames that have the least noise."""
    ml, least = MLDecoder(code), chi2.ppf(share, code.n) * noise_variance(level, code.rate)

    def decoder(y, noise_var):
        messages = ml(y)
        noise = y - (1 - 2 * code.encode(messages))
        return messages ^ (noise.square().sum(dim=1, keepdim=True) < least).to(torch.int8)

    return decoder


def test_a_floor_on_clean_frames_too_low_to_count_is_warned_of(code):
    with pytest.warns(UserWarning, match="frames with less noise fail"):
        row = estimate(code, failing_when_clean(code, 10, 1e-7), 10)
    assert row["method"] == "rare"
    assert row["frames"] <= 200_000


def test_a_count_of_a_floor_on_clean_frames_outweighs_an_estimate_in_doubt(code):
    """ML's BLER is 1.0e-4 here, and the floor is too near that to contradict it."""
    with pytest.warns(UserWarning, match="outweigh an estimate in doubt .* plain count"):
        row = estimate(code, failing_when_clean(code, 7, 1.5e-4), 7, max_frames=400_000)
    assert row["method"] == "count"
    assert 1.3e-4 < row["bler_low"] < 2.5e-4 < row["bler_high"]


def test_a_study_keeps_its_own_count_of_a_floor_that_the_estimate_missed(code):
    """The floor is too low for the estimate's check, and about five errors for the study."""
    limits = {"frames": 90_000, "min_errors": 100, "precision": 0.1}
    settings = {"ebno_db": [10], "frames": 1_000_000, "seed": 0, "rare": limits}
    with pytest.warns(UserWarning, match="may be too low"):
        [row] = measure._curves(code, {"floor": failing_when_clean(code, 10, 5e-6)}, settings)
    assert (row["method"], row["frames"]) == ("count", 1_000_000)
    assert row["bler_low"] < 5e-6 < row["bler_high"]


def test_a_population_that_cannot_move_is_warned_of(code, monkeypatch):
    monkeypatch.setattr("onn_polar.evaluation.rare.annealing.MOVES", ())
    with pytest.warns(UserWarning, match="repeats disagree.*population collapsed"):
        estimate(code, MLDecoder(code), 12)


def test_doubts_are_raised_only_for_cause():
    even, lopsided = np.linspace(1, 2, 20), np.array([1.0] * 19 + [40.0])
    assert rare._doubts(even, 0.7) == []
    assert ["disagree" in doubt for doubt in rare._doubts(lopsided, 0.7)] == [True]
    assert ["collapsed" in doubt for doubt in rare._doubts(even, 0.05)] == [True]


def test_a_small_budget_gives_a_count_and_names_one_that_is_enough(code):
    with pytest.warns(UserWarning, match="max_frames of at least") as caught:
        row = estimate(code, MLDecoder(code), 10, max_frames=20_000)
    assert (row["method"], row["block_errors"]) == ("count", 0)
    enough = int(str(caught[0].message).split("least ")[1].split(",")[0])
    row = estimate(code, MLDecoder(code), 10, max_frames=enough)
    assert (row["method"], row["stopped_by"]) == ("rare", "frames")
    assert row["frames"] <= enough


class Jittery(Channel):
    def transmit(self, symbols, noise, noise_var, rng):
        return symbols + noise + torch.rand(symbols.shape)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"channel": "bursty"}, "Gaussian noise"),
        ({"channel": "rayleigh+student_t"}, "Gaussian noise"),
        ({"channel": Jittery()}, "Gaussian noise"),
        ({"ml_bound": True}, "ml-bound is a count"),
        ({"precision": 0}, "precision"),
        ({"method": "count", "precision": 0.1}, "precision is for"),
        ({"method": "splitting"}, "count, rare"),
    ],
)
def test_what_it_cannot_do_is_refused(code, options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(code, {"sc": SCDecoder(code)}, 8, **{"method": "rare"} | options)
