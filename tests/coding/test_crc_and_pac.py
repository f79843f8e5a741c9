"""CRCs and PAC codes, against the standard and their definitions."""

import numpy as np
import pytest
import torch
from sionna.phy.fec.crc import CRCEncoder
from support import standard
from support.codes import CRC, PAC, STANDARD
from support.frames import frames

from onn_polar import InputError, MLDecoder, NRCode, PolarCode, SCDecoder, simulate, soft_targets
from onn_polar.network.bank import Bank
from onn_polar.network.features import Coset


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


def test_polynomials_that_may_be_meant_otherwise():
    assert len(PolarCode.construct(64, 8, crc="0x18005").checks) == 16
    assert len(PolarCode.construct(64, 8, crc="x^15+x^2+1").checks) == 15
    for crc in ("0x8005", 0x8005):
        with pytest.raises(InputError, match=r"lack its highest term.* write x\^15\+x\^2\+1"):
            PolarCode.construct(64, 8, crc=crc)
    with pytest.raises(InputError, match="Write 133"):
        PolarCode.construct(64, 8, convolution="1011011")
    octal = PolarCode.construct(64, 8, convolution="0o1011")
    assert PolarCode(**octal.parameters) == octal
