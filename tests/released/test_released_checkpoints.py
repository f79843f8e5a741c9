"""Each release's checkpoints and configs open, decode as they did, and train. See record.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import bits_of, weights

from onn_polar import BitwiseONNModule, ReceiverModule
from onn_polar.files.checkpoints.header import FORMAT_VERSION
from onn_polar.files.checkpoints.reader import read_checkpoint

CHECKPOINTS = sorted(Path(__file__).parent.glob("*/*.ckpt"))
NEW = "new/version_0/last.ckpt"


@pytest.fixture(params=CHECKPOINTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def saved(request, short_fits):
    """A checkpoint, in a copy of its release's folder."""
    shutil.copytree(request.param.parent, ".", dirs_exist_ok=True)
    return Path(request.param.name)


def test_every_format_version_has_a_release():
    versions = {torch.load(path)["onn_polar"]["format_version"] for path in CHECKPOINTS}
    assert versions == set(range(1, FORMAT_VERSION + 1))


def test_it_decodes_the_stored_frames_as_its_release_did(cli, saved):
    stored = np.load(saved.with_suffix(".npz"))
    soft = "llr" if "llr" in stored else "soft"
    np.save("y.npy", stored["y"])
    found = cli(f"predict --input y.npy --{soft}_output soft.npy --ckpt_path", saved)
    assert np.array_equal(bits_of(found), stored["bits"])
    np.testing.assert_allclose(np.load("soft.npy"), stored[soft], atol=1e-4)
    found = cli("predict --input y.npy --list_size 2 --ckpt_path", saved)
    assert np.array_equal(bits_of(found), stored["bits_of_list_2"])


def test_it_opens_with_every_weight_and_setting(saved):
    contents = torch.load(saved)
    kind = ReceiverModule if saved.stem.startswith("receiver") else BitwiseONNModule
    module = kind.load_from_checkpoint(saved)
    torch.testing.assert_close(
        dict(module.state_dict()), dict(contents["state_dict"]), rtol=0, atol=0
    )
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
    assert 0 < (weights(NEW) - weights(saved)).norm() < 0.1 * weights(saved).norm()
    [before], [after] = (each.contents["optimizer_states"] for each in (old, new))
    for number, state in before["state"].items():
        assert "step" not in state or after["state"][number]["step"] == old.step + 2


def test_its_config_trains_a_run_with_the_same_settings(cli, saved):
    old, new = read_checkpoint(saved), fit(cli, "--config", saved.with_suffix(".yaml"), steps=2)
    assert (new.step, new.code) == (2, old.code)
    assert new.model.items() >= old.model.items()
    assert new.data.items() >= old.data.items()
