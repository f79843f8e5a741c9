"""Belief propagation, against Sionna's and on every kind of code."""

import numpy as np
import pytest
import torch
from sionna.phy.fec.polar import PolarBPDecoder
from support.codes import EVERY_KIND, PAC
from support.frames import block_errors, frames

from onn_polar import BPDecoder, InputError, PolarCode, SCDecoder
from onn_polar.options.decoders import classical_decoder

WITH_FROZEN_BITS = [code for code in EVERY_KIND if not code.parameters.get("convolution")]


@pytest.mark.parametrize("iterations", [1, 3, 20])
def test_it_decides_as_sionna_does(iterations):
    code = PolarCode.construct(64, 32)
    y, messages, noise_var = frames(code, 500, 2.0)
    frozen = np.setdiff1d(np.arange(code.n), code.info_set)
    decoder = PolarBPDecoder(frozen, code.n, num_iter=iterations, device="cpu")
    theirs = decoder(-2 * y / noise_var[:, None]).to(torch.int8)
    assert block_errors(theirs, messages) > 40
    # On a frame that does not settle, rounding and Sionna's clipping can change the last word.
    assert block_errors(BPDecoder(code, iterations)(y, noise_var), theirs) <= 3


@pytest.mark.parametrize(
    "code",
    [*WITH_FROZEN_BITS, PolarCode.construct(64, 30, crc="crc6", stages=4, scrambled=True)],
    ids=str,
)
def test_it_is_about_as_good_as_sc_on_every_kind_of_code(code):
    y, messages, noise_var = frames(code, 200, 3.5)
    errors = block_errors(BPDecoder(code)(y, noise_var), messages)
    assert errors <= 1.5 * block_errors(SCDecoder(code)(y, noise_var), messages) + 5


def test_the_crc_tells_right_words_from_wrong_ones():
    code = PolarCode.construct(64, 24, crc="crc16")
    y, messages, noise_var = frames(code, 400, 3.0)
    bits, passed = BPDecoder(code).decode_with_crc(y, noise_var)
    right = (bits == messages).all(dim=1)
    assert 50 < right.sum() < 350
    assert not (passed & ~right).any()
    assert passed.sum() > 0.8 * right.sum()  # a right message may have a wrong CRC bit


def test_names_and_refusals(code):
    assert [classical_decoder(name, code).iterations for name in ("bp", "BP7")] == [20, 7]
    for name in ("bp0", "bp10001"):
        with pytest.raises(InputError, match="iterations of BP must be"):
            classical_decoder(name, code)
    with pytest.raises(InputError, match="PAC"):
        BPDecoder(PAC)
