"""Lists with a CRC or a convolution, against brute force and chance."""

import numpy as np
import pytest
import torch
from scipy.stats import binom
from support import standard
from support.codes import BOTH, CRC, EVERY_KIND, PAC, UCI
from support.frames import frames

from onn_polar import InputError, MLDecoder, NRCode, PolarCode, SCLDecoder

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.mark.parametrize("min_sum", [False, True])
@pytest.mark.parametrize("code", [CRC, PAC, BOTH], ids=str)
def test_a_list_that_holds_every_word_is_ml(code, min_sum):
    y, _, noise_var = frames(code, 300, -2.0)
    assert torch.equal(SCLDecoder(code, 256, min_sum)(y, noise_var), MLDecoder(code)(y))


@pytest.mark.parametrize("size", [1, 3, 8])
def test_a_list_returns_its_best_word_that_passes(size):
    code = PolarCode.construct(64, 26, crc="crc6")
    y, _, noise_var = frames(code, 400, 1.0)
    llr = 2 * y / noise_var[:, None]
    found = SCLDecoder(PolarCode(64, code.info_set), size).candidates(llr).messages.tolist()
    right = [[w for w in words if standard.parity(w[:26], (6, 5, 0)) == w[26:]] for words in found]
    bits, passed = SCLDecoder(code, size).decode_llr_with_crc(llr)
    assert passed.tolist() == list(map(bool, right))
    assert bits.tolist() == [
        (own or words)[0][:26] for own, words in zip(right, found, strict=True)
    ]
    assert 20 < passed.sum() < 380


@pytest.mark.parametrize(
    ("code", "size", "bits"),
    [
        (NRCode("uci", 16, 100), 1, 6),
        (NRCode("uci", 16, 100), 4, 6),
        (NRCode("uci", 64, 128), 8, 11),
    ],
)
def test_noise_passes_the_crc_by_chance_alone(code, size, bits):
    count = 20_000
    noise = np.random.default_rng(0).standard_normal((count, code.n))
    passed = SCLDecoder(code, size, min_sum=True).decode_llr_with_crc(noise)[1].sum()
    low, high = binom.interval(0.999, count, 1 - (1 - 2.0**-bits) ** size)
    assert low <= passed <= high


@pytest.mark.parametrize("code", [EVERY_KIND[4], EVERY_KIND[7], EVERY_KIND[9]], ids=str)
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
        SCLDecoder(EVERY_KIND[4], adaptive="yes")


def test_an_erased_frame_does_not_pass_the_crc():
    llr = torch.stack([torch.zeros(64), torch.ones(64)])
    assert SCLDecoder(UCI, 2).decode_llr_with_crc(llr)[1].tolist() == [False, True]
