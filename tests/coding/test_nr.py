"""5G's chain, against a literal reading of the standard and against Sionna."""

import math

import numpy as np
import pytest
import torch
from sionna.phy.fec.polar import Polar5GDecoder, Polar5GEncoder
from support import standard
from support.frames import frames

from onn_polar import InputError, NRCode, SCDecoder, SCLDecoder
from onn_polar.coding.rate_matching import rate_matching

RNG = np.random.default_rng(0)


def drawn(count, sizes, extra, most):
    """Pairs (A, E) that are spread evenly over the logarithms."""

    def between(low, high):
        return int(np.exp(RNG.uniform(np.log(low), np.log(high + 1))))

    payloads = [between(*sizes) for _ in range(count)]
    return [(a, max(a + extra, between(a + extra, most))) for a in payloads]


# Each pair of neighbours lies on the two sides of one of the standard's thresholds.
PARITY_CHECKED = [(a, e) for a in range(12, 20) for e in (a + 9, 32, 50, 100, a + 195, a + 196)]
SEGMENTED = [(359, 1088), (360, 1087), (360, 1088), (361, 1089), (1012, 1023), (1013, 1036)]
SEGMENTED += [(1705, 1729), (1706, 1728), (1706, 16385), (1013, 3001), (400, 2305)]
UPLINK = [(20, 31), (20, 8192), (24, 79), (24, 80), (24, 96), (24, 95), (29, 72), (29, 73)]
UPLINK += [(30, 72), (64, 128), *drawn(40, (20, 1012), 11, 1087)]
DOWNLINK = [(12, 36), (140, 164), (40, 108), (39, 216), (127, 387), *drawn(20, (12, 140), 24, 576)]


def agree(code, literal):
    messages = np.random.default_rng(code.n).integers(2, size=(3, code.k))
    assert code.encode(messages).tolist() == [literal(m) for m in messages.tolist()]
    bits, passed = SCDecoder(code).decode_llr_with_crc(4.0 - 8 * code.encode(messages))
    assert (bits == messages).all()
    assert passed.all()


@pytest.mark.parametrize("pairs", [PARITY_CHECKED, SEGMENTED, UPLINK], ids=["pc", "two", "one"])
def test_uci_is_the_standards(pairs):
    for a, e in pairs:
        agree(NRCode("uci", k=a, n=e), lambda m, e=e: standard.uci(m, e))


def test_dci_and_bch_are_the_standards():
    agree(NRCode("bch"), standard.bch)
    for a, e in [*DOWNLINK, (12, 577), (70, 864), (140, 1728), (41, 8192)]:
        rnti = (a * e * 7919) % 2**16
        agree(NRCode("dci", a, e, rnti), lambda m, e=e, rnti=rnti: standard.dci(m, e, rnti))


def test_rate_matching_always_leaves_enough_positions():
    for k, extra, largest in [(18, 3, 1024), (25, 3, 1024), (31, 0, 1024), (164, 0, 512)]:
        for e in range(k + extra, 600):
            matched = rate_matching(k, e, largest)
            expected = standard.information_positions(k, e, matched.size, extra)
            assert matched.size == standard.mother_size(k, e, largest.bit_length() - 1)
            assert matched.usable[: k + extra] == expected[::-1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "pairs"), [("uci", UPLINK), ("dci", DOWNLINK)])
def test_sionna_differs_only_by_its_two_slips_in_puncturing(kind, pairs):
    """It lacks the DCI's start of ones, which is the offset."""
    differing = []
    for a, e in [pair for pair in pairs if pair[1] <= 1088]:
        code = NRCode(kind, a, e)
        theirs = Polar5GEncoder(a, e, channel_type="uplink" if kind == "uci" else "downlink")
        messages = frames(code, 4, 0.0).messages
        if torch.equal(theirs(messages.float()).char(), code.encode(messages) ^ code.offset()):
            continue
        differing.append((a, e))
        size, own, used = code.size, set(code.info_set), set(theirs.info_pos.tolist())
        last = math.ceil(3 * size / 4 - e / 2 if e >= 3 * size / 4 else 9 * size / 16 - e / 4) - 1
        short_pattern = standard.subblock_pattern(32 * math.ceil((size - e) / 32))[: size - e]
        assert e < size
        assert last in used or (own - used) & set(short_pattern)
    assert {"uci": (24, 96), "dci": (127, 387)}[kind] in differing
    assert len(differing) <= 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("a", "e"), [(30, 45), (28, 100), (25, 300)])
def test_rate_recovery_gives_sionnas_decisions(a, e):
    code = NRCode("uci", a, e)
    y, sent, noise_var = frames(code, 300, 1.0)
    theirs = Polar5GDecoder(Polar5GEncoder(a, e), dec_type="SC")(-2 * y / noise_var[:, None])
    ours = SCDecoder(code)(y, noise_var)
    assert (ours != sent).any(dim=1).sum() > 30
    assert (ours != theirs).any(dim=1).sum() <= 1  # Sionna clips its LLRs


def test_each_segment_has_its_own_list_and_crc():
    code = NRCode("uci", k=361, n=1089)
    y, sent, noise_var = frames(code, 60, 1.2)
    bits, passed = SCLDecoder(code, 4).decode_with_crc(y, noise_var)
    halves = [(bits != sent)[:, part].any(dim=1) for part in (slice(180), slice(180, None))]
    assert (halves[0] ^ halves[1]).sum() > 5
    assert torch.equal(passed, ~(halves[0] | halves[1]))


def test_another_rnti_fails_the_crc():
    y, sent, noise_var = frames(NRCode("dci", 40, 108, rnti=0x4601), 50, 7.0)
    for rnti in (0x4601, 0x4600, None):
        bits, passed = SCLDecoder(NRCode("dci", 40, 108, rnti)).decode_with_crc(y, noise_var)
        assert torch.equal(bits, sent)
        assert passed.tolist() == [rnti == 0x4601] * 50


def test_qpsk_symbols_are_pairs_of_bits():
    code = NRCode("uci", k=30, n=70)
    y, _, noise_var = frames(code, 200, 1.0)
    symbols = torch.complex(y[:, ::2], y[:, 1::2]) / 2**0.5
    assert torch.equal(SCLDecoder(code)(symbols, noise_var), SCLDecoder(code)(y, noise_var))


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (("uci", 11, 64), "from 12 to 1706.*small block codes"),
        (("uci", 1707, 4000), "from 12 to 1706"),
        (("uci", 12, 20), "parity-check bits.*at least 21"),
        (("uci", 30, 40), "at least 41"),
        (("uci", 1013, 1035), "two segments.*at least 1036"),
        (("uci", 100, 8193), "at most 8192"),
        (("uci", 400, 16386), "at most 8192"),
        (("dci", 141, 432), "from 12 to 140"),
        (("dci", 8, 108), "appends zeros"),
        (("dci", 100, 108), "at least 124"),
        (("dci", 40, 108, 65536), "rnti"),
        (("uci", 40, 108, 1), "masks the CRC of DCI"),
        (("bch", 24, 864), "k = 32 and n = 864"),
        (("uci", 30), "needs both"),
        (("pdsch", 30, 100), "uci, dci"),
    ],
)
def test_what_the_standard_does_not_allow_is_refused_with_the_rule(arguments, rule):
    with pytest.raises(InputError, match=rule):
        NRCode(*arguments)
