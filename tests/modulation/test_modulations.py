"""PAM and QAM against their definitions, closed forms and Sionna."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import erfc
from support.commands import bits_of

from onn_polar import InputError, MLDecoder, PolarCode, SCDecoder, read_results, simulate
from onn_polar.channels.registry import as_channel
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.known import KnownChannel
from onn_polar.detectors.word_scores import word_scores
from onn_polar.link.simulated import Link
from onn_polar.modulation.base import labels, parts
from onn_polar.modulation.registry import MODULATIONS


def test_the_labels():
    pam4, pam8 = (MODULATIONS[name].points for name in ("pam4", "pam8"))
    assert (pam4 * 5**0.5)[[0b00, 0b01, 0b11, 0b10]].tolist() == pytest.approx([3, 1, -1, -3])
    gray = [number ^ number >> 1 for number in range(8)]
    assert (pam8 * 21**0.5)[gray].tolist() == pytest.approx(range(7, -8, -2), abs=1e-6)
    s = 1.0 - 2 * labels(6).T  # TS 38.211, clause 5.1.5
    expected = s[0] * (4 - s[2] * (2 - s[4])) + 1j * s[1] * (4 - s[3] * (2 - s[5]))
    torch.testing.assert_close(MODULATIONS["64qam"].points, expected / 42**0.5)


def gray_ber(levels, distance):
    """Cho and Yoon (2002), for PAM whose half spacing is `distance` times the root of N0."""
    total, depth = 0.0, levels.bit_length() - 1
    for k in range(1, depth + 1):
        for i in range(int((1 - 2**-k) * levels)):
            part = i * 2 ** (k - 1) / levels
            weight = (-1) ** int(part) * (2 ** (k - 1) - int(part + 0.5))
            total += weight * erfc((2 * i + 1) * distance) / levels
    return total / depth


@pytest.mark.parametrize(
    ("name", "esno_db"),
    [("bpsk", 3), ("pam4", 9), ("pam8", 15), ("qpsk", 6), ("16qam", 12), ("64qam", 18)],
)
def test_uncoded_error_rates_equal_the_closed_form(name, esno_db):
    code, modulation = PolarCode(1024, range(1024)).sent_as(name), MODULATIONS[name]
    # At rate 1, SC takes each bit's own decision.
    options = {"axis": "esno", "max_frames": 1000, "target_errors": 1000}
    [row] = simulate(code, {"sc": SCDecoder(code, min_sum=True)}, esno_db, **options)
    levels = 1 << modulation.bits // modulation.axes
    expected = gray_ber(
        levels, (3 * 10 ** (esno_db / 10) / modulation.axes / (levels**2 - 1)) ** 0.5
    )
    assert row["codeword_ber"] == pytest.approx(expected, rel=4 / row["codeword_bit_errors"] ** 0.5)
    assert row["esno_db"] - row["ebno_db"] == pytest.approx(10 * np.log10(1024 / code.symbols))


@pytest.mark.parametrize("name", ["pam4", "pam8", "qpsk", "16qam", "64qam"])
def test_llrs_equal_sionnas(name):
    from sionna.phy.mapping import Constellation, Demapper

    modulation, source = MODULATIONS[name], torch.Generator().manual_seed(0)
    kind, points = ("qam", None) if modulation.is_complex else ("custom", modulation.points + 0j)
    constellation = Constellation(kind, modulation.bits, points, precision="double", device="cpu")
    y = torch.randn(3, 50, dtype=modulation.points.dtype, generator=source)
    noise_var = torch.tensor([0.01, 0.1, 2.0])
    n0 = (noise_var * 2 / modulation.axes).double()[:, None]
    demapper = Demapper("app", constellation=constellation, precision="double", device="cpu")
    expected = -demapper(y.to(torch.complex128), n0)
    found = modulation.llr(parts(y).flatten(1), noise_var)
    torch.testing.assert_close(found, expected.float(), atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize("name", MODULATIONS)
def test_a_detector_for_awgn_gives_the_same_llrs(name):
    link = Link(PolarCode.construct(16, 8).sent_as(name))
    y, _, noise_var = link.draw(20, 6.0, np.random.default_rng(0))
    expected = link.code.modulation.llr(y.flatten(1), noise_var)[:, :16]
    found = bit_llr(KnownChannel(link).trellis(y, noise_var, 16))
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "channel"),
    [("pam4", "nonlinear"), ("pam8", "dicode"), ("16qam", "dicode(polynomial=[1, 0, -0.1])")],
)
def test_a_channels_trellis_holds_the_distance_to_each_word(name, channel):
    link = Link(PolarCode(8, range(8)).sent_as(name), as_channel(channel))
    modulation, rng = link.code.modulation, np.random.default_rng(0)
    y, _, noise_var = link.draw(2, 8.0, rng)
    words = labels(link.code.symbols * modulation.bits)
    symbols = modulation.symbols(words)
    clean = link.receive(symbols, 0 * symbols, torch.ones(len(words)), rng).flatten(1)
    distances = (y.flatten(1)[:, None] - clean).square().sum(dim=2).double()
    each = -distances * modulation.axes / 2 / noise_var[:, None]
    expected = each.view(2, 256, -1).logsumexp(dim=2)  # over the bits that fill the last symbol
    found = word_scores(KnownChannel(link).trellis(y, noise_var, 8), labels(8)[None])
    torch.testing.assert_close(found.log_softmax(1), expected.log_softmax(1), atol=1e-3, rtol=1e-4)


def test_ml_finds_the_nearest_word():
    code = PolarCode.construct(16, 6).sent_as("16qam")
    y, _, _ = Link(code).draw(300, 0.0, np.random.default_rng(0))
    y, messages = torch.view_as_complex(y), labels(6)
    distances = (y[:, None] - code.modulation.symbols(code.encode(messages))).abs().square().sum(2)
    assert torch.equal(MLDecoder(code)(y), messages[distances.argmin(dim=1)])


@pytest.mark.parametrize(("name", "suffix"), [("pam8", "npy"), ("16qam", "csv"), ("64qam", "mat")])
def test_transmit_and_predict_at_any_gain(cli, name, suffix):
    code = f"--n 64 --k 24 --construction 5g --modulation {name}"
    cli(f"transmit {code} --ebno_db 17 --frames 200 --output y.{suffix} --messages m.npy")
    for decoder in ("scl4-minsum", "scl4 --ebno_db 17"):
        found = cli(f"predict {code} --decoder {decoder} --input y.{suffix}")
        assert np.array_equal(bits_of(found), np.load("m.npy"))
        assert "gain" not in found.err
    if suffix == "npy":
        np.save("y.npy", 0.3 * np.load("y.npy"))
        found = cli(f"predict {code} --decoder scl4-minsum --input y.npy")
        assert np.array_equal(bits_of(found), np.load("m.npy"))


def test_a_result_names_its_modulation(cli):
    cli("simulate --n 16 --modulation 16QAM --decoders sc ml --esno_db 8 --output r.csv --plot")
    sc, ml = rows = read_results("r.csv")
    assert rows.about["code"]["modulation"] == "16qam"
    assert ml["bler"] < sc["bler"]
    assert ml["ebno_db"] == pytest.approx(8 - 10 * np.log10(2))


@pytest.mark.parametrize(
    "command",
    [
        "fit --config configs/smoke.yaml --data.modulation pam4",
        "fit --config configs/smoke.yaml --model.modulation qpsk",
        "simulate --n 16 --modulation pam4 --decoders sc --ebno_db 9 --method rare",
        "simulate --n 16 --modulation pam4 --decoders sc union-bound --ebno_db 9",
    ],
)
def test_what_holds_for_bpsk_alone_is_refused(cli, command):
    assert "for BPSK" in cli(command, status=2).err


def test_codes_on_two_modulations_differ():
    codes = [PolarCode.construct(16, 8).sent_as(name) for name in MODULATIONS]
    assert all(a != b for a, b in itertools.combinations(codes, 2))
    assert [eval(repr(code)) for code in codes] == codes
    with pytest.raises(InputError, match="16qam"):
        codes[0].sent_as("32qam")
