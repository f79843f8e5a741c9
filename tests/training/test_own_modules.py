"""A user's subclass of the module, with its own loss, nets or settings."""

import pytest
import torch
from support.commands import TINY, last_ckpt
from support.frames import frames
from support.own_classes import Deep, Huber
from support.training import by_hand, series, small_data, take, trainer
from torch import nn

from onn_polar import BitwiseONNModule, InputError, PolarCode, fit, load_decoder

SHORT = [*TINY, "--trainer.max_steps", 6, "--trainer.log_every_n_steps", 1]


def test_a_subclass_with_another_loss_from_the_command_line(cli, code):
    sgd = "--model.optimizer sgd --model.schedule constant --model.warmup_steps 0 --model.lr 1"
    flags = [*SHORT, *sgd.split(), "--data.batch_size", 32, "--data.train_size", 32]
    result = cli("fit", *flags, "--model", "support.own_classes.Huber", "--model.delta", 0.1)
    assert "they are for the squared loss" in result.err
    [batch] = take(small_data(code=code, train_size=32).train_dataloader(), 1)
    w, _ = by_hand(
        BitwiseONNModule(width=32).bank,
        [(batch.y, batch.messages, batch.targets)] * 6,
        lambda w, _: torch.optim.SGD([w], 1.0),
        lambda s, t: nn.functional.huber_loss(s, t, reduction="none", delta=0.1),
    )
    torch.testing.assert_close(load_decoder(last_ckpt()).bank.weight, w, rtol=1e-4, atol=1e-5)
    assert len(series("drift_max/bit_7")) == len(series("gram_largest/bit_7")) > 0
    assert Huber.load_from_checkpoint(last_ckpt()).delta == 0.1

    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--trainer.max_steps", 2)
    resume = ["fit", "--ckpt_path", last_ckpt(1), "--trainer.max_steps", 6]
    assert "name it with --model." in cli(*resume, status=2).err
    cli(*resume, "--model", "support.own_classes.Huber")
    assert torch.equal(*(load_decoder(last_ckpt(i)).bank.weight for i in (0, 2)))


@pytest.mark.slow
def test_a_deeper_net_trains_decodes_and_keeps_the_callbacks_that_apply(cli, code):
    result = cli(
        "fit --trainer.max_steps=600 --model.lr=0.01", *TINY, "--model", "support.own_classes.Deep"
    )
    assert all(f"No {what} is logged" in result.err for what in ("drift", "Gram matrix"))
    assert series("val/mse_db")[-1] < -4
    with pytest.raises(InputError, match=r"custom model 'support\.own_classes\.Deep'"):
        load_decoder(last_ckpt())
    decoder = load_decoder(last_ckpt(), model=Deep)
    y, messages, _ = frames(code, 2000, 6.0)
    bits = decoder(y)
    assert (bits != messages).any(dim=1).float().mean() < 0.2
    # Dropout is off for decoding, even while the module is set to train.
    assert torch.equal(Deep.load_from_checkpoint(last_ckpt()).train().decoder()(y), bits)
    cli(*result.out.splitlines()[-1].split()[4:], "--data.test_size", 10)
    named = ["--model", "support.own_classes.Deep", "--ebno_db", 2]
    cli("simulate", "--decoders", f"{last_ckpt()}@list2", *named)
    cli("certify", "--ckpt_path", last_ckpt(), "--frames", 100, *named)


def test_a_loss_that_is_already_averaged_is_refused():
    class Averaged(BitwiseONNModule):
        def loss_terms(self, scores, targets):
            return nn.functional.mse_loss(scores, targets)

    with pytest.raises(InputError, match='reduction="none"'):
        trainer(max_steps=1).fit(Averaged(width=2), datamodule=small_data())


class WithItsOwnCRC(BitwiseONNModule):
    def __init__(self, crc=8, **settings):
        super().__init__(**settings)


def test_a_subclass_keeps_a_setting_of_its_own_that_is_named_crc():
    short = {"max_steps": 2, "accelerator": "cpu"}
    model = {"class_path": WithItsOwnCRC, "crc": 5, "width": 8}
    path = fit("configs/smoke.yaml", model=model, data={"val_size": 10}, trainer=short)
    assert WithItsOwnCRC.load_from_checkpoint(path).hparams["crc"] == 5
    assert BitwiseONNModule.load_from_checkpoint(path).code == PolarCode.construct(16, 8)
