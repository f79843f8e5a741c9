"""`predict`: its kinds of input and its outputs."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import loadmat
from support.codes import AS_UCI, UCI
from support.commands import bits_of
from support.frames import frames, save_frames
from support.samples import BITS, CODE, ML, SENT, Y

from onn_polar import (
    InputError,
    MLDecoder,
    NRCode,
    PolarCode,
    SCLDecoder,
    load_decoder,
    read_frames,
)
from onn_polar.workflows.predict import predict

pytestmark = pytest.mark.usefixtures("small_blocks")


def test_standard_input_to_standard_output(cli, monkeypatch):
    text = " ".join(map(str, Y[:3].ravel())).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text))))
    assert np.array_equal(bits_of(cli(*ML, "--input", "-")), BITS[:3])


def test_an_input_that_is_given_twice_is_refused(cli):
    np.save("y.npy", Y)
    assert "--input is given twice" in cli(*ML, "--input", "a.npy", "--input=y.npy", status=2).err


def test_outputs_in_every_format(cli, checkpoint):
    np.save("y.npy", Y)
    decoder = load_decoder(checkpoint, 2)
    readers = {
        "npy": lambda p, _: np.load(p),
        "csv": lambda p, _: np.loadtxt(p, "f4", delimiter=","),
        "mat": lambda p, name: loadmat(p)[name],
    }
    for suffix, read in readers.items():
        outputs = ["--output", f"new/b.{suffix}", "--soft_output", f"s.{suffix}"]
        cli("predict", "--ckpt_path", checkpoint, "--list_size", 2, "--input", "y.npy", *outputs)
        assert np.array_equal(read(f"new/b.{suffix}", "bits"), decoder(Y))
        assert np.array_equal(read(f"s.{suffix}", "soft"), decoder.soft(Y))


@pytest.mark.parametrize(("kind", "sign"), [("llr", 1), ("logits", -1)])
def test_llrs_and_logits(cli, checkpoint, kind, sign):
    llr = 2 * Y.astype(float) / 10**-0.5
    llr[0] = np.inf * (1 - 2 * CODE.encode(SENT[0]))
    np.save("llr.npy", sign * llr)
    args = ["predict", "--ckpt_path", checkpoint, "--input", "llr.npy"]
    result = cli(*args, "--input_type", kind, "--ebno_db", 5)
    assert np.array_equal(bits_of(result), [SENT[0], *load_decoder(checkpoint)(Y[1:])])
    assert "16 infinite values" in result.err
    assert "warning" not in result.err
    assert cli(*args, "--input_type", kind).out == result.out
    assert "frame 1, value 1 is" in cli(*args, status=2).err


def test_an_input_is_never_overwritten(cli):
    np.save("y.npy", Y)
    np.save("m.npy", SENT[:-1])
    Path("link.npy").symlink_to("y.npy")
    for output in ("./y.npy", "link.npy", "m.npy"):
        assert (
            "also an input"
            in cli(
                *ML, "--input", "y.npy", "--reference", "m.npy", "--output", output, status=2
            ).err
        )
    assert (
        "600 frames, but the reference has 599"
        in cli(*ML, "--input", "y.npy", "--reference", "m.npy", status=2).err
    )


def test_llrs_of_a_broadcast_need_no_noise_level(cli):
    code = NRCode("bch")
    y, sent, noise_var = save_frames(code, 40, 2.0)
    np.save("llr.npy", 2 * y / noise_var[:, None])
    done = cli(
        *("predict", "--decoder", "scl8", "--nr", "bch", "--input_type", "llr"),
        *("--input", "llr.npy", "--output", "bits.npy", "--crc_output", "ok.npy"),
    )
    right = (np.load("bits.npy") == sent.numpy()).all(axis=1)
    assert 20 < right.sum() < 40
    assert np.load("ok.npy").tolist() == right.tolist()
    assert f"CRC passed: {right.sum()} of 40" in done.out
    assert "arning" not in done.err


@pytest.mark.parametrize("name", ["q.npy", "q.csv", "q.cf32"])
def test_qpsk_files(cli, name):
    y, _, noise_var = save_frames(UCI, ebno_db=2.0)
    symbols = (torch.complex(y[:, ::2], y[:, 1::2]) / 2**0.5).numpy()
    {"q.npy": np.save, "q.csv": np.savetxt, "q.cf32": lambda n, a: a.tofile(n)}[name](name, symbols)
    done = cli(
        "predict", "--decoder=scl4", *AS_UCI, "--ebno_db=2", "--input", name, "--output=b.npy"
    )
    assert np.array_equal(np.load("b.npy"), SCLDecoder(UCI, 4)(y, noise_var))
    assert "gain" not in done.err
    assert read_frames(name, 64, input_type="qpsk") == pytest.approx(y.numpy(), abs=1e-5)


def test_looking_for_qpsk_leaves_no_trace_and_obeys_the_input_type(cli):
    y, sent, _ = save_frames(NRCode("uci", 32, 64))
    np.savez("both.npz", y=y, sent=sent)
    y.numpy().astype(np.complex64).tofile("bpsk.cf32")
    options = ["predict", "--decoder=scl2-minsum", "--nr=uci", "--k=32", "--n=64"]
    for name in ("y.npy", "both.npz"):
        assert "arning" not in cli(*options, "--input", name).err
    assert "200 of 200" in cli(*options, "--input=bpsk.cf32", "--input_type=symbols").err


def test_qpsk_where_it_is_not_expected_is_named(cli):
    y, _, _ = save_frames(UCI)
    np.save("q.npy", torch.complex(y[:, ::2], y[:, 1::2]))
    done = cli("predict", "--decoder=sc-minsum", "--n=64", "--input=q.npy", status=2)
    assert "--input_type qpsk" in done.err
    sizes = ["--model.nr=uci", "--model.k=30", "--model.n=64"]
    files = ["--data.received=q.npy", "--data.messages=sent.npy"]
    assert (
        "modulation qpsk" in cli("fit", "-c", "configs/receiver.yaml", *sizes, *files, status=2).err
    )


def test_predict_writes_bits_and_calibrated_llrs(cli, receiver):
    code = ["--n", 128, "--k", 64, "--construction", "5g"]
    cli("transmit --ebno_db=6 --output=y.npy --messages=m.npy", "--ckpt_path", receiver, *code)
    files = ["--input", "y.npy", "--output", "b.npy"]
    cli("predict", "--ckpt_path", receiver, *code, *files, "--llr_output", "llr.npy")
    messages, llr = np.load("m.npy"), np.load("llr.npy")
    assert (np.load("b.npy") != messages).any(axis=1).sum() < 40
    wrong = (llr < 0) != PolarCode.construct(128, 64, "5g").encode(messages)
    assert wrong.mean() == pytest.approx((1 / (1 + np.exp(abs(llr)))).mean(), rel=0.1)
    np.save("loud.npy", 5 * np.load("y.npy"))
    loud = ["--ckpt_path", receiver, *code, "--input", "loud.npy", "--output", "b.npy"]
    assert "Corrected a gain of" in cli("predict", *loud).err
    assert (np.load("b.npy") != messages).any(axis=1).sum() < 40
    assert "warning" not in cli("predict", *loud, "--scale", 0.2).err
    for option in (["--soft_output", "s.npy"], ["--input_type", "llr"], ["--ebno_db", 3]):
        cli("predict", "--ckpt_path", receiver, *code, *files, *option, status=2)


def test_read_frames_and_predict(code):
    y, messages, _ = (part.numpy() for part in frames(code, 40, 2.0))
    np.savetxt("y.csv", y, delimiter=";", header="capture")
    np.savez("both.npz", logits=np.where(y > 2, -np.inf, -y).T, m=messages)
    assert np.array_equal(read_frames("y.csv", n=16), y)
    assert np.array_equal(read_frames(Path("both.npz"), 8, input_type="bits"), messages)
    assert np.array_equal(
        read_frames("both.npz", 16, input_type="logits"), np.where(y > 2, np.inf, y)
    )
    for options, cause in [({}, "only LLRs may be infinite"), ({"layout": "row"}, "rows, columns")]:
        with pytest.raises(InputError, match=cause) as caught:
            read_frames("both.npz", 16, **options)
        assert "--" not in str(caught.value)
    # A notebook's standard output takes text alone.
    with contextlib.redirect_stdout(io.StringIO()) as out:
        found = predict("y.csv", decoder="ml", n=16, reference="both.npz")
    bits = np.loadtxt(out.getvalue().splitlines(), delimiter=",")
    assert np.array_equal(bits, MLDecoder(code)(y))
    assert found.rates["bit_errors"] == (bits != messages).sum()


@pytest.mark.parametrize("k", [3, 8, 13])
@pytest.mark.parametrize("name", ["m.hex", "m.bin"])
def test_messages_as_hex_or_packed_bytes_come_back(cli, name, k):
    code = f"--n 16 --k {k}"
    cli(f"transmit {code} --ebno_db 20 --frames 41 --output y.npy --messages", name)
    packed = ["--reference_format=packed"] if name == "m.bin" else []
    files = ["--input=y.npy", "--reference", name, "--output", f"out{name}", *packed]
    assert "Block errors: 0 of 41" in cli(f"predict {code} --decoder sc-minsum", *files).out
    assert Path(f"out{name}").read_bytes() == Path(name).read_bytes()
