"""Fitting the weights of a linear detector by the likelihood of the bits sent, which is convex."""

import torch
from torch import Tensor

from onn_polar.detectors.net import ChannelNet
from onn_polar.detectors.word_loss import word_loss

_ITERATIONS = 30
_RIDGE = 0.02  # keeps the weights finite on a channel without errors
_BITS_PER_PIECE = 2**14


def _pieces(y: Tensor, bits: Tensor) -> list[tuple[Tensor, Tensor]]:
    size = max(1, _BITS_PER_PIECE // bits.shape[1])
    return list(zip(y.split(size), bits.split(size), strict=True))


@torch.inference_mode(False)
@torch.enable_grad()
def fit_along(model: ChannelNet, y: Tensor, bits: Tensor, basis: Tensor) -> None:
    """Move its linear weights by the best mix of these columns."""
    y, bits, basis = y.clone(), bits.clone(), basis.clone()  # they may be of inference mode
    n, start = bits.shape[1], model.linear.detach().clone()
    length = model.modulation.length(n)
    inputs = [(model.shared_inputs(frames, length), sent) for frames, sent in _pieces(y, bits)]
    point = torch.zeros(basis.shape[1], requires_grad=True)
    model.linear.requires_grad_()

    def objective() -> Tensor:
        model.linear.data.copy_(start + basis @ point.detach())
        weights = ((model.bit_weights(model.symbol_weights(z), n), sent) for z, sent in inputs)
        losses = [word_loss(*each)[0] for each in weights]
        loss = (torch.stack(losses).sum() + _RIDGE * point.square().sum()) / bits.numel()
        by_weight, direct = torch.autograd.grad(loss, [model.linear, point])
        point.grad = basis.T @ by_weight.to(basis) + direct
        return loss.detach()

    torch.optim.LBFGS(
        [point], max_iter=_ITERATIONS, tolerance_change=1e-7, line_search_fn="strong_wolfe"
    ).step(objective)
    model.linear.requires_grad_(False).copy_(start + basis @ point.detach())


@torch.no_grad()
def fit_by_likelihood(model: ChannelNet, y: Tensor, bits: Tensor, one_sample: bool) -> None:
    """For BPSK. With `one_sample` it uses one delay only, where the values follow the bits best."""
    model.count_source(bits)
    moments = torch.zeros(len(model.linear), len(model.linear), dtype=torch.float64)
    pull = moments[0].clone()
    for frames, sent in _pieces(y, bits):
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
    model.linear.zero_()
    fit_along(model, y, bits, basis)
