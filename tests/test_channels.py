"""The channels and their likelihoods, against closed forms, scipy's densities and brute force."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp

from onn_polar import (
    Channel,
    InputError,
    MLDecoder,
    PolarCode,
    SCLDecoder,
    Trellis,
    read_frames,
    read_results,
    simulate,
)
from onn_polar.channels.registry import as_channel
from onn_polar.channels.standard import PRESETS
from onn_polar.decoders.likelihoods import exact_targets
from onn_polar.decoders.ml import ChannelMLDecoder
from onn_polar.detectors.bcjr import bit_llr, branch_posteriors, word_scores
from onn_polar.link.simulated import Link

MIXES = ["nonlinear+correlated+rayleigh", "dicode+bursty+student_t+correlated(correlation=-0.5)"]


class Quadrature(Channel):
    """The symbols on the imaginary axis, with a gain."""

    def __init__(self, gain=1.0):
        self.gain = gain

    def transmit(self, symbols, noise, noise_var, rng):
        return self.gain * 1j * (symbols + noise)


def draw(name, count, n=8, k=None, ebno_db=2.0):
    link = Link(PolarCode.construct(n, k or n), as_channel(name))
    return link, link.draw(count, ebno_db, np.random.default_rng(1))


def noiseless(channel, words):
    symbols = 1.0 - 2 * np.asarray(words)
    taps = getattr(channel, "taps", [1.0])
    runs = [np.convolve([1] * len(taps) + list(s), taps)[len(taps) :][: len(s)] for s in symbols]
    return np.polyval([*getattr(channel, "polynomial", [1.0])[::-1], 0], np.array(runs))


def noise_of(name, count=3000):
    link, frames = draw(name, count, 64, ebno_db=0.0)
    return (frames.y.numpy() - noiseless(link.channel, link.code.encode(frames.messages))) * 2**0.5


def log_likelihoods(channel, y, noise_var, words):
    """Of one frame, for each word, by summing over every run of the burst state."""
    y, gain = y.double().numpy().T if y.ndim == 2 else (y.double().numpy(), 1)
    errors, r = y - gain * noiseless(channel, words), getattr(channel, "correlation", 0)
    errors[:, 1:] = (errors[:, 1:] - r * errors[:, :-1]) / math.sqrt(1 - r**2)
    burst, freedom = (
        getattr(channel, "burst_variance", 1),
        getattr(channel, "degrees_of_freedom", 0),
    )
    density = stats.t(freedom, scale=(1 - 2 / freedom) ** 0.5) if freedom else stats.norm()
    runs = np.array(list(itertools.product([0, 1][: 1 + (burst != 1)], repeat=len(y))))
    moves = np.array([[0.99, 0.01], [0.1, 0.9]])
    chance = np.array([10 / 11, 1 / 11])[runs[:, 0]] * moves[runs[:, :-1], runs[:, 1:]].prod(axis=1)
    scale = np.sqrt(noise_var * np.where(runs, burst, 1))
    logs = (density.logpdf(errors[:, None] / scale) - np.log(scale)).sum(axis=2)
    return logsumexp(logs + np.log(chance), axis=1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dicode", np.array([-2, 2, -2, 0]) / 2**0.5),
        ("epr4", [-1, -1, 0, -1]),
        ("proakis_b", [0.815, -0.001, 0.001, -0.815]),
        ("nonlinear", [a + 0.2 * a**2 - 0.1 * a**3 for a in (0.8704, -0.174, 0.174, -0.8704)]),
    ],
)
def test_the_presets_without_noise(name, expected):
    symbols = torch.tensor([[-1.0, 1, -1, -1]])
    y = as_channel(name).transmit(symbols, torch.zeros(1, 4), torch.ones(1), None)
    np.testing.assert_allclose(y[0], expected, atol=1e-6)


def test_the_noises_have_their_distributions():
    w = noise_of("correlated")
    assert w.var(axis=0) == pytest.approx(np.ones(64), abs=0.12)
    assert [(w[:, d:] * w[:, :-d]).mean() for d in (1, 3)] == pytest.approx([0.8, 0.512], abs=0.02)
    assert stats.kstest(noise_of("student_t").ravel() * 3**0.5, stats.t(3).cdf).pvalue > 0.001
    power = noise_of("bursty", 20_000) ** 2
    assert power[:, [0, -1]].mean(axis=0) == pytest.approx([40 / 11] * 2, rel=0.1)
    # A two-state chain forgets by 1 - 0.01 - 0.1 at each step.
    covariance = (power[:, 5:] * power[:, :-5]).mean() - power.mean() ** 2
    assert covariance == pytest.approx(29**2 * 10 / 121 * 0.89**5, rel=0.08)


@pytest.mark.parametrize(("n", "ebno_db"), [(2, 5.0), (4, 3.0)])
def test_rayleigh_fading_matches_maximal_ratio_combining(n, ebno_db):
    code, snr = PolarCode(n, [n - 1]), 10 ** (ebno_db / 10) / n
    p = (1 - math.sqrt(snr / (1 + snr))) / 2
    exact = p**n * sum(math.comb(n - 1 + i, i) * (1 - p) ** i for i in range(n))
    decoders = {"ml": MLDecoder(code), "sc": SCLDecoder(code, 1)}
    rows = simulate(code, decoders, ebno_db, channel="rayleigh", target_errors=10_000)
    assert [row["bler"] for row in rows] == pytest.approx([exact] * 2, rel=0.03)


@pytest.mark.parametrize("ebno_db", [0.0, 20.0])
@pytest.mark.parametrize("name", [*PRESETS, *MIXES])
def test_bcjr_and_rescoring_equal_brute_force(name, ebno_db):
    link, frames = draw(name, 9, ebno_db=ebno_db)
    words = np.array(list(itertools.product([0, 1], repeat=8)), np.int8)
    trellis = link.channel.trellis(frames.y, frames.noise_var)
    prior = torch.randn(9, 8, generator=torch.Generator().manual_seed(0))
    scores, llr = word_scores(trellis, torch.from_numpy(words)[None]), bit_llr(trellis, prior)
    for row in (0, 8):
        logs = log_likelihoods(link.channel, frames.y[row], float(frames.noise_var[row]), words)
        found = scores[row].numpy()
        np.testing.assert_allclose(found - found.max(), logs - logs.max(), rtol=1e-4, atol=2e-3)
        logs = logs - words @ prior[row].numpy()
        exact = [logsumexp(logs[bit == 0]) - logsumexp(logs[bit == 1]) for bit in words.T]
        np.testing.assert_allclose(llr[row] + prior[row], exact, rtol=1e-4, atol=2e-3)
    assert torch.equal(bit_llr(trellis, prior[[8, 2]], torch.tensor([8, 2])), llr[[8, 2]])


def test_branch_posteriors_add_up_to_the_llrs():
    weights = torch.randn(11, 16, 8, generator=torch.Generator().manual_seed(0))
    logs = branch_posteriors(weights)
    llr = logs[..., ::2].logsumexp(dim=2) - logs[..., 1::2].logsumexp(dim=2)
    torch.testing.assert_close(llr, bit_llr(Trellis(weights[..., None])), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["awgn", "epr4", "bursty", MIXES[0]])
def test_ml_and_exact_labels_use_the_channels_likelihood(name):
    link, frames = draw(name, 6, k=4, ebno_db=-1.0)
    messages = np.array(list(itertools.product([0, 1], repeat=4)), np.int8)
    decoded, targets = (
        ChannelMLDecoder(link)(frames.y, frames.noise_var),
        exact_targets(link, frames),
    )
    for row, (y, sent, noise_var) in enumerate(zip(*frames, strict=True)):
        logs = log_likelihoods(link.channel, y, float(noise_var), link.code.encode(messages))
        assert decoded[row].tolist() == messages[logs.argmax()].tolist()
        for i in range(4):
            weights = np.exp(logs - logs.max()) * (messages[:, :i] == sent[:i].numpy()).all(axis=1)
            exact = weights @ (2 * messages[:, i] - 1) / weights.sum()
            assert float(targets[row, i]) == pytest.approx(exact, abs=1e-3)


def test_the_ml_bound_is_tight_for_ml_on_a_channel_with_memory(code):
    decoders = {"ml": MLDecoder(code), "aligned": SCLDecoder(code)}
    ml, aligned, bound = simulate(code, decoders, 4, channel="proakis_b", ml_bound=True)
    assert bound["block_errors"] == ml["block_errors"] < aligned["block_errors"] / 1.3
    unaligned = {"unaligned": lambda y, noise_var: decoders["aligned"](y, noise_var)}
    assert aligned["bler"] < simulate(code, unaligned, 4, channel="proakis_b")[0]["bler"] - 0.1


def test_every_way_to_name_a_channel():
    text = "proakis_b+correlated(correlation=0.5)"
    parameters = {"correlation": 0.5}
    name = {"name": "proakis_b+correlated"}
    for given in (text, name | parameters, name | {"parameters": parameters}, as_channel(text)):
        assert str(as_channel(given)) == text
    assert (
        str(as_channel({"taps": (1, 0.5), "fading": True})) == "awgn(taps=[1.0, 0.5], fading=True)"
    )
    assert type(as_channel("awgn(taps=[1], fading=false)")).__name__ == "AWGN"
    assert as_channel("test_channels.Quadrature(gain=3)").parameters == {"gain": 3}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("proakis", "unknown channel 'proakis'"),
        ("dicode+epr4", "set taps"),
        ("awgn(tap=[1])", "no parameter 'tap'"),
        ("awgn(taps=[0, 0])", "not all 0"),
        ("awgn(taps=[1", "cannot read"),
        ("awgn(taps=print(1))", "cannot read"),
        ("awgn(burst_enter=0.5)", "need a burst_variance"),
        ("correlated(correlation=1)", "correlation must be"),
        ("student_t(degrees_of_freedom=2)", "above 2"),
        ("test_channels.Quadrature(size=2)", "cannot make"),
        ("pathlib.Path", "must be your own subclass"),
    ],
)
def test_a_wrong_channel_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        as_channel(given)


@pytest.mark.parametrize("decoder", ["ml", "ml-bound", "bcjr-scl8", "true-search8"])
def test_what_needs_a_likelihood_is_refused_without_one(cli, decoder):
    options = ["--n", 16, "--ebno_db", 3, "--channel", "test_channels.Quadrature"]
    assert "likelihood" in cli("simulate", "--decoders", "sc", decoder, *options, status=2).err


def test_the_baselines_fall_in_order_and_the_file_names_the_channel(cli):
    names = ["scl8", "equaliser-scl8", "bcjr-scl8", "linear-search8", "true-search8"]
    options = ["--n", 64, "--ebno_db", 5, "--channel", "proakis_b", "--max_frames", 3000]
    cli("simulate", "--decoders", *names, *options, "--output", "r.csv", "--plot")
    rows = read_results("r.csv")
    aligned, equaliser, bcjr, linear, true = (row["block_errors"] for row in rows)
    assert aligned > equaliser > 1.3 * bcjr > 1.3 * 1.5 * max(linear, true)
    assert linear == pytest.approx(true, rel=0.2)
    assert rows.about["channel"] == "proakis_b"


@pytest.mark.parametrize("suffix", ["npy", "csv", "mat"])
def test_transmit_writes_every_value_of_a_bit(cli, suffix):
    cli("transmit", "--n", 8, "--ebno_db", 60, "--channel", "rayleigh", "--output", f"y.{suffix}")
    y = read_frames(f"y.{suffix}", 8, values=2)
    assert y.shape == (1000, 8, 2)
    np.testing.assert_allclose(abs(y[..., 0]), y[..., 1], atol=0.01)
