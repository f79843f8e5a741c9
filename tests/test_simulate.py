import csv
import json
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, norm

from onn_polar import InputError, MLDecoder, PolarCode, SCDecoder, SCLDecoder, simulate
from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.intervals import bit_error_interval, clopper_pearson
from onn_polar.files.results.rows import write_csv
from onn_polar.report.plot import error_figure


def read_rows(path):
    with Path(path).open() as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(("errors", "trials"), [(0, 50), (1, 50), (230, 5000), (50, 50)])
def test_clopper_pearson_equals_scipys_exact_interval(errors, trials):
    expected = tuple(binomtest(errors, trials).proportion_ci())
    assert clopper_pearson(errors, trials) == pytest.approx(expected)
    assert bit_error_interval(8 * errors, 64 * errors, trials, 8) == pytest.approx(expected)


@pytest.mark.parametrize("blocks", [3, 30, 300])
def test_ber_interval_covers_bursty_errors_without_being_idle(blocks):
    source, sizes = np.random.default_rng(0), np.array([1, 2, 16, 24])
    rate = blocks / 1e4 * sizes.mean() / 32
    bursts = [source.choice(sizes, source.binomial(10_000, blocks / 1e4)) for _ in range(1000)]
    low, high = np.transpose(
        [bit_error_interval(b.sum(), (b**2).sum(), 10_000, 32) for b in bursts]
    )
    assert np.mean((rate < low) | (rate > high)) < 0.06
    assert np.mean(high - low) < 8 * rate * np.sqrt(1.8 / blocks)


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


def test_gaps_interpolate_in_log_bler():
    curves = {"a": [0.1, 0.001], "b": [0.1, 0.01], "c": [0.5, 0.2]}
    rows = [
        {"decoder": n, "ebno_db": 2 * i, "bler": p}
        for n, c in curves.items()
        for i, p in enumerate(c)
    ]
    found = [(gap["ebno_db"], gap["gap_db"]) for gap in gaps_db(rows, 0.01)]
    assert found == [(pytest.approx(1), 0), (2, pytest.approx(1)), (None, None)]


def test_command_writes_rows_and_plots(cli, checkpoint):
    names = [
        "sc-minsum",
        "scl4",
        "ml",
        "ml-bound",
        checkpoint,
        f"{checkpoint}@oracle",
        f"{checkpoint}@list2",
    ]
    levels = ["--ebno_db", "-1:0:0.5", "15", "--max_frames", "3e3"]
    out = cli(
        "simulate", "--decoders", *names, *levels, "--output", "r.csv", "--plot", "a.svg", "a.pdf"
    ).out
    rows = read_rows("r.csv")
    assert [float(row["ebno_db"]) for row in rows[::7]] == [-1, -0.5, 0, 15]
    assert [row["decoder"] for row in rows[:7]] == [
        str(name) for name in names if name != "ml-bound"
    ] + ["ml-bound"]
    assert rows[3]["block_errors"] == rows[4]["block_errors"]
    assert int(rows[5]["block_errors"]) < int(rows[3]["block_errors"])
    assert (rows[0]["info_set"], rows[0]["seed"]) == ("7 9 10 11 12 13 14 15", "0")
    assert "--ebno_db -1:0:0.5" in rows[0]["command"]
    assert "0 in 3,000, below 1.2e-03" in out
    assert ET.parse("a.svg").getroot().tag.endswith("svg")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")


def test_an_interruption_keeps_the_finished_levels(cli, monkeypatch):
    def decode(self, y, noise_var):
        if noise_var < 0.9:
            raise KeyboardInterrupt
        return torch.zeros(len(y), 8, dtype=torch.int8)

    monkeypatch.setattr(MLDecoder, "__call__", decode)
    cli(
        "simulate",
        "--decoders",
        "ml",
        "--n",
        16,
        "--snr_db",
        "-1:3",
        "--output",
        "r.json",
        status=130,
    )
    result = json.loads(Path("r.json").read_text())
    assert [row["snr_db"] for row in result["rows"]] == [-1, 0]
    assert (result["format_version"], result["axis"], result["code"]["k"]) == (1, "snr", 8)


def test_names_stay_text_and_zeros_stay_off_log_axes(code, tmp_path):
    rows = simulate(code, {"=1+$\\x$": MLDecoder(code)}, [0, 15], max_frames=500)
    write_csv(tmp_path / "r.csv", rows)
    assert read_rows(tmp_path / "r.csv")[0]["decoder"] == "'=1+$\\x$"
    figure = error_figure(rows, "title")
    figure.savefig(tmp_path / "r.png")
    assert np.isnan(figure.axes[0].lines[0].get_ydata()[1])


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
