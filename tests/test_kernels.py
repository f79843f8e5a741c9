"""The fast paths of a simulation, each against the plain way of doing the same."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import frames

from onn_polar import InputError, NRCode, PolarCode, SCLDecoder, simulate
from onn_polar.channels.snr import noise_variance
from onn_polar.coding.packed import differences
from onn_polar.decoders import walks
from onn_polar.decoders.plans import FREE, FROZEN, PARITY, REPEATED, plan_of
from onn_polar.link.simulated import Link, level_key
from onn_polar.seeds import Stream, random_source
from onn_polar.simd import launch
from onn_polar.simd.draws import draw_rows

CODES = [
    PolarCode(2, [1]),
    PolarCode.construct(16, 11, bit_reversed=True),
    PolarCode(64, sorted(np.random.default_rng(0).permutation(64)[:37].tolist())),
    PolarCode.construct(128, 64, method="rm", convolution="133", crc="crc6"),
    PolarCode.construct(256, 200, crc="crc11"),
    PolarCode.construct(1024, 512),
    NRCode("uci", k=15, n=101),
    NRCode("dci", k=40, n=108, rnti=0x4601),
    NRCode("bch", k=32, n=864),
    NRCode("uci", k=361, n=1089),
]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_a_plan_finds_the_four_kinds_of_node():
    code = PolarCode(16, [7, 9, 10, 11, 12, 13, 14, 15])
    plan = plan_of(code.blocks[0], False, False, (FROZEN, REPEATED, FREE, PARITY))
    assert plan.nodes[[0, 2, 8, 12]].tolist() == [
        [REPEATED, 3],
        [FROZEN, 1],
        [PARITY, 3],
        [FREE, 2],
    ]


@pytest.mark.parametrize("min_sum", [True, False])
@pytest.mark.parametrize("size", [1, 2, 7, 8, 24, 100])
@pytest.mark.parametrize("code", CODES, ids=str)
def test_skipping_subtrees_changes_no_list(code, size, min_sum, monkeypatch):
    llr = 2 * frames(code, max(3, 20_000 // (code.n * size)), 0.5, seed=size).y
    decoder = SCLDecoder(code, size, min_sum)
    bits, found = decoder.decode_llr(llr), decoder.candidates(llr)
    monkeypatch.setattr(walks, "_shortcuts", lambda *_: ())
    expected = decoder.candidates(llr)
    assert torch.equal(bits, expected.messages[:, 0])
    torch.testing.assert_close(found.costs, expected.costs, rtol=1e-5, atol=1e-4)
    # Words whose costs are equal but for rounding may change places.
    assert torch.equal(found.messages.sum(dim=1), expected.messages.sum(dim=1))


def test_a_list_of_quantised_frames_holds_different_words_at_their_distances():
    code = PolarCode.construct(64, 40)
    y = (2 * frames(code, 100, 1.0).y).round()
    found = SCLDecoder(code, 32, min_sum=True).candidates(y)
    against = (y[:, None] * (2 * code.encode(found.messages) - 1)).relu()
    assert torch.equal(found.costs, against.sum(dim=2))
    assert all(len(words.unique(dim=0)) == 32 for words in found.messages)


@pytest.mark.parametrize("code", [CODES[4], CODES[7], CODES[9]], ids=str)
def test_an_adaptive_list_is_the_shortest_that_passes(code):
    y = frames(code, 40_000 // code.n, {256: 3.0, 108: 2.0, 1089: 1.2}[code.n]).y
    adaptive = SCLDecoder(code, 6, min_sum=True, adaptive=True)
    (bits, passed), lists = adaptive.decode_with_crc(y), adaptive.candidates(y)
    left = torch.ones_like(passed)
    for size in (1, 2, 4, 6):
        expected, passes = SCLDecoder(code, size, min_sum=True).decode_with_crc(y)
        ends = left & (passes | (size == 6))
        assert ends.any() or size > 2
        assert torch.equal(bits[ends], expected[ends])
        assert torch.equal(passed[ends], passes[ends])
        words = min(size ** len(code.blocks), 6)  # each segment has a list
        assert (lists.costs[ends].isfinite().sum(dim=1) == words).all()
        left &= ~ends
    assert torch.equal(lists.select(), bits)


def test_an_adaptive_list_by_name_needs_a_crc(cli):
    common = "simulate", "--n=32", "--k=10", "--decoders", "ascl4-minsum", "--ebno_db=2"
    assert "ascl4-minsum" in cli(*common, "--crc=crc6").out
    assert "CRC" in cli(*common, status=2).err
    with pytest.raises(InputError, match="true or false"):
        SCLDecoder(CODES[4], adaptive="yes")


@pytest.mark.parametrize("code", CODES, ids=str)
def test_packed_encoding_and_counting_equal_the_generator_matrix(code):
    a, b = torch.randint(2, (2, 37, code.k), generator=torch.Generator().manual_seed(0))
    b[::3] = a[::3]
    x, other = ((m.float() @ code.generator() + code.offset()) % 2 for m in (a, b))
    assert torch.equal(code.encode(a).float(), x)
    assert code.encode(a[:0]).shape == (0, code.n)
    wrong, per_bit = differences(code.blocks, a, b)
    assert np.array_equal(wrong.T, [(a != b).sum(dim=1), (x != other).sum(dim=1)])
    assert np.array_equal(per_bit, (a != b).sum(dim=0))


def test_draws_are_numpys_own():
    """Ten million normal numbers visit the ziggurat's tail 2,600 times."""
    rows, ours, theirs = [3, 10_001], *([np.random.default_rng(s) for s in (0, 1)] for _ in "ab")
    for count, drawn, source in zip(rows, draw_rows(ours, rows, 63, 999), theirs, strict=True):
        assert np.array_equal(drawn.bits, source.integers(2, size=(count, 63), dtype=np.int8))
        assert np.array_equal(drawn.normal, source.standard_normal((count, 999), dtype=np.float32))
        assert np.array_equal(drawn.uniform, source.random(count, dtype=np.float32))
    assert [s.bit_generator.state for s in ours] == [s.bit_generator.state for s in theirs]


@pytest.mark.parametrize("count", [1, 2])
def test_a_seed_keeps_its_frames_on_any_number_of_threads(count, threads):
    threads(count)
    code = CODES[1]
    blocks = Link(code).blocks(7168, 1.5, 5, Stream.SIMULATION)
    for index, (y, messages, _) in enumerate(blocks):
        source = random_source(5, Stream.SIMULATION, level_key(1.5), index)
        size = 1024 << index
        assert np.array_equal(messages, source.integers(2, size=(size, code.k), dtype=np.int8))
        noise = torch.from_numpy(source.standard_normal((size, code.n), dtype=np.float32))
        deviation = noise_variance(torch.full((size, 1), 1.5), code.rate).sqrt()
        assert torch.equal(y, noise * deviation + (1 - 2 * code.encode(messages)))
    assert index == 2


def test_counts_do_not_depend_on_the_threads(threads):
    code, rows = CODES[4], []
    for count in (1, 2):
        threads(count)
        decoders = {str(size): SCLDecoder(code, size, min_sum=True) for size in (1, 4)}
        rows.append(simulate(code, decoders, 3.0, target_errors=1000))
    assert rows[0] == rows[1]


@pytest.mark.skipif(launch.numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_failure_on_one_thread_is_raised(failure):
    def work(member):
        if member:
            raise failure

    with pytest.raises(failure):
        launch._on_threads(work, 2)


def test_a_processor_without_avx_decodes_the_same(tmp_path):
    """It has the shorter vectors and the generic shuffles of ARM."""
    script = """
import torch
from onn_polar import PolarCode, SCLDecoder
y = torch.randn(50, 64, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
code = PolarCode.construct(64, 30, crc="crc6")
print([SCLDecoder(code, size, True)(y).tolist() for size in (1, 4, 20, 50)])
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    ours, theirs = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
        for settings in ({}, generic)
    )
    assert ours == theirs
