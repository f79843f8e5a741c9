"""Each release's checkpoints and configs open, decode as they did, and train. See record.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import bits_of, weights

from onn_polar import BitwiseONNModule, ReceiverModule, load_decoder
from onn_polar.files.checkpoints.header import FORMAT_VERSION
from onn_polar.files.checkpoints.reader import read_checkpoint

CHECKPOINTS = sorted(Path(__file__).parent.glob("*/*.ckpt"))
NEW = "new/version_0/last.ckpt"


@pytest.fixture(params=CHECKPOINTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def saved(request, short_fits):
    """A checkpoint, in a copy of its release's folder."""
    shutil.copytree(request.param.parent, ".", dirs_exist_ok=True)
    return Path(request.param.name)


def test_every_earlier_format_version_has_a_release():
    versions = {torch.load(path)["onn_polar"]["format_version"] for path in CHECKPOINTS}
    assert versions >= set(range(1, FORMAT_VERSION))


def test_it_decodes_the_stored_frames_as_its_release_did(saved):
    stored, checkpoint = np.load(saved.with_suffix(".npz")), read_checkpoint(saved)
    y, decoder = torch.from_numpy(stored["y"]), checkpoint.decoder(normalize=False)
    bits = decoder.verdicts(y).bits
    assert np.array_equal(bits, stored["bits"])
    if "llr" in stored:
        np.testing.assert_allclose(decoder.soft_bits(y), stored["llr"], atol=1e-4)
    else:
        np.testing.assert_allclose(
            decoder.estimates(y, bits).clamp(-1, 1), stored["soft"], atol=1e-4
        )
    with_list = checkpoint.decoder(2, normalize=False)
    assert np.array_equal(with_list.verdicts(y).bits, stored["bits_of_list_2"])


def test_it_takes_any_gain_with_no_new_training(cli, saved):
    y = np.load(saved.with_suffix(".npz"))["y"]
    usual = load_decoder(saved)(y)
    for gain in (64, 1 / 64):
        np.save("y.npy", gain * y)
        same = (bits_of(cli("predict --input y.npy --ckpt_path", saved)) == usual).all(axis=1)
        # A learned channel's gain is measured, and these are only 30 frames.
        assert same.mean() >= (0.8 if load_decoder(saved).values else 1)


def test_its_training_frames_are_left_out(cli):
    shutil.copytree(Path(__file__).parent / "76eed52", ".", dirs_exist_ok=True)
    files = "--data.received recording/y.npy --data.messages recording/messages.npy"
    err = cli(f"test --ckpt_path receiver_of_recording.ckpt {files}").err
    assert "only frames 92 to 160" in err


def test_it_opens_with_every_weight_and_setting(saved):
    contents = torch.load(saved)
    kind = ReceiverModule if saved.stem.startswith("receiver") else BitwiseONNModule
    module = kind.load_from_checkpoint(saved)
    weights = {name: v for name, v in module.state_dict().items() if ".volterra." not in name}
    torch.testing.assert_close(weights, dict(contents["state_dict"]), rtol=0, atol=0)
    assert not module.baselines or set(module.baselines.fitted) == {
        "aligned",
        "equaliser",
        "linear",
    }
    assert module.hparams.items() >= contents["hyper_parameters"].items()


def fit(cli, *args, steps):
    limits = f"--trainer.max_steps {steps} --trainer.limit_val_batches 0"
    cli(f"fit {limits} --trainer.default_root_dir new", *args)
    return read_checkpoint(NEW)


def test_it_resumes_from_its_weights_and_its_optimisers_state(cli, saved):
    old = read_checkpoint(saved)
    new = fit(cli, "--ckpt_path", saved, steps=old.step + 2)
    assert (new.step, new.code) == (old.step + 2, old.code)
    assert new.model.items() >= old.model.items()
    assert new.data.items() >= old.data.items()
    # Two more steps move the weights little, where a fresh start would be far from them.
    share = 0.2 if old.data.get("train_size") else 0.1  # a fixed set is drawn anew
    assert 0 < (weights(NEW) - weights(saved)).norm() < share * weights(saved).norm()
    [before], [after] = (each.contents["optimizer_states"] for each in (old, new))
    for number, state in before["state"].items():
        assert "step" not in state or after["state"][number]["step"] == old.step + 2


def test_its_config_trains_a_run_with_the_same_settings(cli, saved):
    old, new = read_checkpoint(saved), fit(cli, "--config", saved.with_suffix(".yaml"), steps=2)
    assert (new.step, new.code) == (2, old.code)
    assert new.model.items() >= old.model.items()
    assert new.data.items() >= old.data.items()
