"""Ordered statistics decoding, against its definition, ML and Sionna's."""

import numpy as np
import pytest
import torch
from sionna.phy.fec.linear import OSDecoder
from support.codes import BOTH, CRC, EVERY_KIND, PAC, SMALL_CODES, STANDARD, codebook
from support.frames import block_errors, frames

from onn_polar import InputError, MLDecoder, OSDDecoder, PolarCode
from onn_polar.options.decoders import classical_decoder


def by_definition(code, y, order):
    """The nearest codeword that contradicts at most `order` signs of the most reliable basis."""
    messages, words = codebook(code)
    basis = []
    for place in y.abs().argsort(descending=True).tolist():
        if len(words[:, [*basis, place]].unique(dim=0)) == 2 ** (len(basis) + 1):
            basis.append(place)
    is_tried = (words[:, basis] != (y[basis] < 0)).sum(dim=1) <= order
    return messages[is_tried][(words[is_tried] @ y.double()).argmin()]


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("code", [SMALL_CODES[1], PAC], ids=str)
def test_it_follows_its_definition(code, order):
    y = frames(code, 30, -8.0).y
    expected = torch.stack([by_definition(code, frame, order) for frame in y])
    assert torch.equal(OSDDecoder(code, order)(y), expected)


@pytest.mark.parametrize("code", [*SMALL_CODES, CRC, PAC, BOTH, *STANDARD], ids=str)
def test_the_highest_order_is_ml(code):
    y = frames(code, 300, -3.0).y
    assert torch.equal(OSDDecoder(code, code.k)(y), MLDecoder(code)(y))


def test_it_decides_as_sionna_does():
    code = PolarCode.construct(64, 32)
    y, messages, noise_var = frames(code, 200, 1.0)
    decoder = OSDecoder(code.generator().numpy(), t=2, device="cpu")
    ours = OSDDecoder(code, 2)(y)
    assert block_errors(ours, messages) > 20
    assert np.array_equal(code.encode(ours), decoder(-2 * y / noise_var[:, None]))


@pytest.mark.parametrize("code", EVERY_KIND, ids=str)
def test_no_codeword_within_its_reach_is_nearer_in_any_kind_of_code(code):
    y, messages, _ = frames(code, 20, 30.0)
    y[:, 0] *= -2  # the most reliable sign is wrong, so the word sent is one flip away
    found, sent = (code.encode(bits) for bits in (OSDDecoder(code, 1)(y), messages))
    assert (((found - sent) * y).sum(dim=1) <= 0).all()
    assert not torch.equal(OSDDecoder(code, 0)(y), messages)


def test_names_and_refusals(code):
    assert classical_decoder("osd3", code).order == 3
    for name, cause in (("osd9", "from 0 to 8"), ("osd", "unknown"), ("osd2-minsum", "unknown")):
        with pytest.raises(InputError, match=cause):
            classical_decoder(name, code)
    with pytest.raises(InputError, match="more patterns for each frame than the limit"):
        OSDDecoder(PolarCode.construct(1024, 512), 4)
