"""The rare-event method against closed forms and plain counts."""

from math import comb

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
    read_results,
    simulate,
)
from onn_polar.channels.snr import noise_variance
from onn_polar.decoders.adapters import OracleAided
from onn_polar.evaluation.rare import estimates as rare
from onn_polar.evaluation.rare import repeats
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
    rows = [estimate(REPETITION, by_sum, 10, seed=seed, max_frames=80_000) for seed in range(100)]
    assert 90 <= sum(row["bler_low"] <= bit_error(10) <= row["bler_high"] for row in rows) < 100


def faded_error(branches, esno_db):
    """Of maximal-ratio combining over independent Rayleigh branches, in closed form."""
    mean = 10 ** (esno_db / 10)
    p = (1 - np.sqrt(mean / (1 + mean))) / 2
    return p**branches * sum(comb(branches - 1 + j, j) * (1 - p) ** j for j in range(branches))


@pytest.mark.parametrize("level", [13, 50])
def test_fading_equals_the_closed_form_for_four_branches(level):
    row = estimate(REPETITION, by_sum, level, channel="rayleigh", max_frames=1_200_000)
    assert row["bler"] == pytest.approx(faded_error(4, level - 10 * np.log10(4)), rel=0.2, abs=0)


def test_intervals_cover_the_truth_in_deep_fades():
    options = {"channel": "rayleigh", "max_frames": 200_000}
    rows = [estimate(REPETITION, by_sum, 30, seed=seed, **options) for seed in range(8)]
    truth = faded_error(4, 30 - 10 * np.log10(4))
    assert sum(row["bler_low"] <= truth <= row["bler_high"] < 2 * truth for row in rows) >= 7


@pytest.mark.slow
def test_ml_under_fading_meets_its_union_bound(code):
    row = estimate(code, MLDecoder(code), 30, channel="rayleigh", max_frames=1_000_000)
    truth = 28 * faded_error(4, 30 - 10 * np.log10(2))  # the code has 28 words of weight 4
    assert truth / 1.5 < row["bler_low"] < truth < row["bler_high"] < truth * 1.5


def test_a_long_frame_renews_its_noise():
    """The code is 64 repetition codes of length 16, and SC is ML for it."""
    code = PolarCode(1024, range(960, 1024))
    row, truth = estimate(code, SCDecoder(code, min_sum=True), 10), 64 * bit_error(10)
    assert truth / 2.5 < row["bler_low"] < truth < row["bler_high"] < truth * 2.5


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

    with pytest.warns(UserWarning, match="plain count"):
        row = estimate(code, flaky, 10, max_frames=600_000)
    assert row["method"] == "count"
    assert row["bler_low"] < 1 / 9973 < row["bler_high"] < 2 / 9973


def test_a_count_that_contradicts_an_estimate_takes_its_place():
    found = {"bler": 1e-6, "bler_low": 0.9e-6, "bler_high": 1.1e-6}
    assert rare.reason_to_count(found, {"block_errors": 2, "frames": 10**6}) is None
    assert "contradict" in rare.reason_to_count(found, {"block_errors": 20, "frames": 10**6})


def failing_when_clean(code, level, share):
    """ML, but for the given share of frames that have the least noise."""
    ml, least = MLDecoder(code), chi2.ppf(share, code.n) * noise_variance(level, code.rate)

    def decoder(y, noise_var):
        messages = ml(y)
        noise = y - (1 - 2 * code.encode(messages))
        return messages ^ (noise.square().sum(dim=1, keepdim=True) < least).to(torch.int8)

    return decoder


def test_a_floor_on_clean_frames_too_low_to_count_gives_no_estimate(code):
    with pytest.warns(UserWarning, match="frames with less noise fail.* plain count"):
        row = estimate(code, failing_when_clean(code, 10, 1e-7), 10)
    assert row["method"] == "count"
    assert row["bler_low"] < 1e-7 < row["bler_high"]
    assert row["frames"] <= 200_000


def test_a_study_keeps_its_own_count_of_a_floor_that_an_estimate_would_miss(code):
    """The floor is too low for the estimate's check, and about five errors for the study."""
    limits = {"frames": 90_000, "min_errors": 100, "precision": 0.1}
    settings = {"ebno_db": [10], "frames": 1_000_000, "seed": 0, "rare": limits}
    with pytest.warns(UserWarning, match="less noise fail"):
        [row] = measure._curves(code, {"floor": failing_when_clean(code, 10, 5e-6)}, settings)
    assert (row["method"], row["frames"]) == ("count", 1_000_000)
    assert row["bler_low"] < 5e-6 < row["bler_high"]


def test_repeats_that_disagree_give_no_estimate_in_the_table_or_the_file(cli, monkeypatch):
    monkeypatch.setattr("onn_polar.evaluation.rare.annealing.MOVES", ())
    options = "--decoders=ml --n=16 --ebno_db=12 --method=rare --max_frames=2e5"
    said = cli(f"simulate {options} --output=a.csv --plot")
    [row] = read_results("a.csv")
    assert (row["method"], row["block_errors"], row["bler_low"]) == ("count", 0, 0)
    assert "disagree" in said.err
    assert "estimate" not in said.out


def test_populations_grow_until_they_agree(monkeypatch):
    sizes, run = [], rare.Annealer.run

    def scattered_when_small(annealer, repeats, size):
        sizes.append(size)
        found = run(annealer, repeats, size)
        found.weights[0] *= 1000 if size < 1000 else 1
        return found

    monkeypatch.setattr(rare.Annealer, "run", scattered_when_small)
    row = estimate(REPETITION, by_sum, 7, max_frames=2_000_000)
    assert sorted(set(sizes)) == [256, 1024]
    assert row["bler"] == pytest.approx(bit_error(7), rel=0.05)


@pytest.mark.parametrize("deviation", [0.2, 0.5, 0.9])
def test_skewed_repeats_that_agree_are_covered(deviation):
    samples = np.random.default_rng(0).lognormal(-(deviation**2) / 2, deviation, (2000, 20))
    given = [repeats.interval(sample / 100) for sample in samples if repeats.agree(sample)]
    assert 0.93 < np.mean([low < 0.01 < high for _, low, high in given]) < 0.99


def test_resuming_does_not_keep_an_estimate_that_was_in_doubt():
    row = estimate(REPETITION, by_sum, 8)
    doubtful = row | {"bler": 1e-30, "warning": "its repeats disagree"}
    assert estimate(REPETITION, by_sum, 8, resume=[doubtful]) == row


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
