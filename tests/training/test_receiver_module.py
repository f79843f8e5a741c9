"""Training a receiver: its logs, resuming it, and a user's own channel."""

import pytest
import torch
from support.channels import through_channel
from support.commands import QUICK_RECEIVER, weights
from support.frames import block_errors
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import InputError, PolarDataModule, SCLDecoder, load_decoder


def test_tensorboard_has_the_usual_curves(receiver):
    tags = EventAccumulator(str(receiver.parent)).Reload().Tags()
    expected = {
        "train/loss",
        "train/mse_db",
        "val/mse_db",
        "val/information_rate_receiver",
        "val/gmi_receiver",
        "drift_max/bit_any",
        "gram_smallest/bit_any",
    }
    assert expected | {"val/bler_receiver", "val_6dB/bler_true-search8"} <= set(tags["scalars"])
    assert "val/error_rates" in tags["images"]


@pytest.fixture
def short_run(cli, short_fits):
    cli("transmit --n=32 --channel=dicode --ebno_db=4 --frames=300 --output=y.npy --messages=m.npy")
    files = ["--data.received", "y.npy", "--data.messages", "m.npy", "--model.schedule", "constant"]
    return [*QUICK_RECEIVER, "--model.n", 32, *files, "--trainer.val_check_interval", 10]


def test_a_resumed_run_ends_with_the_same_weights(cli, short_run):
    cli("fit", *short_run, "--trainer.max_steps", 20, "--trainer.default_root_dir", "whole")
    cli("fit", *short_run, "--trainer.max_steps", 10, "--trainer.default_root_dir", "parts")
    for config in ([], ["--config", "parts/version_0/config.yaml"]):
        cli("fit", "--ckpt_path", "parts/version_0/last.ckpt", *config, "--trainer.max_steps", 20)
    for version in (1, 2):
        assert torch.equal(
            weights(f"parts/version_{version}/last.ckpt"), weights("whole/version_0/last.ckpt")
        )


def test_a_channel_of_your_own_is_recorded_and_never_imported(cli, short_fits):
    channel = "support.own_classes.Quadrature(gain=1000)"
    data = [
        "--data.channel",
        channel,
        "--data.ebno_db=3",
        "--data.val_ebno_db=3",
        "--data.train_size=300",
        "--data.val_size=100",
    ]
    shown = cli("fit", *QUICK_RECEIVER, "--model.n", 32, *data, "--trainer.max_steps", 20)
    path = "runs/receiver/version_0/last.ckpt"
    assert channel in shown.out
    assert "--channel" in cli("simulate", "--decoders", path, "--ebno_db", 3, status=2).err
    assert "--data.channel" in cli("test", "--ckpt_path", path, status=2).err
    with pytest.raises(InputError, match="never imports"):
        PolarDataModule.load_from_checkpoint(path)
    assert PolarDataModule.load_from_checkpoint(path, channel=channel).train_size == 300
    decoder = load_decoder(path)
    frames = through_channel(decoder.code, 2000, "awgn", 3.0)
    best = block_errors(SCLDecoder(decoder.code)(frames.y, frames.noise_var), frames.messages)
    assert block_errors(decoder(1000j * frames.y), frames.messages) < 1.5 * best
