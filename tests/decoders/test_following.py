"""A decoder that learned its channel follows the gain and offset of a capture."""

import copy

import numpy as np
import pytest
import torch
from support.frames import block_errors

from onn_polar import PolarCode, design, load_decoder
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link

CODE = PolarCode.construct(64, 32)
LINK = Link(CODE, as_channel("nonlinear"))
Y, SENT, _ = LINK.draw(1200, 6.0, np.random.default_rng(0))
TIME = torch.linspace(0, 1, len(Y))[:, None]
CHANGES = {
    "quiet": 0.1 * Y,
    "a little quiet": 0.72 * Y,
    "loud": 40 * Y,
    "offset": Y + 0.4 * Y.std(),
    "unsigned counts": 200 * Y + 2048,
    "drifting gain": (0.5 + TIME) * Y,
    "drifting offset": Y + TIME,
    "wandering": (1 + 0.5 * (9 * TIME).sin()) * Y,
    "step": torch.where(TIME > 0.7, 0.25, 1) * Y,
    "dip": torch.where((TIME - 0.3).abs() < 0.03, 0.2, 1) * Y,
}


@pytest.fixture(scope="module")
def decoder(receiver):
    return load_decoder(receiver)


@pytest.fixture(scope="module")
def as_recorded(decoder):
    return block_errors(decoder.verdicts(Y).bits, SENT)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_costs_few_errors(decoder, as_recorded, change):
    assert block_errors(decoder(CHANGES[change]), SENT) <= 1.3 * as_recorded
    assert block_errors(decoder.verdicts(CHANGES[change]).bits, SENT) > 1.3 * as_recorded


def test_frames_like_those_of_training_are_left_as_they_are(decoder):
    assert torch.equal(decoder.follower()(Y), Y)


@pytest.mark.parametrize("ebno_db", [3.0, 5.0, 7.0])
def test_another_noise_level_is_not_taken_for_a_gain(decoder, ebno_db):
    y, sent, _ = LINK.draw(1500, ebno_db, np.random.default_rng(1))
    assert block_errors(decoder(y), sent) <= 1.1 * block_errors(decoder.verdicts(y).bits, sent) + 1


@pytest.mark.parametrize("gain", [1, 5])
def test_a_run_of_zero_messages_is_no_offset(decoder, as_recorded, gain):
    sent = SENT * ((TIME - 0.5).abs() > 0.1)
    noise_var, rng = torch.full((len(Y),), 10**-0.6), np.random.default_rng(2)
    noise = torch.from_numpy(rng.normal(size=Y.shape)).float() * noise_var.sqrt()[:, None]
    y = LINK.receive(LINK.symbols(sent), noise, noise_var, rng)
    assert block_errors(decoder(gain * y), sent) <= 1.3 * block_errors(
        decoder.verdicts(y).bits, sent
    )


def test_a_quiet_capture_of_intensities_is_not_taken_for_a_constant_word(decoder, as_recorded):
    unipolar = copy.deepcopy(decoder)
    unipolar.detector.scaling.mean += 1.5
    assert block_errors(unipolar(0.1 * (Y + 1.5)), SENT) <= 1.3 * as_recorded


def test_a_few_frames_llrs_and_a_scrambler(decoder):
    assert sum(block_errors(decoder(30 * Y[[i]]), SENT[[i]]) for i in range(30)) <= 4
    assert (decoder.llr(9 * Y + 1) - decoder.llr(Y)).abs().mean() < 0.05 * decoder.llr(
        Y
    ).abs().mean()
    other = PolarCode(64, CODE.info_set[1:])
    messages, scrambler = other.split(CODE.encode(SENT))
    found = type(decoder)(decoder.detector, type(decoder.list_decoder)(other, 8))
    assert block_errors(found(0.2 * Y, scrambler=scrambler), messages) < 0.05 * len(Y)


def test_predict_follows_across_its_blocks_and_says_so(cli, receiver, as_recorded, monkeypatch):
    monkeypatch.setattr("onn_polar.workflows.predict._BLOCK_SAMPLES", 64 * 399)
    np.save("y.npy", CHANGES["step"])
    err = cli("predict --input y.npy --output b.npy --ckpt_path", receiver).err
    assert block_errors(np.load("b.npy"), SENT) <= 1.3 * as_recorded
    assert "Corrected a gain of 0.2" in err
    assert "warning" not in err


def test_test_and_certify_follow_too(cli, receiver, as_recorded):
    np.savez("r.npz", y=-CHANGES["drifting gain"].roll(70), messages=SENT)
    files = ["--data.received=r.npz", "--data.messages=r.npz", "--ckpt_path", receiver]
    for command, row in (("test", "receiver"), ("certify", "BLER")):
        done = cli(command, *files)
        [line] = [each.split() for each in done.out.splitlines() if each.split()[:1] == [row]]
        assert int(line[2 if command == "test" else 1]) <= 1.3 * as_recorded
        assert "--data.delay 70 is used" in done.err
        assert "opposite sign" in done.err


def test_a_bank_that_learned_a_channel_follows(train_once):
    path = train_once(
        "bank on dicode",
        "-c",
        "configs/smoke.yaml",
        "--data.channel=dicode",
        "--data.ebno_db=8",
        "--data.val_ebno_db=8",
        "--data.val_size=100",
        "--data.labels=bits",
    )
    decoder = load_decoder(path)
    y, sent, _ = Link(decoder.code, as_channel("dicode")).draw(3000, 8.0, np.random.default_rng(0))
    assert block_errors(decoder(20 * y + 9), sent) <= 1.3 * block_errors(decoder(y), sent) < 1500


def test_a_dead_input_never_passes_and_noise_passes_as_documented(receiver):
    decoder = load_decoder(receiver, 4, code=PolarCode.construct(64, 26, crc="crc6"))
    for level in (0.0, 1.0, -0.3):
        assert not decoder.decode_with_crc(torch.full((3, 64), level))[1].any()
        assert not decoder.verdicts(level + 0.005 * Y[:50]).passed.any()
    noise = Y.flatten()[torch.randperm(Y.numel(), generator=torch.manual_seed(0))].view_as(Y)
    passed = decoder.decode_with_crc(noise)[1].float().mean()
    assert 1 - (63 / 64) ** 4 < passed < 1 - (63 / 64) ** 20


def test_autocast_changes_nothing(decoder):
    expected = decoder(3 * Y[:200]), decoder.llr(3 * Y[:200])
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(decoder(3 * Y[:200]), expected[0])
        assert torch.equal(decoder.llr(3 * Y[:200]), expected[1])


def test_a_code_that_only_stages_can_carry_is_followed_and_not_taken_for_noise(cli, receiver):
    data = {"channel": "nonlinear", "esno_db": 3.0}
    found = design(
        receiver, data=data, n=512, k=344, stages=4, max_frames=1, output="c.yaml", plot=[]
    )
    assert found.code.rate > found.rates[-1]["gmi"]
    link = Link(found.code, LINK.channel)
    y, sent, _ = link.draw(100, found.levels["ebno_db"], np.random.default_rng(0))
    staged = load_decoder(receiver, code=found.code)
    wrong = block_errors(staged.verdicts(y).bits, sent)
    assert block_errors(staged(0.6 * y), sent) <= 1.3 * wrong + 2 < 50
    for frames, is_noise in ((y, False), (y.flip(1), True)):
        np.save("y.npy", frames.numpy())
        said = cli("predict --input y.npy --output o.npy --code c.yaml --ckpt_path", receiver).err
        assert ("look like noise" in said) == is_noise
