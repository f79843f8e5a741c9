"""A guided checkpoint beside min-sum SC and SCL, with its ablations: error rates and costs.

    python benchmarks/guided.py CHECKPOINT --ebno_db 4 5 6 [--max_frames 1e8] [--output FILE]

The frames are those of `simulate`, and so are the counts. It is quicker because of one fact: if
no message leaf of SC is smaller than the penalty after it, SC's path leads every min-sum list
from start to end and no net is asked. All these decoders then return SC's word, so only the
other frames are decoded again. With a CRC, its bits count as message bits, and must all agree.
"""

import argparse
import copy
import math
import statistics
import time
from collections import Counter

import torch
from torch import Tensor

from onn_polar import SCLDecoder
from onn_polar.cli.arguments import count
from onn_polar.decoders.base import Decoder, ListDecoder, Trial, Verdicts
from onn_polar.decoders.walks import complete
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.results.rows import write_json
from onn_polar.link.simulated import Link
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Query
from onn_polar.report.tables import console, rates_table, table
from onn_polar.seeds import Stream

_LEAD = 3  # the input that says by how much the other completion is nearer to y
_LISTS = (1, 2, 4, 8, 16, 32)


def decoders(bank: Bank) -> dict[str, Decoder]:
    untrained, by_hand = copy.deepcopy(bank), copy.deepcopy(bank)
    untrained.weight.zero_()
    # Two neurons make F a huge multiple of the lead: always take the nearer completion.
    by_hand.weight.zero_()
    by_hand.signs[:, :2] = torch.tensor([1.0, -1.0])
    by_hand.weight[:, :2, _LEAD] = torch.tensor([1e9, -1e9])
    named: dict[str, Decoder] = {
        f"scl{size}": SCLDecoder(bank.code, size, min_sum=True) for size in _LISTS
    }
    named |= {f"guided@list{size}": BankDecoder(bank, size) for size in (1, 2, 4)}
    named |= {f"untrained@list{size}": BankDecoder(untrained, size) for size in (1, 2, 4)}
    return named | {"nearer completion": BankDecoder(by_hand)}


def error_rows(
    bank: Bank, ebno_db: float, max_frames: int, target_errors: int, seed: int
) -> list[Row]:
    code, named = bank.code, decoders(bank)
    tally = Tally(code)
    # One pair of tensors: thousands of small ones would fragment gigabytes of heap.
    held = [torch.empty(0, code.n), torch.empty(0, code.k, dtype=torch.int8)]

    def decode_held() -> None:
        y, sent = held
        for name, decoder in named.items():
            tally.decode(name, decoder, Trial(y, sent))
        held[:] = y[:0], sent[:0]

    for y, sent, _ in Link(code).blocks(max_frames, ebno_db, seed, Stream.SIMULATION):
        v, leaves = complete(code, y)
        paid = leaves.clamp(max=0).cumsum(dim=1)
        doubtful = (leaves <= paid - paid[:, -1:] + 1e-4)[:, code.positions + code.checks].any(1)
        bits = v[~doubtful][:, code.positions]
        settled = sent[~doubtful], *Verdicts.of_codewords(code, bits)
        for name in named:
            tally.add(name, *settled)
        held[:] = torch.cat([held[0], y[doubtful]]), torch.cat([held[1], sent[doubtful]])
        if len(held[0]) >= 2000:
            decode_held()
            if min(tally.rates(name)["block_errors"] for name in named) >= target_errors:
                break
    if len(held[0]):
        decode_held()
    return [{"decoder": name, "ebno_db": ebno_db, **tally.rates(name)} for name in named]


class _Counting(Bank):
    """A subclass is asked bit by bit, outside the compiled loop, and makes the same calls."""

    work: Counter[str]

    def score(self, net: int, query: Query) -> Tensor:
        calls = len(query.z)
        self.work.update(calls=calls, flop=2 * calls * self.sizes[net] * self.width)
        return super().score(net, query)


def cost_rows(bank: Bank, ebno_db: float, seed: int) -> list[Row]:
    """Frames a second of the decoders alone, and the nets' work and SC's node updates per frame.

    A net call costs 2 x inputs x width FLOP and one more SC pass, of N log2 N updates. SCL-L
    counts as L passes, though it skips subtrees.
    """
    blocks = Link(bank.code).blocks(32768, ebno_db, seed, Stream.SIMULATION)
    y, rows = torch.cat([block.y for block in blocks]), []
    counting = _Counting(bank.features, bank.width)
    counting.load_state_dict(bank.state_dict())
    for name, decoder in list(decoders(bank).items())[: len(_LISTS) + 3]:
        assert isinstance(decoder, ListDecoder)
        work = counting.work = Counter()
        if isinstance(decoder, BankDecoder):
            BankDecoder(counting, decoder.list_size)(y)
        decoder(y)
        seconds = []
        for _ in range(7):
            start = time.perf_counter()
            decoder.verdicts(y)
            seconds.append(time.perf_counter() - start)
        passes = (
            decoder.list_size if isinstance(decoder, SCLDecoder) else 1 + work["calls"] / len(y)
        )
        rows.append(
            {
                "decoder": name,
                "net calls": work["calls"] / len(y),
                "net FLOP": work["flop"] / len(y),
                "node updates": passes * bank.code.size * math.log2(bank.code.blocks[0].size),
                "frames/s": len(y) / statistics.median(seconds),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--ebno_db", type=float, nargs="+", required=True)
    parser.add_argument("--max_frames", type=count, default=10**8)
    parser.add_argument("--target_errors", type=count, default=300)
    parser.add_argument("--seed", type=count, default=0)
    parser.add_argument("--output", default="runs/guided.json")
    options = parser.parse_args()
    bank = read_checkpoint(options.checkpoint).bank()
    assert isinstance(bank, Bank)
    costs = cost_rows(bank, options.ebno_db[0], options.seed)
    weights = bank.width * sum(bank.sizes)
    console().print(f"{weights:,} weights; per frame at {options.ebno_db[0]:g} dB:")
    console().print(
        table(
            list(costs[0]),
            [[row["decoder"], *(f"{v:,.3f}" for v in list(row.values())[1:])] for row in costs],
        )
    )
    rows: list[Row] = []
    for level in options.ebno_db:
        found = error_rows(bank, level, options.max_frames, options.target_errors, options.seed)
        console().print(rates_table(found, codeword=True))
        rows += found
        write_json(options.output, {"weights": weights, "costs": costs, "rows": rows})


if __name__ == "__main__":
    main()
