"""`pretrained:NAME` and `last`, wherever a checkpoint is named."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from support.commands import ROOT
from support.frames import block_errors, frames, save_frames

from onn_polar import MLDecoder, load_decoder, read_results
from onn_polar.files.checkpoints.names import checkpoint_file
from onn_polar.files.checkpoints.reader import read_checkpoint

NAMES = ("b4096", "quick")


@pytest.mark.parametrize("name", NAMES)
def test_pretrained_weights_are_their_configs_and_near_ml(name):
    checkpoint = read_checkpoint(f"pretrained:{name}")
    config = yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text())
    assert config["model"].items() <= checkpoint.model.items()
    assert checkpoint.step == config["trainer"]["max_steps"]
    y, sent, _ = frames(checkpoint.code, 10_000, 2.0)
    found, best = checkpoint.decoder()(y), MLDecoder(checkpoint.code)(y)
    assert block_errors(found, sent) < 1.1 * block_errors(best, sent)


def test_they_are_small():
    assert sum(checkpoint_file(f"pretrained:{name}").stat().st_size for name in NAMES) < 5e6


def test_commands_take_them_and_training_goes_on_from_them(cli, code):
    save_frames(code, ebno_db=10.0)
    assert (
        "Block errors: 0 of 200"
        in cli(
            "predict --ckpt_path pretrained:quick --input y.npy --output b.npy --reference sent.npy"
        ).out
    )
    cli("simulate --decoders pretrained:quick@list2 --ebno_db 0 --output a.csv --plot")
    assert read_results("a.csv")[0]["decoder"] == "pretrained:quick@list2"
    before = checkpoint_file("pretrained:quick").read_bytes()
    cli("fit --ckpt_path pretrained:quick --trainer.max_steps 3002 --data.val_size 10")
    assert read_checkpoint("last").step == 3002
    assert checkpoint_file("pretrained:quick").read_bytes() == before
    assert (
        "pretrained:b4096, pretrained:quick"
        in cli("test --ckpt_path pretrained:../b", status=2).err
    )


def test_a_checkpoint_given_as_a_decoder_is_pointed_to_its_option(cli, code):
    save_frames(code)
    command = "predict --input y.npy --output b.npy --decoder"
    assert "ckpt_path" in cli(command, "pretrained:quick", status=2).err
    assert "ckpt_path" not in cli(command, "viterbi", "--n=16", "--k=8", status=2).err


def test_last_is_the_newest_run_and_is_recorded_by_its_path(cli, checkpoint):
    assert "there is none" in cli("test --ckpt_path last", status=2).err
    newest = "runs/a/version_0/last.ckpt"
    for age, path in enumerate(
        [newest, "runs/a/version_1/last.ckpt", "runs/z/version_0/last.ckpt"]
    ):
        Path(path).parent.mkdir(parents=True)
        shutil.copy(checkpoint, path)
        os.utime(path, (1e9 - age, 1e9 - age))
    said = cli("test --ckpt_path last --data.test_size 10 --data.test_ebno_db 1 --output t.json")
    assert said.err.count(f"is {newest}") == 1
    assert f"--ckpt_path {newest} " in read_results("t.json").about["command"]
    assert "also an input" in cli(f"export --ckpt_path last --output {newest}", status=2).err
    Path("last").touch()
    assert checkpoint_file("last") == Path("last")


def test_an_exported_checkpoint_is_smaller_and_decodes_alike(cli, checkpoint, code):
    cli("export", "--ckpt_path", checkpoint, "--output", "lean.ckpt")
    assert Path("lean.ckpt").stat().st_size < checkpoint.stat().st_size / 2
    y = frames(code, 100, 0.0).y
    assert torch.equal(load_decoder("lean.ckpt").soft(y), load_decoder(checkpoint).soft(y))
