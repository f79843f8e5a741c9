"""The rules by which a bank decodes: in sequence, oracle-aided and with a list."""

import itertools

import numpy as np
import pytest
import torch
from support.banks import random_bank
from support.frames import frames

from onn_polar import MLDecoder, load_decoder
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.base import Trial
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Binary, Coset, Signed
from onn_polar.network.registry import BUILT_IN


@pytest.mark.parametrize("name", [*BUILT_IN, "trained"])
def test_both_modes_fail_on_the_same_frames(name, code, checkpoint):
    bank = load_decoder(checkpoint).bank if name == "trained" else random_bank(BUILT_IN[name](code))
    y, messages, _ = frames(code, 20_000, 1.0)
    sequential, aided = (
        BankDecoder(bank)(y),
        OracleAided(BankDecoder(bank)).trial(Trial(y, messages)).bits,
    )
    failed = (sequential != messages).any(dim=1)
    assert torch.equal(failed, (aided != messages).any(dim=1))
    assert 0 < failed.sum() < len(y)
    assert not torch.equal(sequential, aided)


def test_soft_outputs_agree_with_the_bits(checkpoint, code):
    decoder, y = load_decoder(checkpoint), frames(code, 500, 1.0).y.numpy()
    soft = decoder.soft(y)
    assert np.array_equal(soft >= 0, decoder(y))
    assert abs(soft).max() == 1
    assert abs(soft).min() < 0.1


@pytest.mark.parametrize("kind", [Binary, Signed, Coset])
def test_a_list_of_every_message_is_ml_whatever_the_nets_say(kind, code):
    y = frames(code, 40, 0.0).y
    assert torch.equal(BankDecoder(random_bank(kind(code)), 256)(y), MLDecoder(code)(y))


@pytest.mark.parametrize("size", [2, 3])
def test_list_decoding_equals_a_plain_beam_search(checkpoint, code, size):
    decoder, y = load_decoder(checkpoint, size), frames(code, 20, -2.0).y
    for frame, seen, found in zip(y, decoder.bank.normalized(y), decoder(y), strict=True):
        beam = [(0.0, [])]
        for index in range(code.k):
            grown = []
            for (cost, bits), bit in itertools.product(beam, (0, 1)):
                padded = torch.tensor([bits + [0] * (code.k - index)], dtype=torch.int8)
                odds = decoder.bank.features.log_odds(decoder.bank(seen[None], padded)[0, index])
                grown.append((cost + np.logaddexp(0, (1 - 2 * bit) * odds.item()), [*bits, bit]))
            beam = sorted(grown)[:size]
        nearest = min(
            (bits for _, bits in beam),
            key=lambda bits: (code.encode(torch.tensor(bits)) * frame).sum(),
        )
        assert found.tolist() == nearest
