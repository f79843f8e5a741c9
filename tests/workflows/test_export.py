"""An exported decoder decodes as the library does, in ONNX Runtime, in torch and by hand."""

from pathlib import Path

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from scipy.io import loadmat
from support.commands import ROOT, TINY, last_ckpt
from support.frames import frames

from onn_polar import InputError, NRCode, load_decoder


@pytest.fixture
def train(cli):
    odd = ["--model.n", 8, "--model.info_set", 0, 3, 5, 6, "--model.bit_reversed", "true"]
    short = ["--trainer.max_steps", 20, "--config", "callbacks/minimal.yaml"]
    return lambda *flags: cli("fit", *TINY, *odd, *short, *flags)


def assert_same_but_for_ties(decoder, y, bits):
    expected = decoder(y)
    differs = torch.as_tensor(bits) != expected
    first = differs & (differs.cumsum(dim=1) == 1)
    assert (decoder.soft(y)[first].abs() < 1e-5).all()
    assert first.sum() <= 3
    assert len(expected.unique(dim=0)) > 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--model.features binary", {}),
        ("--model.features signed --model.train_second_layer true", {}),
        (
            "--model.features support.own_classes.Counting",
            {"features": "support.own_classes.Counting"},
        ),
        ("--model support.own_classes.Deep", {"model": "support.own_classes.Deep"}),
    ],
)
def test_onnx_runtime_gives_the_same_bits_at_any_batch_size(cli, train, flags, named):
    train(*flags.split())
    cli(
        "export",
        "--ckpt_path",
        last_ckpt(),
        "--output",
        "d.onnx",
        *(f"--{k}={v}" for k, v in named.items()),
    )
    decoder, session = load_decoder(last_ckpt(), **named), InferenceSession("d.onnx")
    y = frames(decoder.code, 10_000, (-2.0, 6.0)).y
    parts = [session.run(["bits"], {"y": part.numpy()})[0] for part in y.split([1, 2, 9997])]
    assert_same_but_for_ties(decoder, y, np.concatenate(parts))
    assert str(ROOT).encode() not in Path("d.onnx").read_bytes()


def test_torch_export_takes_the_plain_module(checkpoint):
    decoder = load_decoder(checkpoint)
    y = frames(decoder.code, 3000, 1.0).y
    shapes = ({0: torch.export.Dim("frames")},)
    program = torch.export.export(decoder.as_module(), (y[:5],), dynamic_shapes=shapes)
    assert_same_but_for_ties(decoder, y, program.module()(y))


def scaled_by_the_docs(arrays, given):
    y = given.copy()
    for frame in y:
        others = np.sort(abs(frame)[(frame != 0) & (abs(frame) < abs(frame).max())])
        frame[:] = frame.clip(*others[len(others) // 2] * np.array([-2.5, 2.5]))
        frame *= arrays["amplitude"] / abs(frame).mean()
    return y


def decode_by_the_docs(arrays, y):
    """The manual's rule, literally: each input is built from its name."""
    y = scaled_by_the_docs(arrays, y)
    bits = np.zeros((len(y), len(arrays["info_set"])))
    for net, names in enumerate(arrays["inputs"]):
        x = bits @ arrays["generator"] % 2
        values = {f"y{i}": y[:, i] for i in range(y.shape[1])}
        values |= {f"c{i}": y[:, i] * (1 - 2 * x[:, i]) for i in range(y.shape[1])}
        values |= {f"sqrt({i})": np.full(len(y), i**0.5) for i in range(y.shape[1])}
        for column, position in enumerate(arrays["info_set"].astype(int)):
            values |= {f"u{position}": bits[:, column], f"s{position}": 1 - 2 * bits[:, column]}
        z = np.stack([values[name] for name in names.split()], axis=1)
        hidden = np.maximum(z @ arrays["first_layer"][net, :, : int(arrays["sizes"][net])].T, 0)
        bits[:, net] = hidden @ arrays["second_layer"][net] >= 0
    return bits


@pytest.mark.parametrize("features", ["binary", "signed", "coset"])
def test_the_weights_decode_by_the_documented_rule(cli, train, features):
    train("--model.features", features, "--model.train_second_layer", "true")
    decoder = load_decoder(last_ckpt())
    y = frames(decoder.code, 2000, 1.0).y
    for name, read in [("w.npz", np.load), ("w.mat", lambda path: loadmat(path, squeeze_me=True))]:
        cli("export", "--ckpt_path", last_ckpt(), "--output", name)
        assert_same_but_for_ties(decoder, y, decode_by_the_docs(read(name), y.numpy()))


@pytest.mark.parametrize(
    ("flags", "options", "cause"),
    [
        ("--model.features guided", "--output d.onnx", "SC passes"),
        ("--model.features guided", "--output d.mat", "SC passes"),
        ("--model.bits 3", "--output d.npz", "nets for bits [3] only"),
        (
            "--model support.own_classes.Deep",
            "--model support.own_classes.Deep --output d.npz",
            "nets of your own",
        ),
        pytest.param(
            "--model.features support.own_classes.Branching",
            "--features support.own_classes.Branching --output d.onnx",
            "depend on values",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "--model.features support.own_classes.Mixing",
            "--features support.own_classes.Mixing --output d.onnx",
            "mix frames",
            marks=pytest.mark.slow,
        ),
        ("", "--output d.pt", ".onnx, .npz, .mat"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(cli, train, flags, options, cause):
    train(*flags.split())
    *_, line = cli(
        "export", "--ckpt_path", last_ckpt(), *options.split(), status=2
    ).err.splitlines()
    assert cause in line
    assert not list(Path().glob("*d.*"))


def test_a_list_is_refused(checkpoint):
    with pytest.raises(InputError, match="list of 1"):
        load_decoder(checkpoint, 2).as_module()


@pytest.mark.slow
def test_a_dci_bank_resumes_and_exports_in_the_messages_order(cli):
    sizes = ["--model.nr=dci", "--model.k=12", "--model.n=60", "--model.rnti=0x4601"]
    cli("fit", *TINY, *sizes, "--model.features=coset", "--trainer.max_steps=20")
    cli("fit", "--ckpt_path", last_ckpt(), "--trainer.max_steps=25")
    assert "cannot change" in cli("fit", "--ckpt_path", last_ckpt(), "--model.rnti=1", status=2).err
    bank, code = load_decoder(last_ckpt()), NRCode("dci", 12, 60, 0x4601)
    y = frames(code, 100, 6.0).y
    assert bank.code == code
    assert code.positions != sorted(code.positions)
    cli("export", "--ckpt_path", last_ckpt(), "--output", "d.onnx")
    assert np.array_equal(InferenceSession("d.onnx").run(None, {"y": y.numpy()})[0], bank(y))
    cli("export", "--ckpt_path", last_ckpt(), "--output", "w.npz")
    saved, bits = np.load("w.npz"), np.zeros((100, 12))
    scaled = scaled_by_the_docs(saved, y.numpy())
    for net in np.argsort(saved["info_set"]):
        z = scaled * (1 - 2 * ((bits @ saved["generator"] + saved["offset"]) % 2))
        bits[:, net] = (
            np.maximum(z @ saved["first_layer"][net].T, 0) @ saved["second_layer"][net] >= 0
        )
    assert np.array_equal(bits, bank(y))

    contents = torch.load(last_ckpt())
    contents["onn_polar"]["code"]["parameters"]["rnti"] = 1
    torch.save(contents, "changed.ckpt")
    with pytest.raises(InputError, match="another code"):
        load_decoder("changed.ckpt")
