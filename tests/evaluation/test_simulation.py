"""Counting errors, against closed forms, and the same on any number of threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.stats import norm
from support.codes import CRC, EVERY_KIND
from support.frames import frames

from onn_polar import InputError, MLDecoder, PolarCode, SCDecoder, SCLDecoder, simulate
from onn_polar.decoders.base import Trial
from onn_polar.evaluation.tally import Tally


def test_a_repetition_code_has_the_error_rate_of_uncoded_bpsk():
    code = PolarCode(8, [7])
    for row in simulate(code, {"sc": SCDecoder(code)}, [-3, 4], target_errors=5000):
        assert (
            row["bler_low"] < norm.sf(np.sqrt(2 * 10 ** (row["ebno_db"] / 10))) < row["bler_high"]
        )
        assert row["esno_db"] == pytest.approx(row["ebno_db"] - 9.031, abs=1e-3)


def test_codeword_and_systematic_bit_errors():
    code = PolarCode(4, [1, 3])
    flip_last = lambda y, _: MLDecoder(code)(y) ^ torch.tensor([0, 1])  # noqa: E731
    plain, systematic = (
        simulate(code, {"x": flip_last}, 40, systematic=s)[0] for s in (False, True)
    )
    assert (plain["bler"], plain["ber"], plain["codeword_ber"]) == (1, 0.5, 1)
    assert systematic["ber"] == 1


def test_every_decoder_gets_the_same_frames_even_after_one_overwrites_them(code):
    def careless(y, noise_var):
        bits = SCDecoder(code)(y.numpy(), noise_var).astype(bool)
        y.zero_()
        return bits

    mine, sc = simulate(code, {"mine": careless, "sc": SCDecoder(code)}, 2)
    assert mine | {"decoder": "sc"} == sc


def test_counts_depend_on_the_seed_alone(code):
    def run(threads, levels, seed=5):
        torch.set_num_threads(threads)
        return simulate(
            code, {"scl": SCLDecoder(code, 2), "ml": MLDecoder(code)}, levels, seed=seed
        )[-2:]

    before = torch.get_num_threads()
    assert run(1, [3]) == run(2, [0, 3]) != run(2, [3], seed=6)
    torch.set_num_threads(before)


def test_the_best_decoder_decides_when_to_stop(code):
    decoders = {"zeros": lambda y, _: np.zeros((len(y), 8)), "ml": MLDecoder(code)}
    _, stopped, _, capped = simulate(code, decoders, [4, 15], target_errors=100, max_frames=20_001)
    assert stopped["block_errors"] >= 100
    assert stopped["frames"] < 20_001
    assert (capped["frames"], capped["block_errors"]) == (20_001, 0)


def test_a_count_may_be_written_as_a_float(code):
    decoders = {"ml": MLDecoder(code)}
    as_floats = simulate(code, decoders, 2, max_frames=1e3, target_errors=1e6, seed=3.0)
    assert as_floats == simulate(code, decoders, 2, max_frames=1000, target_errors=10**6, seed=3)
    with pytest.raises(ValueError, match="max_frames must be a whole number"):
        simulate(code, decoders, 2, max_frames=10.5)


def test_the_ml_bound_is_below_ml_and_reaches_it_with_ml(code):
    options = {"ml_bound": True, "max_frames": 20_000, "target_errors": 10**6}
    sc, loose = simulate(code, {"sc": SCDecoder(code)}, 1, **options)
    ml, tight = simulate(code, {"ml": MLDecoder(code)}, 1, **options)
    assert (
        0 < loose["block_errors"] < tight["block_errors"] == ml["block_errors"] < sc["block_errors"]
    )
    assert loose["ber"] is None


@pytest.mark.parametrize(
    ("decoder", "cause"),
    [
        (lambda y, _: np.zeros((1, 8)), "must have shape"),
        (lambda y, _: y[:, :8], "zeros and ones"),
        (SCDecoder(PolarCode.construct(16, 8, bit_reversed=True)), "is for"),
    ],
)
def test_a_decoder_that_would_give_wrong_counts_is_refused(code, decoder, cause):
    with pytest.raises(InputError, match=cause):
        simulate(code, {"mine": decoder}, 2)


@pytest.mark.parametrize("options", [{"max_frames": 40_001}, {"target_errors": 3000}])
def test_rows_do_not_depend_on_the_threads(options, monkeypatch):
    def rows(threads):
        monkeypatch.setattr("onn_polar.evaluation.counting.thread_count", lambda: threads)
        decoders = {"sc": SCDecoder(code, min_sum=True)}
        return simulate(code, decoders, 2, **{"target_errors": 10**6} | options)

    code, before = PolarCode.construct(1024, 512), torch.get_num_threads()
    [alone] = rows(1)
    assert alone["frames"] > 20_000  # past the blocks that threads share
    assert rows(3) == [alone]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def test_the_ml_bound_is_tight_for_ml_on_a_channel_with_memory(code):
    decoders = {"ml": MLDecoder(code), "aligned": SCLDecoder(code)}
    ml, aligned, bound = simulate(code, decoders, 4, channel="proakis_b", ml_bound=True)
    assert bound["block_errors"] == ml["block_errors"] < aligned["block_errors"] / 1.3
    unaligned = {"unaligned": lambda y, noise_var: decoders["aligned"](y, noise_var)}
    assert aligned["bler"] < simulate(code, unaligned, 4, channel="proakis_b")[0]["bler"] - 0.1


def test_simulate_counts_the_wrong_words_that_pass():
    decoder, seen = SCLDecoder(CRC, 2), []

    def watched(y, noise_var):
        seen.append(decoder.decode_with_crc(y, noise_var))
        return seen[-1][0]

    named = {"scl": decoder, "ml": MLDecoder(CRC), "own": watched}
    scl, ml, own = simulate(CRC, named, 0.0, max_frames=2000, target_errors=10**6)
    failed = sum(int((~passed).sum()) for _, passed in seen)
    assert scl["block_errors"] - failed <= scl["undetected_errors"] < scl["block_errors"] - 100
    assert scl["undetected_bler"] == scl["undetected_errors"] / 2000
    assert ml["undetected_errors"] == ml["block_errors"]
    assert own["undetected_errors"] is None


def test_counts_do_not_depend_on_the_threads(threads):
    code, rows = EVERY_KIND[4], []
    for count in (1, 2):
        threads(count)
        decoders = {str(size): SCLDecoder(code, size, min_sum=True) for size in (1, 4)}
        rows.append(simulate(code, decoders, 3.0, target_errors=1000))
    assert rows[0] == rows[1]


def test_tallies_of_parts_add_up_to_the_whole(code):
    y, messages, noise_var = frames(code, 900, 0.0)
    decoders = {"sc": SCDecoder(code), "ml": MLDecoder(code)}
    whole, first, second = (Tally(code, systematic=True) for _ in range(3))
    for tally, rows in [(whole, slice(None)), (first, slice(1)), (second, slice(1, None))]:
        for name, decoder in decoders.items():
            tally.decode(name, decoder, Trial(y[rows], messages[rows], noise_var[rows]))
    merged = first + second
    for name in decoders:
        assert merged.rates(name) == whole.rates(name)
        assert merged.errors_per_bit(name) == whole.errors_per_bit(name)
    assert merged.rates("ml")["block_errors"] == (MLDecoder(code)(y) != messages).any(dim=1).sum()
    with pytest.raises(InputError, match="do not add up"):
        whole + Tally(code)
