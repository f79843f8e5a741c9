"""A bank gives the same bits at any gain of each frame."""

import numpy as np
import pytest
import torch
from support.banks import guided, random_bank
from support.codes import codebook
from support.commands import TINY, last_ckpt
from support.frames import block_errors, frames
from support.training import trainer
from torch.utils.data import DataLoader, TensorDataset

from onn_polar import BitwiseONNModule, MLDecoder, PolarCode, load_decoder
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Binary, Signed
from onn_polar.network.normalization import normalized
from onn_polar.workflows.score import score

CODE = PolarCode.construct(16, 8)
Y, SENT, NOISE_VAR = frames(CODE, 4000, 3.0)
# Powers of two leave no rounding, so the bits must be equal.
GAINS = 2.0 ** torch.randint(-40, 40, (len(Y), 1), generator=torch.manual_seed(0))


@pytest.fixture
def decode(cli, checkpoint):
    def run(values, *options):
        np.save("y.npy", values)
        done = cli("predict --input=y.npy --output=b.npy --ckpt_path", checkpoint, *options)
        assert "warning" not in done.err
        return torch.from_numpy(np.load("b.npy"))

    return run


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("features", [Binary, Signed, guided])
def test_the_bits_and_estimates_do_not_depend_on_a_frames_gain(features, size):
    decoder = BankDecoder(random_bank(features(CODE)), size)
    assert torch.equal(decoder(GAINS * Y), decoder(Y))
    assert torch.equal(decoder.decode_llr(GAINS * Y), decoder(Y))
    assert torch.equal(decoder.soft(GAINS * Y), decoder.soft(Y))


def test_in_predict_and_when_exported(decode, checkpoint):
    decoder = load_decoder(checkpoint)
    assert torch.equal(decode(Y), decoder(Y))
    assert torch.equal(decode(Y * GAINS / 2**39), decoder(Y))
    assert torch.equal(decoder.as_module()(Y * GAINS), decoder(Y))


def test_scaling_costs_no_errors_and_mends_noiseless_words(checkpoint):
    scaled, raw = (load_decoder(checkpoint, normalize=choice) for choice in (True, False))
    assert block_errors(scaled(7.3 * Y), SENT) < 1.05 * block_errors(raw(Y), SENT)
    assert block_errors(scaled(7.3 * Y), SENT) < 2 * block_errors(MLDecoder(CODE)(Y), SENT)
    messages = codebook(CODE)[0]
    symbols = 1.0 - 2 * CODE.encode(messages)
    assert block_errors(raw(0.01 * symbols), messages) > 0
    for gain in (1e-30, 0.01, 1.5, 3e38):
        assert torch.equal(scaled(gain * symbols), messages)


def test_the_rule_frame_by_frame():
    y = torch.cat([Y[:300], Y[:300] ** 5, Y[:300].round(), Y[:9] / 0, 0 * Y[:9]]).double()
    for frame, found in zip(y.numpy(), normalized(y, 1.3).numpy(), strict=True):
        sizes = abs(frame)
        others = np.sort(sizes[(sizes > 0) & (sizes < sizes.max())])
        limit = 2.5 * others[len(others) // 2] if len(others) else 1e-9
        clipped = frame.clip(-limit, limit)
        assert found == pytest.approx(1.3 * clipped / (abs(clipped).mean() or 1))


def test_one_spike_does_not_silence_its_frame(checkpoint):
    decoder, spiked = load_decoder(checkpoint), Y.clone()
    spiked[:, 5] = 1000 * (1.0 - 2 * CODE.encode(SENT)[:, 5])
    assert block_errors(decoder(spiked), SENT) < 1.1 * block_errors(decoder(Y), SENT)


@pytest.mark.parametrize(("ebno_db", "size"), [(2, np.inf), (2, 1e4), (14, 100), (14, 1e30)])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_known_bits_never_add_errors(checkpoint, ebno_db, size, share):
    y, messages, noise_var = frames(CODE, 3000, float(ebno_db))
    llr, symbols = 2 * y / noise_var[:, None], 1.0 - 2 * CODE.encode(messages)
    decode = load_decoder(checkpoint).decode_llr
    at_random = torch.rand(y.shape, generator=torch.manual_seed(1)) < share
    found = decode(torch.where(at_random, size * symbols, llr))
    assert block_errors(found, messages) <= block_errors(decode(llr), messages)


def test_the_papers_experiment_is_measured_on_frames_as_they_are(cli):
    cli("fit", *TINY, "--model.normalize=false", "--trainer.max_steps=30")
    data = {"test_ebno_db": -2, "test_size": 2000}
    raw, scaled = (
        {row["decoder"]: row["bit_errors"] for row in score(last_ckpt(), data=data, **more).rows}
        for more in ({}, {"model": {"normalize": True}})
    )
    assert (raw["ml"], raw["sequential"] != scaled["sequential"]) == (scaled["ml"], True)
    decoder = load_decoder(last_ckpt())
    assert torch.equal(decoder(GAINS * Y), decoder(Y))


@pytest.mark.filterwarnings("ignore:You defined a `validation_step` but have no")
def test_a_bank_takes_the_amplitude_of_the_users_own_frames():
    model, run = BitwiseONNModule(width=16), trainer(max_epochs=1)
    run.fit(model, DataLoader(TensorDataset(5 * Y[:200], SENT[:200]), 200))
    run.save_checkpoint("own.ckpt")
    assert load_decoder("own.ckpt").bank.amplitude == pytest.approx(
        5 * Y.abs().mean().item(), rel=0.05
    )
