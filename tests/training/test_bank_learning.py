"""What a bank learns from brief training, on other codes and channels and with another loss."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import NO_VALIDATION, TINY, last_ckpt
from support.frames import block_errors, errors_by_decoder, frames, save_frames
from support.training import trainer

from onn_polar import (
    BitwiseONNModule,
    InputError,
    MLDecoder,
    NRCode,
    PolarCode,
    PolarDataModule,
    SCDecoder,
    SCLDecoder,
    fit,
    load_decoder,
    read_results,
    soft_targets,
)


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("convolution: 0133", PolarCode.construct(16, 5, convolution="133")),
        ("crc: 0xb", PolarCode.construct(16, 5, crc="x^3+x+1")),
    ],
    ids=["pac", "crc"],
)
def test_the_papers_bank_learns_short_codes(cli, settings, code):
    Path("code.yaml").write_text(f"model:\n  k: 5\n  {settings}\n")
    cli("fit", "-c", "configs/smoke.yaml", "-c", "code.yaml", NO_VALIDATION)
    bank = load_decoder(last_ckpt())
    assert bank.code == BitwiseONNModule.load_from_checkpoint(last_ckpt()).code == code
    y, sent, _ = save_frames(code, 40_000, 2.0)
    assert block_errors(bank(y), sent) < 1.8 * block_errors(MLDecoder(code)(y), sent)
    other = cli("predict", "--ckpt_path", last_ckpt(), "--input=y.npy", "--crc=crc6", status=2)
    assert "contradict" in other.err


@pytest.mark.slow
def test_a_guided_bank_beats_a_list_of_its_size_on_a_5g_code(cli):
    short = ["--trainer.max_steps=150", "--trainer.val_check_interval=150", "--data.val_size=200"]
    sizes = ["--model.nr=uci", "--model.k=16", "--model.n=45", "--data.batch_size=1024"]
    cli("fit", "-c", "configs/guided.yaml", *sizes, *short)
    path, code = "runs/guided/version_0/last.ckpt", NRCode("uci", 16, 45)
    y, sent, _ = save_frames(code, 4000, 3.0)
    assert (
        block_errors(load_decoder(path)(y), sent) < block_errors(SCDecoder(code, True)(y), sent) / 2
    )
    assert block_errors(load_decoder(path, 2)(y), sent) < block_errors(
        SCLDecoder(code, 2, True)(y), sent
    )
    cli("predict", "--ckpt_path", path, "--input=y.npy", "--output=b.npy", "--crc_output=ok.txt")
    passed, right = np.loadtxt("ok.txt") > 0, (np.load("b.npy") == sent.numpy()).all(axis=1)
    assert passed[right].mean() > 0.95
    assert passed[~right].mean() < 0.7
    cli("certify", "--ckpt_path", path, "--ebno_db=3", "--frames=2000", "--output=c.json")
    assert json.loads(Path("c.json").read_text())["code"]["nr"] == "uci"


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["proakis_b", "rayleigh"])
def test_the_papers_bank_learns_a_channel(cli, short_fits, channel):
    data = {"channel": channel, "ebno_db": 6, "val_ebno_db": 6, "val_size": 500}
    path = fit("configs/smoke.yaml", model={"n": 8, "lr": 0.1}, data=data)
    names = [path, f"{path}@list4", f"{path}@oracle", "ml"]
    cli("simulate", "--decoders", *names, "--ebno_db=6", "--target_errors=500", "--output=r.csv")
    bank, listed, oracle, ml = errors_by_decoder(read_results("r.csv")).values()
    assert ml <= bank == oracle < 2 * ml
    assert listed < 1.03 * bank
    assert (
        "above ML" not in cli("certify", "--ckpt_path", path, "--ebno_db", 6, "--frames", 100).out
    )
    assert "AWGN" in cli("export", "--ckpt_path", path, "--output", "w.npz", status=2).err
    with pytest.raises(InputError, match="other than AWGN"):
        load_decoder(path).decode_llr(torch.ones(8))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model.features", "coset"], "AWGN alone"),
        (["--model.features", "guided"], "AWGN alone"),
        (["--data.labels", "list"], "AWGN alone"),
        (["--data.labels", "exact", "--model.n", 64], "K is limited"),
    ],
)
def test_what_holds_for_awgn_alone_is_refused(cli, options, cause):
    assert cause in cli("fit", *TINY, "--data.channel", "dicode", *options, status=2).err


def test_a_logistic_bank_keeps_its_loss(cli, code):
    options = "--model.loss logistic --model.features coset --model.lr 0.2 --data.ebno_db 2"
    cli("fit", *TINY, *options.split(), "--trainer.default_root_dir=out", NO_VALIDATION)
    path = "out/version_0/last.ckpt"
    y, messages, noise_var = frames(code, 2000, 2.0)
    exact = soft_targets(code, y, messages, noise_var)
    soft = load_decoder(path, normalize=False).soft(y, messages)
    assert (soft - exact).square().mean() < 0.1
    assert torch.allclose(BitwiseONNModule.load_from_checkpoint(path)(y, messages), soft)
    assert soft.abs().median() < 1
    assert "cannot change" in cli("fit", "--ckpt_path", path, "--model.loss=mse", status=2).err


@pytest.mark.slow
def test_the_default_training_range_leaves_clean_frames_a_margin(code):
    """Trained from -1 to 2 dB alone, this net loses the margin, and later gets them all wrong."""
    model = BitwiseONNModule(width=2048, features="coset", bits=[7], lr=0.05)
    trainer(max_steps=1500).fit(model, datamodule=PolarDataModule(batch_size=1024))
    messages = torch.tensor(list(itertools.product([0, 1], repeat=8)), dtype=torch.int8)
    estimates = model(1.0 - 2 * code.encode(messages), messages)
    assert (estimates[:, 0] * (2 * messages[:, 0] - 1)).min() > 0.35
