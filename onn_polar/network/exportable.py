"""Sequential decoding in ordinary torch operations, with no kernels and no control flow."""

import copy

import torch
from torch import Tensor, nn

from onn_polar.errors import InputError
from onn_polar.network.bank import BaseBank
from onn_polar.network.normalization import normalized


def check_exportable(bank: BaseBank) -> None:
    if not bank.complete:
        raise InputError(f"this bank has nets for bits {bank.bits} only, and cannot be exported")
    if bank.values:
        raise InputError("only a bank that was trained on simulated AWGN can be exported")
    if bank.features.runs_sc:
        raise InputError(
            "a guided decoder cannot be exported: its inputs come from SC passes whose number "
            "depends on the frame. Train with binary, signed, coset or your own features."
        )


class ExportableDecoder(nn.Module):
    """Samples, float32 [frames, n], to bits, int8 [frames, k], with a copy of a bank's weights."""

    def __init__(self, bank: BaseBank, normalize: bool) -> None:
        super().__init__()
        check_exportable(bank)
        self.features, self.bits = bank.features, bank.bits
        self.turns, self.amplitude = bank.turns, bank.amplitude if normalize else None
        self.nets = nn.ModuleList(copy.deepcopy(bank.plain_net(i)) for i in range(len(self.bits)))
        self.to("cpu", torch.float32).requires_grad_(False).eval()
        # The code builds these on first use, which must not be on a tracer's make-believe tensors.
        bank.code.decoding_generator()
        bank.code.offset()

    def forward(self, y: Tensor) -> Tensor:
        y = y if self.amplitude is None else normalized(y, self.amplitude)
        frozen = torch.zeros_like(y[:, :1], dtype=torch.int8)
        u = [frozen[:, :0]]
        for turn in self.turns:
            position, net = self.bits[turn], self.nets[turn]
            u += [frozen] * (position + 1 - len(u))
            score = net(self.features.inputs(y, torch.cat(u, dim=1)).to(y.dtype))
            u.append((score.reshape(-1, 1) >= 0).to(torch.int8))
        return torch.cat([u[position + 1] for position in self.bits], dim=1)
