"""The learned detector's arithmetic, against autograd and its definition."""

import itertools

import pytest
import torch

from onn_polar.detectors import hidden_layer
from onn_polar.detectors.net import ChannelNet
from onn_polar.detectors.shape import Shape
from onn_polar.detectors.word_loss import word_loss
from onn_polar.detectors.word_scores import word_scores
from onn_polar.modulation.registry import as_modulation

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.mark.parametrize(("rows", "count", "width"), [(300, 16, 64), (5, 1, 3), (0, 2, 8)])
def test_the_kernels_equal_autograd(rows, count, width):
    source = torch.Generator().manual_seed(0)
    # Quarters add exactly, so that rounding flips no neuron.
    shapes = (rows, width), (count, width), (width,), (rows, count)
    *given, pull = (torch.randint(-7, 8, shape, generator=source) / 4 for shape in shapes)
    given = [part.requires_grad_() for part in given]
    found, plain = hidden_layer.outputs(*given), hidden_layer.plain_outputs(*given)
    torch.testing.assert_close(*((v, torch.autograd.grad(v, given, pull)) for v in (found, plain)))


@pytest.mark.parametrize("memory", [0, 1, 3])
def test_the_loss_and_its_gradient_equal_a_sum_over_all_words(memory):
    source = torch.Generator().manual_seed(memory)
    scores = (3 * torch.randn(2, 6, 2**memory, generator=source)).requires_grad_()
    words = list(itertools.product([0, 1], repeat=6))

    def score(word):
        history = [
            sum(word[t - d] << d - 1 for d in range(1, min(memory, t) + 1)) for t in range(6)
        ]
        return sum((word[t] - 0.5) * scores[:, t, history[t]] for t in range(6))

    logs = torch.stack([score(word) for word in words]).log_softmax(dim=0)
    exact = -logs[11, 0] - logs[50, 1]
    weights = torch.stack([-scores / 2, scores / 2], dim=3).flatten(2)
    loss, _ = word_loss(weights, torch.tensor([words[11], words[50]], dtype=torch.int8))
    results = [(v.float(), torch.autograd.grad(v, scores)) for v in (loss, exact)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)


def test_the_trellis_holds_the_net_as_it_is_written():
    torch.manual_seed(0)
    net = ChannelNet(Shape(values=2, window=3, memory=2), width=10).requires_grad_(False)
    for part in (net.linear, net.weight, net.signs):
        part.normal_()
    y, bits = torch.randn(5, 16, 2), torch.randint(2, (5, 16), dtype=torch.int8)
    z = net.inputs(y, bits)
    f = z @ net.linear + (z @ net.weight.T).relu() @ net.signs / 10**0.5
    expected = (f.view(5, 16) * (bits - 0.5)).sum(dim=1).double()
    found = word_scores(net.trellis(y), bits[:, None])[:, 0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    row = z.view(5, 16, -1)[0, 1]
    assert row[-2:].tolist() == [1 - 2 * bits[0, 0], 1]
    assert row[:28].view(7, 4)[:, 0].tolist() == pytest.approx(
        [0, 0, *y[0, :5, 0].numpy() / [1.5, 1, 1.5, 2, 2.5]]
    )


def random_net(shape, width):
    torch.manual_seed(0)
    net = ChannelNet(shape, width).requires_grad_(False)
    for part in (
        *net.parameters(),
        net.source,
        *(net.front_end.buffers() if net.front_end else ()),
    ):
        part.normal_(std=0.3)
    return net


@pytest.mark.parametrize(
    ("shape", "width", "n"),
    [
        (Shape(), 128, 128),
        (Shape(values=3, window=0, memory=0), 7, 2),
        (Shape(memory=1), 0, 37),
        (Shape(window=5, memory=3, reach=6, stream=True), 12, 50),
        (Shape(window=3, memory=2, modulation=as_modulation("pam4")), 10, 71),
        (Shape(values=2, window=2, memory=1, modulation=as_modulation("16qam")), 9, 132),
    ],
)
def test_the_kernel_of_the_trellis_equals_the_layers_that_are_trained(shape, width, n):
    net = random_net(shape, width)
    y = torch.randn(5, (shape.modulation.length(n) + 2 * shape.margin) * shape.values)
    found = net.trellis(y, None, n).weights[..., 0]
    torch.testing.assert_close(found, net(y, n, net.source), atol=1e-4, rtol=1e-4)
    assert torch.equal(net.trellis(y[3:4], None, n).weights[..., 0], found[3:4]) or net.front_end


def test_the_rough_trellis_lacks_the_small_neurons_only():
    net, y = random_net(Shape(), 64), torch.randn(5, 40)
    net.signs[:16], net.signs[16:] = 3.0, 0.02
    error = net.rough_trellis(y, None, 40).weights - net.trellis(y).weights
    small = (net.inputs(y, torch.zeros(5, 40, dtype=torch.int8)) @ net.weight[16:].T).abs()
    # Branch 0 weighs -f / 2, and has lost half of each small neuron's size.
    expected = small.sum(dim=1).view(5, 40) * 0.02 / 8 / 4
    torch.testing.assert_close(error[:, :, 0, 0], expected, atol=1e-4, rtol=0)
