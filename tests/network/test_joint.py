"""One MLP for all the bits."""

import pytest
import torch
from support.frames import block_errors, frames

from onn_polar import BitwiseONNModule, InputError, MLDecoder, fit, load_decoder


@pytest.mark.parametrize("options", [{}, {"width": 1024, "features": "coset"}, {"n": 32, "k": 6}])
def test_it_has_the_weights_of_the_bank(options):
    bank, mlp = (BitwiseONNModule(architecture=kind, **options).bank for kind in ("bank", "mlp"))
    used = int(bank.weight.count_nonzero())
    assert sum(weight.numel() for weight in mlp.parameters()) == pytest.approx(used, rel=0.005)


def test_it_learns_and_decides_every_bit_from_the_frame_alone():
    path = fit(
        "configs/mlp.yaml",
        model={"n": 8, "k": 4, "width": 64, "lr": 0.01},
        data={"batch_size": 512, "val_size": 100, "val_ebno_db": 4},
        trainer={"max_steps": 400, "val_check_interval": 1.0},
    )
    decoder = load_decoder(path)
    y, messages, _ = frames(decoder.code, 4000, 2.0)
    bits, best = decoder(y), MLDecoder(decoder.code)(y)
    assert block_errors(best, messages) < block_errors(bits, messages)
    assert block_errors(bits, messages) < 1.5 * block_errors(best, messages)
    assert torch.equal(decoder.soft(y, messages), decoder.soft(y, 1 - messages))
    assert torch.equal(decoder.soft(y) >= 0, bits.bool())
    assert block_errors(decoder.as_module()(y), bits) <= 1
    assert block_errors(load_decoder(path, 4)(y), messages) < block_errors(bits, messages)


@pytest.mark.parametrize(
    "setting", [{"init_scale": 1}, {"bits": [7]}, {"train_second_layer": True}]
)
def test_a_banks_settings_are_refused(setting):
    with pytest.raises(InputError, match=f"takes no {next(iter(setting))}"):
        BitwiseONNModule(architecture="mlp", **setting)
