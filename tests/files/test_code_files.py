"""A code as a YAML file, against the standard's chain and the definitions of the codes."""

from pathlib import Path

import numpy as np
import pytest
from support import standard

from onn_polar import InputError, NRCode, PolarCode, read_code


def read(text, path="code.yaml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return read_code(path)


def placed(bits, positions, n):
    u = np.zeros(n, int)
    u[positions] = bits
    return u


def by_the_book(bits, positions, n, taps=(1,)):
    return standard.transformed((np.convolve(placed(bits, positions, n), taps)[:n] % 2).tolist())


def with_crc6(message):
    return message + standard.parity(message, standard.POWERS["crc6"])


RM_16_11 = [i for i in range(16) if i.bit_count() >= 2]
# Octal 133 is 1011011, however YAML would read its digits.
PAC = {"positions": RM_16_11, "n": 16, "taps": (1, 0, 1, 1, 0, 1, 1)}
FILES = {
    "n: 8\ninfo_set: [3, 5, 6, 7]": lambda m: by_the_book(m, [3, 5, 6, 7], 8),
    "n: 8\ninfo_set: 0 1 2 4\ninfo_set_format: frozen": lambda m: by_the_book(m, [3, 5, 6, 7], 8),
    "n: 16\nk: null": lambda m: by_the_book(m, [7, *range(9, 16)], 16),
    "n: 16\nk: 5\nconstruction: rm\ncrc: CRC6": lambda m: by_the_book(with_crc6(m), RM_16_11, 16),
    "n: 16\nk: 5\nconstruction: rm\ncrc: 0x61": lambda m: by_the_book(with_crc6(m), RM_16_11, 16),
    "n: 16\nk: 11\nconstruction: rm\nconvolution: 133": lambda m: by_the_book(m, **PAC),
    "n: 16\nk: 11\nconstruction: rm\nconvolution: 0133": lambda m: by_the_book(m, **PAC),
    "nr: uci\nk: 30\nn: 75": lambda m: standard.uci(m, 75),
    "nr: dci\nk: 40\nn: 108\nrnti: 0x4601": lambda m: standard.dci(m, 108, 17921),
    "nr: dci\nk: 40\nn: 108\nrnti: 17921": lambda m: standard.dci(m, 108, 17921),
    '{"nr": "dci", "k": 40, "n": 108, "rnti": "0X4601"}': lambda m: standard.dci(m, 108, 17921),
    "nr: BCH": standard.bch,
}


@pytest.mark.parametrize("text", FILES)
def test_a_file_gives_the_code_that_it_describes(text):
    code = read(text)
    messages = np.random.default_rng(0).integers(2, size=(4, code.k))
    assert code.encode(messages).tolist() == list(map(FILES[text], messages.tolist()))


def test_the_other_options():
    assert read("n: 8\ninfo_set: [3, 7]\nbit_reversed: true") == PolarCode(8, [3, 7], True)
    designed = read("n: 256\nk: 100\ndesign_ebno_db: -3")
    assert designed == PolarCode.construct(256, 100, "ga", -3) != PolarCode.construct(256, 100)
    assert read("nr: dci\nk: 40\nn: 108") == NRCode("dci", 40, 108, rnti=0)


def test_a_file_of_positions_is_looked_for_beside_the_code_file():
    Path("codes").mkdir()
    Path("codes/set.txt").write_text("3 5 6 7")
    Path("set.txt").write_text("5 6 7")
    assert read("n: 8\ninfo_set: set.txt", "codes/code.yaml").info_set == [3, 5, 6, 7]
    assert read(f"n: 8\ninfo_set: {Path('set.txt').resolve()}", "codes/code.yaml").k == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n: 16\nwidth: 8", "has the key 'width', and a code's are n, k, "),
        ("model:\n  n: 16", "has the key 'model'"),
        ("k: 8", "must give the code's length"),
        ("nr: uci\nk: 30", "must give the code's length"),
        ("", "is empty"),
        ("n: 16\nn: 32", "repeated"),
        ("- 16\n- 8", "key: value"),
        ("n: 12", "power of two"),
        ("n: 16\nk: 17", "k must be"),
        ("n: 16\nrnti: 0x4601", "nr=dci"),
        ("nr: uci\nk: 30\nn: 64\ncrc: crc6", "no `crc` to choose"),
        ("n: 8\nk: 3\ninfo_set: [3, 5, 6, 7]", "has 4 positions"),
        ("n: 8\ninfo_set: lost.txt", "lost.txt"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    assert "code.yaml" in str(refusal.value)


def test_a_missing_file():
    with pytest.raises(InputError, match=r"code file lost\.yaml does not exist"):
        read_code("lost.yaml")
