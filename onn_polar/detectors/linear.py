"""Linear detectors, fitted to frames, which are the baselines and the net's starting point."""

import numpy as np
import torch
from torch import Tensor, nn

from onn_polar.channels.trellis import Trellis, branches_of
from onn_polar.detectors.base import Detector
from onn_polar.detectors.net import DEFAULT_MEMORY, DEFAULT_WINDOW, ChannelNet, word_loss
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream, random_source

FITTED_BITS = 2**18  # more would change nothing in a model of some dozens of weights
_ITERATIONS = 30
_RIDGE = 0.02  # keeps the weights finite on a channel without errors
_BITS_PER_PIECE = 2**14


@torch.inference_mode(False)
@torch.enable_grad()
def fit_linear(model: ChannelNet, y: Tensor, bits: Tensor, one_sample: bool = False) -> None:
    """Fit the scaling, the source and the linear part of `model` to frames y and the bits sent.

    With `one_sample` it may use the values at one delay only, where they follow the bits best.
    """
    y, bits = y.clone(), bits.clone()  # they may have been made in inference mode
    model.linear.requires_grad_()
    with torch.no_grad():
        model.scaling.fit(y)
        counts = branches_of(bits, model.memory).flatten().bincount(minlength=len(model.source))
        pairs = counts.view(-1, 2) + 1.0
        model.source.copy_((pairs / pairs.sum(dim=1, keepdim=True)).log().flatten())
        size = _BITS_PER_PIECE // bits.shape[1]
        pieces = list(zip(y.split(size), bits.split(size), strict=True))
        moments = torch.zeros(len(model.linear), len(model.linear), dtype=torch.float64)
        pull = moments[0].clone()
        for frames, sent in pieces:
            z = model.inputs(frames, sent).double()
            moments, pull = moments + z.T @ z, pull + z.T @ (sent.flatten().double() - 0.5)
    used = torch.ones(len(model.linear), dtype=torch.bool)
    if one_sample:
        fits = (pull.square() / moments.diagonal().clamp(min=1e-30))[: model.samples]
        best = fits.view(-1, model.values).sum(dim=1).argmax()
        used = torch.arange(len(used)) // model.values == best
        used[model.samples :] = False
        used[model.samples] = True
    # In whitened coordinates the loss is nearly round, and L-BFGS needs few steps.
    sizes, axes = torch.linalg.eigh(moments[used][:, used] / bits.numel())
    basis = torch.zeros(len(used), len(sizes))
    basis[used] = (axes * (sizes.clamp(min=0) + 1e-6).rsqrt()).float()
    point = torch.zeros(len(sizes), requires_grad=True)
    inputs = [(model.shared_inputs(frames), sent) for frames, sent in pieces]

    def objective() -> Tensor:
        model.linear.data.copy_(basis @ point.detach())
        losses = [word_loss(model.scores(z), sent)[0] for z, sent in inputs]
        loss = (torch.stack(losses).sum() + _RIDGE * point.square().sum()) / bits.numel()
        by_weight, direct = torch.autograd.grad(loss, [model.linear, point])
        point.grad = basis.T @ by_weight + direct
        return loss.detach()

    torch.optim.LBFGS(
        [point], max_iter=_ITERATIONS, tolerance_change=1e-7, line_search_fn="strong_wolfe"
    ).step(objective)
    model.linear.requires_grad_(False).copy_(basis @ point.detach())


@torch.no_grad()
def start_from(net: ChannelNet, linear: ChannelNet) -> None:
    """Make a fresh net equal to a fitted linear model of the same window and memory."""
    net.scaling.load_state_dict(linear.scaling.state_dict())
    net.source.copy_(linear.source)
    by_delay = net.linear[: net.samples].view(-1, net.per_sample)
    by_delay[:, : net.values] = linear.linear[: linear.samples].view(-1, net.values)
    net.linear[net.samples :] = linear.linear[linear.samples :]


class LinearModels(nn.Module):
    """`aligned` uses one sample, `equaliser` a window of them, and `linear` recent bits too."""

    def __init__(
        self, values: int, window: int = DEFAULT_WINDOW, memory: int = DEFAULT_MEMORY
    ) -> None:
        super().__init__()
        self.aligned = ChannelNet(values, window, 0, 0)
        self.equaliser = ChannelNet(values, window, 0, 0)
        self.linear = ChannelNet(values, window, memory, 0)
        self.requires_grad_(False)

    @property
    def fitted(self) -> bool:
        return bool(self.linear.scaling.fitted)

    def fit(self, y: Tensor, bits: Tensor) -> None:
        for name, model in self.named_children():
            assert isinstance(model, ChannelNet)
            device = model.linear.device
            fit_linear(model.cpu(), y, bits, one_sample=name == "aligned")
            model.to(device)


class FittedAtEachLevel(Detector):
    """A linear model that is fitted to a link's own frames, anew for each noise level."""

    needs_noise_var = True

    def __init__(self, link: Link, name: str, seed: int) -> None:
        self.link, self.name, self.seed, self.values = link, name, seed, link.values
        self._latest: tuple[float, ChannelNet] | None = None

    def _fitted(self, noise_var: float) -> ChannelNet:
        code, rng = self.link.code, random_source(self.seed, Stream.BASELINE)
        ebno_db = float(-10 * np.log10(2 * code.rate * noise_var))
        frames = self.link.draw(FITTED_BITS // code.n, ebno_db, rng)
        model: ChannelNet = getattr(LinearModels(self.values), self.name)
        fit_linear(model, frames.y, code.encode(frames.messages), self.name == "aligned")
        return model

    def trellis(self, y: Tensor, noise_var: Tensor | None) -> Trellis:
        assert noise_var is not None
        level = float(noise_var[0])
        if not self._latest or self._latest[0] != level:
            self._latest = level, self._fitted(level)
        return self._latest[1].trellis(y)
