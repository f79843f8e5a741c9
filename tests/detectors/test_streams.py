"""The front end, and frames that are detected as parts of a stream."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from support.links import random_symbols

from onn_polar.channels.trellis import Trellis, branch_symbols, by_bit
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.edges import without_neighbours
from onn_polar.detectors.linear import LinearModels, chosen_shape
from onn_polar.detectors.shape import MAX_REACH, Shape
from onn_polar.evaluation.information import measured
from onn_polar.link.margins import frames_in_turn, with_margins
from onn_polar.modulation.base import parts
from onn_polar.modulation.registry import MODULATIONS


@pytest.mark.parametrize(
    ("name", "memory", "length"), [("bpsk", 3, 6), ("pam4", 2, 1), ("pam8", 1, 4)]
)
def test_summing_the_neighbours_out_changes_no_llr(name, memory, length):
    modulation, source = MODULATIONS[name], torch.Generator().manual_seed(0)
    size, points = modulation.bits, 1 << modulation.bits
    weights = torch.randn(3, length + 10, points ** (memory + 1), generator=source)
    weights[:, :memory] = 0  # so that the whole trellis does not depend on how it starts

    def llr(own):
        return bit_llr(Trellis(by_bit(own, modulation, own.shape[1] * size)[..., None]))

    found = llr(without_neighbours(weights, points, memory, 5))
    torch.testing.assert_close(found, llr(weights)[:, 5 * size : -5 * size], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("length", "margin", "piece"), [(4, 9, 3), (8, 2, 100), (5, 0, 7), (4, 30, 1)]
)
def test_frames_get_the_same_margins_however_the_stream_is_cut(length, margin, piece):
    run = torch.arange(1.0, 1 + 40 * length)[:, None]
    found = torch.cat([*frames_in_turn(run.split(piece), length, margin)])
    places = length * torch.arange(40)[:, None] + torch.arange(-margin, length + margin)
    inside = (places >= 0) & (places < len(run))
    assert torch.equal(found[..., 0][inside], places[inside] + 1.0)


def fitted(name, channel, noise, count=2**14):
    """The shape that is chosen for a stream, and each baseline's GMI on other symbols."""
    modulation = MODULATIONS[name]

    def stream(seed, margin):
        bits, symbols = random_symbols(name, count, seed)
        y = parts(torch.from_numpy(channel(symbols))).float()
        y += noise * torch.randn(y.shape, generator=torch.Generator().manual_seed(seed))
        frames = with_margins(y.view(-1, 32, modulation.axes), margin)
        return frames, torch.from_numpy(bits).view(len(frames), -1)

    shape = Shape.of({"values": modulation.axes}, modulation)
    shape = chosen_shape(shape, *stream(0, MAX_REACH), has_margins=True, is_coded=False)
    (models := LinearModels(shape)).fit(*stream(0, shape.margin))
    rates = {
        n: measured(m, *stream(1, shape.margin), None, 1)[:, 0].mean()
        for n, m in models.fitted.items()
    }
    return shape, {name: modulation.bits * float(rate) for name, rate in rates.items()}


@pytest.mark.parametrize("name", ["bpsk", "pam4"])
def test_an_echo_that_is_longer_than_a_frame_is_reached(name):
    shape, rates = fitted(
        name, lambda s: s + 0.35 * np.roll(s, 40), 0.25 if name == "bpsk" else 0.08
    )
    assert shape.stream
    assert shape.reach >= 48
    assert rates["linear"] > 0.99 * MODULATIONS[name].bits


def test_each_baseline_gains_where_it_should():
    def channel(symbols):
        level = lfilter([1, 0.7j], 1, symbols)
        return level * (1 - 0.06 * np.abs(level) ** 2)

    shape, rates = fitted("16qam", channel, 0.1)
    assert shape.reach <= 16
    assert np.diff([rates[n] for n in ("aligned", "equaliser", "linear", "volterra")]).min() > 0.01


def test_on_a_short_echo_the_closed_form_is_the_true_likelihood():
    modulation, (bits, symbols) = MODULATIONS["pam4"], random_symbols("pam4", 2**14, 1)
    noise = torch.randn(len(symbols), generator=torch.Generator().manual_seed(1)).numpy()
    y = lfilter([1, 0.6], 1, symbols) + 0.3 * noise
    means = branch_symbols(modulation, 1) @ torch.tensor([1, 0.6])
    weights = -(torch.from_numpy(y).float()[None, :, None] - means).square() / (2 * 0.3**2)
    llr = bit_llr(Trellis(by_bit(weights, modulation, len(bits))[..., None]))[0].numpy()
    true = 2 - 2 * np.logaddexp(0, -llr * (1 - 2 * bits)).mean() / np.log(2)
    assert fitted("pam4", lambda s: lfilter([1, 0.6], 1, s), 0.3)[1]["linear"] == pytest.approx(
        true, abs=0.01
    )


def test_frames_that_were_sent_apart_are_no_stream():
    shape, _ = fitted("pam4", lambda s: lfilter([0.5, 1, 0.5], 1, s.reshape(-1, 32)).ravel(), 0.05)
    assert not shape.stream
