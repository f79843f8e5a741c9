"""Bits that depend on earlier bits, in every decoder, against brute force."""

import itertools

import numpy as np
import pytest
import standard
import torch
from conftest import frames
from scipy.stats import binom
from sionna.phy.fec.crc import CRCEncoder

from onn_polar import (
    BitwiseONNModule,
    InputError,
    MLDecoder,
    NRCode,
    PolarCode,
    SCDecoder,
    SCLDecoder,
    simulate,
    soft_targets,
)
from onn_polar.decoders import quick_targets
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Coset
from onn_polar.network.guided import Guided

CRC = PolarCode.construct(32, 5, crc="x^3+x+1")
PAC = PolarCode.construct(32, 8, "rm", convolution="133")
BOTH = PolarCode.construct(16, 4, crc="x^2+x+1", convolution="13", bit_reversed=True)
STANDARD = [NRCode("uci", 12, 27), NRCode("uci", 12, 50), NRCode("dci", 12, 70, rnti=77)]
each_code = pytest.mark.parametrize("code", [CRC, PAC, BOTH, *STANDARD], ids=str)


def codebook(code):
    messages = torch.tensor(list(itertools.product([0, 1], repeat=code.k)), dtype=torch.int8)
    return messages, code.encode(messages).double()


def other_prefix(code, messages, sent, bit):
    earlier = [i for i, position in enumerate(code.positions) if position < code.positions[bit]]
    return (messages[:, earlier] != sent[:, None, earlier]).any(dim=2)


@pytest.mark.parametrize("name", standard.POWERS)
def test_the_named_crcs_are_the_standards(name):
    code = PolarCode.construct(128, 40, "5g", crc=name)
    messages = frames(code, 5, 0.0).messages
    with_crc = CRCEncoder(name.upper())(messages.float())
    assert with_crc[0, 40:].tolist() == standard.parity(messages[0].tolist(), standard.POWERS[name])
    plain = PolarCode.construct(128, with_crc.shape[1], "5g")
    assert torch.equal(code.encode(messages), plain.encode(with_crc))
    assert (code.k, code.rate, code.info_set) == (40, 40 / 128, plain.info_set)


def test_a_pac_code_convolves_all_of_v_and_then_transforms():
    taps = [1, 0, 1, 1, 0, 1, 1]
    for message in frames(PAC, 10, 0.0).messages.numpy():
        v = np.zeros(32, int)
        v[PAC.info_set] = message
        u = np.convolve(v, taps)[:32] % 2
        assert PAC.encode(message).tolist() == standard.transformed(u.tolist())


@each_code
def test_ml_is_the_nearest_codeword(code):
    y, (messages, words) = frames(code, 200, 0.0).y, codebook(code)
    assert torch.equal(MLDecoder(code)(y), messages[(y.double() @ words.T).argmin(dim=1)])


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


@each_code
def test_soft_targets_are_the_posterior_over_codewords(code):
    y, sent, noise_var = frames(code, 40, 0.0)
    messages, words = codebook(code)
    logs = -2 * (y / noise_var[:, None]).double() @ words.T
    expected = torch.empty(40, code.k)
    for bit in range(code.k):
        weights = logs.masked_fill(other_prefix(code, messages, sent, bit), -torch.inf).softmax(1)
        expected[:, bit] = weights @ (2.0 * messages[:, bit].double() - 1)
    close = {"atol": 2e-4, "rtol": 0}
    torch.testing.assert_close(soft_targets(code, y, sent, noise_var), expected, **close)
    torch.testing.assert_close(quick_targets.exact(code, y, sent, noise_var), expected, **close)
    last = np.argsort(code.positions)[-9:]  # those for which a list of 256 holds every word
    listed = soft_targets(code, y, sent, noise_var, list_size=256)
    torch.testing.assert_close(listed[:, last], expected[:, last], **close)


@each_code
def test_a_guess_that_asks_no_net_lies_on_the_likeliest_codeword_with_its_prefix(code):
    features, (y, sent, _) = Guided(code), frames(code, 200, 1.0)
    features.gate = float("inf")
    (messages, words), stood = codebook(code), 0
    distances = y.double() @ words.T
    for bit, query in enumerate(Bank(features, 4).queries(y, sent)):
        nearest = distances.masked_fill(other_prefix(code, messages, sent, bit), torch.inf).argmin(
            1
        )
        wrong = ((query.prior >= 0) != messages[nearest, bit]).nonzero()[:, 0]
        assert set(wrong.tolist()) <= set(query.rows.tolist())
        stood += len(y) - len(query.rows)
    assert stood > 100


@pytest.mark.parametrize("code", [CRC, PAC, BOTH], ids=str)
def test_a_long_guided_list_is_ml_whatever_the_nets_say(code):
    features, y = Guided(code), frames(code, 200, -1.0).y
    features.gate = float("inf")
    bank = Bank(features, 4)
    bank.initialize(0, 1.0, paired=False)
    (messages, words), decoder = codebook(code), BankDecoder(bank, 256)
    found = decoder.candidates(y * 2, noise_var=1.0)
    nearest = found.select(allowed=torch.ones_like(found.passed))
    assert torch.equal(nearest, messages[(y.double() @ words.T).argmin(dim=1)])


@each_code
def test_guided_inputs_do_not_depend_on_the_codeword_sent(code):
    bank, (y, sent, _) = Bank(Guided(code), 4), frames(code, 300, 0.0)
    as_zero = bank.queries(y * (1 - 2 * (code.encode(sent) ^ code.encode(0 * sent))), 0 * sent)
    for query, twin in zip(bank.queries(y, sent), as_zero, strict=True):
        torch.testing.assert_close(query.z, twin.z)


@each_code
def test_coset_inputs_cancel_the_codeword_of_the_prefix(code):
    y, sent, _ = frames(code, 50, 0.0)
    for position, query in zip(code.positions, Bank(Coset(code), 4).queries(y, sent), strict=True):
        prefix = sent * (torch.tensor(code.positions) < position)
        assert torch.equal(query.z, y * (1 - 2 * code.encode(prefix)))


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


def test_simulate_counts_the_wrong_words_that_pass():
    decoder, seen = SCLDecoder(CRC, 2), []

    def watched(y, noise_var):
        seen.append(decoder.decode_with_crc(y, noise_var))
        return seen[-1][0]

    named = {"scl": decoder, "ml": MLDecoder(CRC), "own": watched}
    scl, ml, own = simulate(CRC, named, 0.0, max_frames=2000, target_errors=10**6)
    failed = sum(int((~passed).sum()) for _, passed in seen)
    assert scl["block_errors"] - failed <= scl["undetected_errors"] < scl["block_errors"] - 100
    assert scl["undetected_bler"] == scl["undetected_errors"] / 2000
    assert ml["undetected_errors"] == ml["block_errors"]
    assert own["undetected_errors"] is None


def test_codes_that_differ_in_any_part_are_unequal():
    at = CRC.info_set
    codes = [PolarCode(32, at), CRC, PolarCode(32, at, crc="x^3+x^2+1"), *STANDARD]
    codes += [PolarCode(32, at, convolution=c) for c in ("133", "155")] + [NRCode("dci", 12, 70)]
    assert len(set(codes)) == len(codes)
    assert PolarCode(32, at, crc=[1, 0, 1, 1], convolution="1") == CRC


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"crc": 11}, "crc must be crc6"),
        ({"crc": "crc8"}, "crc must be crc6"),
        ({"crc": "0x07"}, "highest term"),
        ({"crc": 0x1021}, "highest term"),
        ({"crc": "x^8+x^2"}, r"end in \+1"),
        ({"crc": "x^99+1"}, "degree from 1 to 64"),
        ({"crc": "crc24a"}, "do not fit"),
        ({"convolution": 133}, "as text"),
        ({"convolution": "189"}, "octal"),
    ],
)
def test_unclear_polynomials_are_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        PolarCode.construct(32, 16, **setting)


class Scrambled(PolarCode):
    def encode(self, messages):
        return super().encode(messages) ^ 1


class Counting(PolarCode):
    calls = 0

    def encode(self, messages):
        self.calls += 1
        return super().encode(messages)


@pytest.mark.parametrize(
    "use",
    [
        SCDecoder,
        MLDecoder,
        lambda code: Bank(Coset(code), 4),
        lambda code: soft_targets(code, torch.ones(16), torch.zeros(8), 1.0),
        lambda code: simulate(code, {"own": lambda y, _: 0 * y[:, :8]}, 0.0, max_frames=10),
    ],
)
def test_a_subclass_that_encodes_otherwise_is_refused(use):
    with pytest.raises(InputError, match="Scrambled has an encode of its own"):
        use(Scrambled.construct(16, 8))
    use(Counting.construct(16, 8))


def test_a_bank_cannot_load_weights_for_another_precoding(checkpoint):
    with pytest.raises(InputError, match=r"model\.convolution = None"):
        BitwiseONNModule.load_from_checkpoint(checkpoint, convolution="133")
