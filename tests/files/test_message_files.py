"""Messages as hex, as packed bytes, and as AFF3CT dumps them."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import bits_of
from support.recordings import CODE as LONG
from support.recordings import coded, read
from support.samples import BITS, CODE, ML, SENT, Y

from onn_polar import InputError, read_frames


def messages(k, frames=50):
    return np.random.default_rng(k).integers(2, size=(frames, k))


def numbers(bits, padding=0):
    return [int("".join(map(str, row)), 2) << padding for row in bits]


def as_bytes(bits):
    padding = -bits.size % 8
    return numbers([bits.ravel()], padding)[0].to_bytes((bits.size + padding) // 8)


def read_packed(name, k):
    return read_frames(name, k, input_type="bits", format="packed")


def read_text(text, k, name="m.txt", **options):
    Path(name).write_text(text)
    return read_frames(name, k, input_type="bits", **options)


@pytest.mark.parametrize("k", [1, 3, 4, 8, 11, 12, 16, 45])
@pytest.mark.parametrize("frames", [1, 50])
@pytest.mark.parametrize(("name", "prefix"), [("m.txt", "0x"), ("m.hex", "0x"), ("m.hex", "")])
def test_hex_with_each_frame_filled_up_to_whole_bytes(k, frames, name, prefix):
    bits = messages(k, frames)
    lines = [f"{prefix}{n:0{-(-k // 8) * 2}X}\n" for n in numbers(bits, -k % 8)]
    assert np.array_equal(read_text("".join(lines), k, name), bits)


M = messages(16)
DATA, NUMBERS = as_bytes(M), numbers(M)
HABITS = {
    "hex()": "\n".join(map(hex, NUMBERS)),
    "%x": "".join(f"{n:x}\n" for n in NUMBERS),
    "bin()": "\n".join(map(bin, NUMBERS)),
    "one line": DATA.hex(),
    "bytes": "\n".join(DATA[i : i + 16].hex(" ") for i in range(0, 100, 16)),
    "xxd -p": "\n".join(DATA[i : i + 30].hex() for i in range(0, 100, 30)),
    "xxd": "".join(f"{i:08x}: {DATA[i : i + 16].hex(' ', -2)}  ab.d\n" for i in range(0, 100, 16)),
    "C": "unsigned char m[] = {\n" + ", ".join(f"{b:#04x}" for b in DATA) + "\n};\nint size = 100;",
    "list": str([hex(byte) for byte in DATA]),
    "Verilog": "// memory\n@0000\n" + "".join(f"16'h{n:04X}\n" for n in NUMBERS),
    "with ids": "Run 3\nid,data\n" + "".join(f"{i},{n:04X}\n" for i, n in enumerate(NUMBERS)),
    "marked": "id;data\n" + "".join(f"{i};0x{n:04X};ok\n" for i, n in enumerate(NUMBERS)),
    "ids last": "bits,id\n" + "".join(f"{n:016b},{i}\n" for i, n in enumerate(NUMBERS)),
    "ids like bits": "".join(f"{i},{n:016b}\n" for i, n in enumerate(NUMBERS, 970)),
    "groups": "".join(f"{n >> 8:08b} {n & 255:08b}\n" for n in NUMBERS),
}


@pytest.mark.parametrize("habit", HABITS)
def test_other_ways_to_spell_bits(habit):
    assert np.array_equal(read_text(HABITS[habit], 16), M)


def test_whole_digits_need_no_padding_and_a_column_can_be_picked():
    bits = messages(12)
    assert np.array_equal(read_text("".join(f"{n:#x}\n" for n in numbers(bits)), 12), bits)
    text = "".join(f"0x{n:03x},0xffff\n" for n in numbers(bits))
    assert np.array_equal(read_text(text, 12, columns=1), bits)


@pytest.mark.parametrize(
    ("text", "k", "cause"),
    [
        ("0x0ABC\n0x0123\n", 12, "frame 1: its 12 bits must come first"),
        ("0x5A3\n0x21\n0x7F1\n", 11, "line 2: 2 digits"),
        ("0xAB\n0xG1\n0xCD\n", 8, "line 2: '0xG1' is not hex"),
        ("0xAB\nlost\n0xCD\n", 8, "line 2: text in the middle"),
        ("0xAB\n0xCD\n0xEF\n", 16, "truncated"),
        ("0xABCD\n0x1234\n0xEF", 16, "truncated"),
        ("00000000  ab cd 12 34  |...4|\n00000004\n", 32, "addresses"),
        (":02000000ABCD86\n:00000001FF\n", 8, "addresses"),
        ("0110\n011\n1010\n", 4, "line 2: 3 digits"),
        ("01x0\n0110\n1010\n", 4, "line 1"),
    ],
)
def test_unclear_strings_are_refused(text, k, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text, k)


@pytest.mark.parametrize("k", [5, 8, 11, 12, 45])
@pytest.mark.parametrize("frames", [3, 51, 4100])
def test_packed_bytes(k, frames):
    bits = messages(k, frames)
    bits[-1, -1] = 1
    Path("m.bin").write_bytes(data := as_bytes(bits))
    assert np.array_equal(read_packed("m.bin", k), bits)
    if frames > 3:
        Path("rows.bin").write_bytes(b"".join(map(as_bytes, bits)))
        assert np.array_equal(read_packed("rows.bin", k), bits)
    if k > 12:
        Path("cut.bin").write_bytes(data[:-1])
        with pytest.raises(InputError, match="truncated"):
            read_packed("cut.bin", k)


def test_zeros_that_could_be_a_frame_or_padding():
    Path("m.bin").write_bytes(b"\xab\xc0")
    with pytest.raises(InputError, match="only fill up its last byte"):
        read_packed("m.bin", 4)


def test_a_packed_reference_and_recording(cli):
    np.save("y.npy", Y)
    Path("m.bin").write_bytes(as_bytes(SENT))
    args = [*ML, "--input", "y.npy", "--reference", "m.bin"]
    assert "packed" in cli(*args, status=2).err
    errors = (BITS != SENT).any(axis=1).sum()
    assert f"Block errors: {errors} of 600" in cli(*args, "--reference_format", "packed").err
    y, sent = coded(30)
    Path("x.bin").write_bytes(as_bytes(LONG.encode(sent)))
    found = read(received=y, sent="x.bin", bits_format="packed").take([29])
    assert np.array_equal(found.messages, sent[[29]])


def dump(path, bits, *more):
    """As its error tracker does, with a blank line after each part."""
    parts = [len(bits), bits.shape[1], *more, *(" ".join(map(str, row)) + " " for row in bits)]
    Path(path).write_text("".join(f"{part}\n\n" for part in parts))


def test_aff3cts_noise_is_added_to_its_codewords(cli):
    words = CODE.encode(SENT)
    noise = (Y - (1 - 2 * words)).astype("<f4")
    Path("e.chn").write_bytes(np.uint32(Y.shape).tobytes() + noise.tobytes())
    assert "only the noise" in cli(*ML, "--input", "e.chn", status=2).err
    dump("e.enc", words, "8 ")
    dump("e.src", SENT)
    assert np.array_equal(bits_of(cli(*ML, "--input", "e.chn", "--reference", "e.src")), BITS)
    assert np.array_equal(read_frames("e.enc", 16, input_type="bits"), words)
    assert ".src" in cli(*ML, "--input", "e.chn", "--reference", "e.enc", status=2).err
    dump("e.enc", words[:-1], "8 ")
    assert "differ in their number" in cli(*ML, "--input", "e.chn", status=2).err
