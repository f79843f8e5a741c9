"""Belief propagation (BP) on the graph of the polar transform.

The graph has m + 1 columns of 2^m nodes, from the bits u in column 0 to the codeword in column m.
Each node holds one LLR that travels right, toward the channel, and one that travels left. An
iteration sweeps right and then left. Each SIMD lane decodes one frame.
"""

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.block import Block
from onn_polar.coding.gf2 import multiply_mod2, pivots
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.errors import InputError, check_integer
from onn_polar.modulation.base import MAX_LLR
from onn_polar.simd.lanes import aligned, get, new_square, put, to_lanes, to_rows
from onn_polar.simd.launch import Buffer, kernel, routine
from onn_polar.simd.llr_math import check_exact
from onn_polar.simd.vectors import WIDE_LANES, splat_wide

DEFAULT_ITERATIONS = 20
MAX_ITERATIONS = 10_000
_UPDATES_PER_CALL = 2**29  # a few seconds, after which Ctrl-C is heard


@routine
def _cross(along: Buffer, against: Buffer, size: int, span: int, source: int, target: int) -> None:
    """Pass the LLRs `along` from one column to its neighbour, given those that come `against`."""
    for pair in range(size // 2):
        upper = 2 * pair - (pair & span - 1)
        lower = upper + span
        a, b = get(along, source * size + upper, 0), get(along, source * size + lower, 0)
        c, d = get(against, target * size + upper, 0), get(against, target * size + lower, 0)
        put(along, target * size + upper, 0, check_exact(a, b + d))
        put(along, target * size + lower, 0, check_exact(a, c) + b)


@kernel
def _propagate(
    priors: Buffer, llr: Buffer, depth: int, iterations: int, member: int, team: int
) -> None:
    """Replace each row of `llr`, which is about the codeword, by what it says of u."""
    size, square = len(priors), new_square()
    right, left = aligned((depth + 1) * size, WIDE_LANES), aligned((depth + 1) * size, WIDE_LANES)
    for node in range(size):
        put(right, node, 0, splat_wide(priors[node]))
    for first in range(member * WIDE_LANES, len(llr), team * WIDE_LANES):
        rows = np.arange(first, min(first + WIDE_LANES, len(llr)))
        left.fill(0)
        to_lanes(llr, rows, 0, square, left[depth * size :])
        for _ in range(iterations):
            for column in range(depth - 1):  # nothing reads what would reach the channel
                _cross(right, left, size, 1 << column, column, column + 1)
            for column in range(depth - 1, -1, -1):
                _cross(left, right, size, 1 << column, column + 1, column)
        to_rows(left, square, llr, rows)


class _Graph:
    """One block's frozen bits, and the way from its u back to the message and the CRC's verdict."""

    def __init__(self, block: Block) -> None:
        self.block = block
        is_frozen = ~block.rows.any(axis=0)
        self.priors = (is_frozen * (1 - 2.0 * block.offset) * MAX_LLR).astype(np.float32)
        carriers = np.array([*block.positions, *block.checks])
        columns, inverse = pivots(block.rows[:, carriers])
        self.carriers, self.inverse = carriers[columns], torch.from_numpy(inverse).float()

    def decode(self, llr: Tensor, iterations: int) -> Tensor:
        """[frames, bits]: the message, and then 1 for each CRC bit that is not its own."""
        block, depth = self.block, self.block.size.bit_length() - 1
        beliefs = llr.new_zeros(len(llr), block.size)
        beliefs.index_add_(1, torch.from_numpy(block.sent), llr)
        beliefs[:, list(block.shortened)] = MAX_LLR
        frames = max(4 * WIDE_LANES, _UPDATES_PER_CALL // (2 * depth * block.size * iterations))
        for piece in beliefs.split(frames):
            _propagate(self.priors, piece.numpy(), depth, iterations)
        u = (beliefs[:, self.carriers] < 0) ^ torch.from_numpy(block.offset[self.carriers]).bool()
        return multiply_mod2(u, self.inverse)


class BPDecoder(Decoder):
    """Passes LLRs over the polar transform's graph for a fixed number of `iterations`.

    It knows the frozen bits alone. A CRC gives a verdict, and does not help it to decode.
    Check nodes are exact, so samples need their noise level.

    Examples:
        >>> from onn_polar import PolarCode
        >>> BPDecoder(PolarCode(4, info_set=[1, 3])).decode_llr(np.array([-3.6, -4.8, -0.4, 4.4]))
        array([1, 0], dtype=int8)
    """

    is_stateless = True

    def __init__(self, code: Code, iterations: int = DEFAULT_ITERATIONS) -> None:
        super().__init__(code)
        if code.parameters.get("convolution"):
            raise InputError(
                "belief propagation needs frozen bits, and a PAC code's depend on its message. "
                "Use scl<L> or osd<order>."
            )
        self.iterations = check_integer("the iterations of BP", iterations, 1, MAX_ITERATIONS)
        self._graphs = [_Graph(block) for block in code.blocks]

    def decide(self, llr: Tensor) -> Tensor:
        return BPDecoder._judge(self, llr).bits

    def _judge(self, frames: Tensor) -> Verdicts:
        llr, messages, syndromes = frames.cpu().float(), [], []
        for index, graph in enumerate(self._graphs):
            sent, k = len(graph.block.sent), len(graph.block.positions)
            own = llr[:, index * sent : (index + 1) * sent]
            found = graph.decode(own, self.iterations).to(frames.device)
            messages.append(found[:, :k])
            syndromes.append(found[:, k:])
        passed = ~torch.cat(syndromes, dim=1).bool().any(dim=1) if self.code.crc else None
        return Verdicts(torch.cat(messages, dim=1), passed)
