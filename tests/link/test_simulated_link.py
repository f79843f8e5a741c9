"""Simulated frames: their noise level, their streams and their blocks."""

from itertools import accumulate, pairwise

import pytest
import torch
from support.frames import frames

from onn_polar import NRCode, PolarCode
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream


def test_noise_variance_at_a_rate_other_than_one_half():
    code = PolarCode.construct(64, 16)
    y, messages, noise_var = frames(code, 20_000, 3.0)
    expected = 1 / (2 * 0.25 * 10**0.3)
    assert noise_var[0] == pytest.approx(expected)
    assert (y - (1 - 2 * code.encode(messages))).var() == pytest.approx(expected, rel=0.005)
    assert messages.float().mean() == pytest.approx(0.5, abs=0.005)


def test_streams_are_distinct_and_a_shorter_one_is_a_prefix(code):
    def draw(count, stream, seed=0):
        return torch.cat([block.y for block in Link(code).blocks(count, 2.0, seed, stream)])

    assert torch.equal(draw(1500, Stream.TEST), draw(5000, Stream.TEST)[:1500])
    firsts = [draw(1, stream, seed)[0, 0].item() for stream in Stream for seed in (0, 1)]
    assert len(set(firsts)) == len(firsts)


@pytest.mark.parametrize("channel", ["awgn", "rayleigh+bursty"])
def test_a_seed_gives_the_same_frames_on_any_number_of_threads_and_from_any_start(
    code, channel, threads
):
    def drawn(count, start=0):
        threads(count)
        blocks = Link(code, as_channel(channel)).blocks(9000, 1.5, 5, Stream.SIMULATION, start)
        return [torch.cat(part) for part in zip(*blocks, strict=True)]

    whole = drawn(1)
    assert len(whole[0].unique(dim=0)) == 9000
    for start in (0, 1500):
        torch.testing.assert_close(
            drawn(2, start), [part[start:] for part in whole], rtol=0, atol=0
        )


@pytest.mark.parametrize("code", [PolarCode.construct(16, 8), NRCode("uci", k=40, n=1000)], ids=str)
def test_a_link_knows_where_its_blocks_end(code):
    """A count stops there only, which makes a resumed or shared one equal to a whole one."""
    link, count = Link(code), 2_000_000 // code.n * 4
    edges = [0, *accumulate(len(block.y) for block in link.blocks(count, 0.0, 0, Stream.TEST))]
    assert list(link.cut(range(count))) == [range(*pair) for pair in pairwise(edges)]
    assert len(edges) > 4
    for first, end in pairwise(edges[:-1]):
        assert link.ends_block(end)
        assert not any(map(link.ends_block, (first + 1, (first + end) // 2, end - 1)))
