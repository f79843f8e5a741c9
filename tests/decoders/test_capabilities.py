"""What a decoder declares of itself is true. The commands go by it, and never by its class."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch
from support.banks import guided, random_bank
from support.codes import CRC, codebook
from support.frames import block_errors, frames

from onn_polar import InputError, MLDecoder, SCDecoder, SCLDecoder
from onn_polar.decoders.base import Trial
from onn_polar.decoders.ml import ChannelMLDecoder
from onn_polar.detectors.linear import fit_linear
from onn_polar.detectors.net import ChannelNet
from onn_polar.detectors.shape import Shape
from onn_polar.link.simulated import Link
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Signed
from onn_polar.receiver.baselines import channel_baseline
from onn_polar.receiver.search import Receiver

Y, SENT, NOISE_VAR = frames(CRC, 300, -2.0)


def bank_of_a_channel():
    bank = Bank(Signed(CRC), 16, values=1)
    bank.initialize(seed=1, scale=1.0, paired=False)
    bank.scaling.fit(Y)
    decoder = BankDecoder(bank)
    decoder.learned_channel = learned_receiver().detector
    return decoder


@cache
def learned_receiver():
    net = ChannelNet(Shape(window=1, memory=1), width=0)
    fit_linear(net, Y, CRC.encode(SENT))
    return Receiver(net, SCLDecoder(CRC, 2))


# All are for a code with a CRC. What a net can do does not depend on its training.
MAKERS = {
    "sc": lambda: SCDecoder(CRC),
    "scl4-minsum": lambda: SCLDecoder(CRC, 4, min_sum=True),
    "ml": lambda: MLDecoder(CRC),
    "channel ml": lambda: ChannelMLDecoder(Link(CRC)),
    "bcjr-scl2": lambda: channel_baseline("bcjr-scl", Link(CRC), 2),
    "true-search2": lambda: channel_baseline("true-search", Link(CRC), 2),
    "bank": lambda: BankDecoder(random_bank(Signed(CRC))),
    "guided@list2": lambda: BankDecoder(random_bank(guided(CRC)), 2),
    "bank of a channel": bank_of_a_channel,
    "receiver": learned_receiver,
}


@pytest.fixture(params=MAKERS)
def decoder(request):
    return MAKERS[request.param]()


def is_refused(call, *args):
    try:
        call(*args)
    except InputError:
        return True
    return False


def test_it_refuses_exactly_what_it_does_not_declare(decoder):
    assert decoder.is_stateless == isinstance(decoder, SCLDecoder)  # which is tried below
    assert is_refused(decoder.verdicts, Y) == decoder.needs_noise_var
    assert is_refused(decoder.llr, Y, NOISE_VAR) != decoder.gives_llr
    assert is_refused(decoder.estimates, Y, SENT) != decoder.gives_estimates
    assert is_refused(decoder.decode_with_crc, Y, NOISE_VAR) != decoder.reports_crc
    assert is_refused(decoder.verdicts, Y[..., None], NOISE_VAR) != (decoder.values == 1)


def test_its_llrs_and_estimates_are_of_the_bits(decoder):
    y, sent, noise_var = frames(CRC, 20, 20.0)
    bits = decoder.verdicts(y, noise_var).bits
    if decoder.gives_llr:
        assert ((decoder.llr(y, noise_var) < 0) == CRC.encode(sent)).float().mean() > 0.99
    elif decoder.gives_estimates:
        assert torch.equal(decoder.estimates(y, bits) >= 0, bits.bool())
    else:
        assert torch.equal(bits, sent)


def test_it_takes_a_scrambler_only_if_it_says_so(decoder):
    scrambler = torch.randint(2, Y.shape, generator=torch.Generator().manual_seed(0))
    y = 1.0 - 2 * (CRC.encode(SENT) ^ scrambler)
    wrong = block_errors(decoder.trial(Trial(y, SENT, 0.1, scrambler)).bits, SENT)
    assert wrong < 100 if decoder.takes_scrambler else wrong > 250


def test_it_always_passes_crc_only_if_it_says_so(decoder):
    (messages, words), (bits, passed) = codebook(CRC), decoder.verdicts(Y, NOISE_VAR)
    is_nearest = torch.equal(bits, messages[(Y.double() @ words.T).argmin(dim=1)])
    always_passes = passed is not None and bool(passed.all())
    assert is_nearest == always_passes == decoder.always_passes_crc


def test_the_gain_matters_only_if_it_says_so(decoder):
    # A gain of 4 leaves the LLRs as they are, if the noise variance is given as 4 times too.
    usual, louder = (decoder.verdicts(g * Y, g * NOISE_VAR).bits for g in (1, 4))
    assert torch.equal(usual, louder) != bool(decoder.learned_channel)


def test_llrs_need_no_noise_level(decoder):
    if decoder.gives_estimates and decoder.values:
        assert is_refused(decoder.decode_llr, Y, 1.0)
    else:
        assert torch.equal(decoder.decode_llr(Y), decoder.decode_llr(Y, 0.2))


def test_it_uses_a_device_only_if_it_says_so(decoder, request):
    expected = decoder.verdicts(Y[:20], NOISE_VAR[:20]).bits
    gpu = request.getfixturevalue("gpu")
    assert torch.equal(decoder.to("cuda").verdicts(Y[:20], NOISE_VAR[:20]).bits, expected)
    assert (gpu.calls > 0) == decoder.uses_device


@pytest.mark.parametrize("name", ["sc", "scl4-minsum"])
def test_a_stateless_decoder_serves_threads_at_once(name):
    decoder, batches = MAKERS[name](), [frames(CRC, 2000, 0.0, seed) for seed in range(8)]
    assert decoder.is_stateless
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: decoder(each.y, each.noise_var), batches))
    assert np.array_equal(found, [decoder(each.y, each.noise_var) for each in batches])
