"""Files as oscilloscopes, sound cards and radios write them."""

import json
import struct
import wave
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat
from support.commands import bits_of
from support.recordings import CODE, coded, read
from support.samples import ML

from onn_polar import InputError, read_frames
from onn_polar.files.samples import table

Y = np.random.default_rng(0).normal(size=(40, 16)).clip(-3, 3).round(3)
Q = np.random.default_rng(1).normal(size=Y.shape).clip(-3, 3).round(3)
TIMES = (np.arange(Y.size) - 100) * 4e-6
ROWS = list(zip(TIMES, Y.ravel(), strict=True))
SETTINGS = ["Record Length,640", "Sample Interval,4e-06", ",", "Source,CH1", "Probe,10.0"]
SCOPES = {
    "keysight": ["x-axis,1", "second,Volt", *(f"{t * 1e6:+.3f}E-06,{v:+.5E}" for t, v in ROWS)],
    "siglent": [*SETTINGS, "Scale,20.0,,,", "Second,Volt", *(f"{t: .8f},{v}" for t, v in ROWS)],
    "rigol": [
        *("X,CH1,Start,Increment,", "Sequence,Volt,-4.0e-04,4.0e-06,"),
        *(f"{i},{v:e}," for i, (_, v) in enumerate(ROWS)),
    ],
    "lecroy": [
        *("LECROY,7,Waveform", "Segments,1,SegmentSize,640", "Segment,TrigTime,Since"),
        *("#1,01-Jan-2026 09:00:00,0", "Time,Ampl", *(f"{t:g},{v}" for t, v in ROWS)),
    ],
    "tektronix": [
        f"{setting},,{t:017.12f},{v:10.5f},"
        for setting, (t, v) in zip(SETTINGS + [","] * Y.size, ROWS, strict=False)
    ],
    "logger": [
        *("Rate,10", "Time,Volt"),
        *(f"2026-01-05 09:00:{i % 60:02},{v}" for i, (_, v) in enumerate(ROWS)),
    ],
    "time last": ["Volt;Time", *(f"{v};{t:.6f}".replace(".", ",") for t, v in ROWS)],
    "index and time": [f"{i + 1}\t{t:g}\t{v}" for i, (t, v) in enumerate(ROWS)],
}


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", 2000)


def saved(lines, name="y.csv"):
    Path(name).write_text("\n".join(lines) + "\n", newline="\r\n")
    return name


def assert_frames(name, expected=Y, atol=1e-6, **options):
    np.testing.assert_allclose(read_frames(name, 16, **options), expected, atol=atol)


@pytest.mark.parametrize("maker", SCOPES)
def test_a_scopes_table(maker):
    assert_frames(saved(SCOPES[maker]))


@pytest.mark.parametrize("maker", sorted(SCOPES.keys() - {"logger"}))
@pytest.mark.parametrize(("place", "lost"), [(20, 1), (500, 16), (630, 3)])
def test_lost_rows_are_refused_with_their_line(maker, place, lost):
    lines = SCOPES[maker]
    with pytest.raises(InputError, match=rf"line {place + 1}: column \d has a gap"):
        read_frames(saved(lines[:place] + lines[place + lost :]), 16)


def test_a_gap_is_found_beside_a_picked_column_and_in_a_matrix():
    with pytest.raises(InputError, match="line 101: column 4 has a gap"):
        read_frames(saved(np.delete(SCOPES["tektronix"], range(100, 116))), 16, columns=5)
    savemat("y.mat", {"trace": np.array(ROWS)})
    assert_frames("y.mat", key="trace")
    np.save("y.npy", np.delete(ROWS, range(32, 48), axis=0))
    with pytest.raises(InputError, match="row 33: column 1 has a gap"):
        read_frames("y.npy", 16)


def test_frames_with_a_gap_in_their_index_are_read_only_when_picked():
    np.savetxt("y.csv", np.c_[np.delete(range(41), 30), Y], "%g", ",")
    with pytest.raises(InputError, match=r"line 31: column 1 has a gap\. It goes from 29 to 31"):
        read_frames("y.csv", 16)
    assert_frames("y.csv", columns="2:17")


@pytest.mark.parametrize(
    "times",
    [
        [f"{t:.6f}" for t in np.arange(Y.size) / 48_000],
        [f"{t:.6g}" for t in 0.999 + np.arange(Y.size) * 2e-6],
        [f"{1.7e9 + t:.4f}" for t in np.arange(Y.size) / 1000],
        [*range(320), *range(320)],
    ],
    ids=["rounded", "too few digits", "epoch", "joined"],
)
def test_what_is_no_gap(times):
    assert_frames(saved(f"{t},{v}" for t, v in zip(times, Y.ravel(), strict=True)))


def test_frames_may_come_at_any_time():
    np.savetxt("y.csv", np.c_[np.cumsum(np.abs(Q[:, 0]) + 0.01), Y], "%g", ",")
    assert_frames("y.csv")


@pytest.mark.parametrize("name", ["y.csv", "y.npy", "y.wav"])
def test_two_signals_are_never_joined_unasked(name):
    y, messages = coded(30)
    both = np.c_[1.0 - 2 * CODE.encode(messages).ravel(), y.ravel()].astype("f4")
    np.savetxt("y.csv", both, delimiter=",", header="CH1,CH2", comments="")
    np.save("y.npy", both)
    soundfile.write("y.wav", both, 8000, "FLOAT")
    with pytest.raises(
        InputError, match=r"(one or more of its columns|two channels).*`data\.columns=2`"
    ):
        read(received=name, messages=messages)
    with pytest.raises(InputError, match=r"one or more of its columns|two channels"):
        read_frames(name, 64, values=2)
    assert np.array_equal(read(received=name, messages=messages, columns=2).take([7]).y, y[[7]])
    assert np.array_equal(read_frames(name, 64, values=2, columns="2,1")[..., 0], y)


def test_signals_in_rows():
    y, messages = coded(40)
    both = np.stack([1.0 - 2 * CODE.encode(messages).ravel(), y.ravel()])
    with pytest.raises(InputError, match="layout=columns"):
        read(received=both, messages=messages)
    np.savetxt("both.txt", both)
    for received in (both, "both.txt"):
        found = read(received=received, messages=messages, layout="columns", columns=2)
        assert np.array_equal(found.take([7]).y, y[[7]])


def test_frames_in_columns_or_rows_with_labels():
    frames = np.r_[np.abs(Y[:1]), Y[1:20]]  # the first is the all-zero word
    np.save("y.npy", frames.T)
    assert_frames("y.npy", frames)
    for labels in (Q[:16, :8] > 0, 5.5 + Q[:16, :2]):
        np.save("y.npy", np.c_[Y[:16], labels])
        with pytest.raises(InputError, match="along its rows or down its columns"):
            read_frames("y.npy", 16)


def test_a_column_that_is_not_picked_may_be_damaged():
    lines = [f"{t:g},{'' if i % 50 == 9 else -v},{v}" for i, (t, v) in enumerate(ROWS)]
    assert_frames(saved(["Time,CH1,CH2", *lines]), columns=3)


@pytest.mark.parametrize("columns", [0, "3:2", "a", "2:", 3])
def test_columns_that_are_not_there(columns):
    with pytest.raises(InputError, match=r"counts from 1|no numbers past column 2"):
        read_frames(saved(SCOPES["keysight"]), 16, columns=columns)


def test_a_comma_between_whole_numbers():
    i, q = (np.round(178 + 20 * part).astype(int) for part in (Y, Q))
    lines = [f"{a},{b}" for a, b in zip(i.ravel(), q.ravel(), strict=True)]
    for header in (["I,Q"], []):
        assert_frames(saved(header + lines), q, columns=2)
        with pytest.raises(InputError, match="rows of 2 values"):
            read_frames("y.csv", 16)
    assert_frames(saved(["Volt, CH1", *(str(v).replace(".", ",") for v in Y.ravel())]))


def test_counts_with_no_sign_are_not_decoded_as_zeros(cli):
    np.savetxt("y.csv", 128 + 40 * np.sign(Y) + np.round(8 * Q), "%d", ",")
    assert "Subtract their midpoint" in cli(*ML, "--input", "y.csv", status=2).err
    np.savetxt("y.csv", 1 + Q / 4, "%g", ",")
    assert not bits_of(cli(*ML, "--input", "y.csv")).any()


def test_thousands_are_not_taken_for_fractions():
    with pytest.raises(InputError, match="is not a number"):
        read_frames(saved(";".join(f"{1000 * v:,.0f}" for v in row) for row in Y), 16)


@pytest.mark.parametrize(
    ("subtype", "form", "atol"),
    [
        ("PCM_U8", "WAV", 2**-7),
        ("PCM_24", "WAVEX", 1e-6),
        ("PCM_32", "RF64", 1e-6),
        ("FLOAT", "WAV", 1e-6),
        ("DOUBLE", "WAV", 1e-6),
        ("ULAW", "WAV", 0.02),
        ("PCM_24", "FLAC", 1e-6),
    ],
)
def test_a_sound_in_any_sample_type(subtype, form, atol):
    soundfile.write("capture", Y.ravel() / 4, 8000, subtype, format=form)
    assert_frames("capture", Y / 4, atol)


def test_a_sound_that_is_cut_or_was_piped():
    with wave.open("y.wav", "wb") as sound:
        sound.setparams((2, 2, 48_000, 0, "NONE", ""))
        sound.writeframes(np.round(np.dstack([Q, Y]) * 2**13).astype("<i2").tobytes())
    assert_frames("y.wav", Y / 4, 2**-15, columns=2)
    whole = Path("y.wav").read_bytes()
    Path("y.wav").write_bytes(whole[:40] + struct.pack("<I", 0x7FFFF000) + whole[44:])
    assert_frames("y.wav", Y / 4, 2**-15, columns=2)
    Path("y.wav").write_bytes(whole[:-64])
    with pytest.raises(InputError, match="truncated"):
        read_frames("y.wav", 16, columns=2)


@pytest.mark.parametrize(
    ("name", "dtype", "zero"),
    [("y.cu8", "u1", 127.5), ("y.cs8", "i1", 0), ("y.cs16", "<i2", 0), ("y.SC16", "<i2", 0)],
)
def test_a_radios_raw_file(name, dtype, zero):
    counts = np.round(40 * np.dstack([Y, Q]) + zero)
    counts.astype(dtype).tofile(name)
    full = 2**15 if "16" in name else 2**7
    assert np.array_equal(read_frames(name, 16), (counts - zero) @ [1, 1j] / full)
    Path(name).write_bytes(Path(name).read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        read_frames(name, 16)


@pytest.mark.parametrize("names", ["r,i", "I,Q", "Re,Im", "imag,real"])
def test_hdf5s_compound_samples(names):
    parts = [np.round(100 * part).astype("i2") for part in (Y, Q)]
    with h5py.File("y.h5", "w") as file:
        file["iq"] = np.rec.fromarrays(parts[:: -1 if names[0] == "i" else 1], names=names)
    assert_frames("y.h5", parts[0] + 1j * parts[1])


@pytest.mark.parametrize(
    ("number", "between", "around"),
    [
        ("{:g}{:+g}i", " ", "y = [{}];"),
        ("{:g}{:+g}i", ",", "{}"),
        ("{:g}+{:g}i", "\t", "{}"),
        ("{:.4f} + {:.4f}i", "  ", "y =\n\n{}"),
        ("{:.4f} + {:.4f}i", ", ", "y = [{}];"),
    ],
)
def test_complex_numbers_as_matlab_prints_them(number, between, around):
    rows = (between.join(map(number.format, *pair)) for pair in zip(Y, Q, strict=True))
    assert_frames(saved([around.format("\n".join(rows).replace("+ -", "- "))]), Y + 1j * Q)


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def matrix(kind, name, *parts, shape=None):
    sizes = element(5, struct.pack("<ii", *shape)) if shape else b""
    return element(
        14, element(6, struct.pack("<II", kind, 0)) + sizes + element(1, name) + b"".join(parts)
    )


@pytest.mark.parametrize("kind", [b"string", b"table", b"datetime"])
def test_a_mat_file_with_an_object(kind):
    """An object has no shape. Its contents are bytes with no name, at the end of the file."""
    savemat("y.mat", {"y": Y})
    handle = matrix(13, b"", element(6, bytes(24)), shape=(6, 1))
    held = matrix(17, b"note", element(1, b"MCOS"), element(1, kind), handle)
    contents = matrix(9, b"", element(2, bytes(range(160))), shape=(1, 160))
    plain = Path("y.mat").read_bytes()
    Path("y.mat").write_bytes(plain[:128] + held + plain[128:] + contents)
    assert_frames("y.mat")
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["y"], file["note"] = Y.T, np.arange(2, 18, dtype="u4")[:, None]
        file["note"].attrs["MATLAB_class"] = np.bytes_(kind)
    assert_frames("new.mat", format="mat")


def save_sigmf(captures, header=b"", channels=(Y,), **fields):
    samples = np.dstack(channels).astype("<f4").reshape(Y.size, -1)
    Path("y.dat").write_bytes(
        b"".join(header + part.tobytes() for part in np.split(samples, [100]))
    )
    fields |= {"datatype": "rf32_le", "version": "1.2.0", "dataset": "y.dat"}
    captures = [{"header_bytes": len(header), **capture} for capture in captures]
    named = [{f"core:{key}": value for key, value in each.items()} for each in (fields, *captures)]
    meta = {"global": named[0], "captures": named[1:], "annotations": []}
    Path("y.sigmf-meta").write_text(json.dumps(meta))


@pytest.mark.parametrize("first", [0, 48])
def test_sigmf_with_an_offset_and_headers(first):
    save_sigmf([{"sample_start": first}, {"sample_start": first + 100}], b"header", offset=48)
    assert_frames("y.sigmf-meta")
    with zipfile.ZipFile("y.sigmf.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("y.dat", "y.sigmf-meta"):
            archive.write(name, f"y/{name}")
            Path(name).unlink()
    assert_frames("y.sigmf.zip")


def test_sigmf_with_two_channels_or_lost_samples():
    save_sigmf([{"sample_start": 0}], channels=(Q, Y), num_channels=2)
    assert_frames("y.sigmf-meta", columns=2)
    save_sigmf([{"sample_start": 0, "global_index": 5}, {"sample_start": 100, "global_index": 112}])
    with pytest.raises(InputError, match="7 samples are lost before sample 100"):
        read_frames("y.sigmf-meta", 16)
