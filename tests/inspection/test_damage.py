"""`predict` names what has happened to a capture and where, and mends what it can."""

import re

import numpy as np
import pytest
import torch
from support.codes import AS_UCI, UCI
from support.frames import block_errors, frames, save_frames
from support.recordings import through

from onn_polar import PolarCode, SCDecoder, fit
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link

CODE = PolarCode.construct(16, 8)
DAMAGE = {
    "clipped": lambda y: y.clamp(-1.5 * y.std(), 1.5 * y.std()),
    "shifted": lambda y: y.flatten().roll(1).view_as(y),
    "like noise": lambda y: y.std() * torch.randn(y.shape, generator=torch.manual_seed(0)),
    "all zeros": lambda y: y * (torch.arange(len(y)) % 100 > 0)[:, None],
}


@pytest.fixture(params=["checkpoint", "receiver"])
def case(request):
    """A checkpoint, and 3,000 frames that suit it."""
    link = Link(CODE)
    if request.param == "receiver":
        link = Link(PolarCode.construct(64, 32), as_channel("nonlinear"))
    return request.getfixturevalue(request.param), link.draw(3000, 6.0, np.random.default_rng(0)).y


def warnings(cli, y, *options):
    np.save("y.npy", y)
    err = cli("predict --input=y.npy --output=b.npy", *options).err
    return [line for line in err.splitlines() if line.startswith("warning")]


@pytest.mark.parametrize("start", [0, 2200])
@pytest.mark.parametrize("cause", DAMAGE)
def test_the_cause_and_its_place_are_named(cli, case, cause, start, monkeypatch):
    path, y = case
    monkeypatch.setattr("onn_polar.workflows.predict._BLOCK_SAMPLES", y.shape[1] * 1500)
    found = warnings(cli, torch.cat([y[:start], DAMAGE[cause](y)[start:]]), "--ckpt_path", path)
    assert all(cause in line for line in found)
    place = re.search(r"from about frame ([\d,]+)", found[0])
    assert abs(int(place[1].replace(",", "")) - start) < 200 if start else not place


@pytest.mark.parametrize("shift", [1, -1, 5])
def test_the_offset_that_is_advised_works(cli, shift):
    code = PolarCode.construct(64, 32)
    y, sent, _ = frames(code, 200, 6.0)
    options = ["--decoder=sc-minsum", "--n=64"]
    [line] = warnings(cli, y.flatten().roll(shift), *options)
    assert f"Add {shift % 64} to --offset" in line
    np.save("y.npy", y.flatten().roll(shift)[: shift % 64 + 64 * 199])
    cli("predict --input=y.npy --output=b.npy --offset", shift % 64, *options)
    assert block_errors(np.load("b.npy"), sent[int(shift < 0) :][:199]) < 3


@pytest.mark.parametrize(
    ("n", "k", "ebno_db"),
    [(16, 8, 0), (16, 8, 60), (16, 16, 5), (16, 2, 2), (128, 64, 2), (1024, 32, 3), (1024, 900, 4)],
)
def test_good_frames_pass_in_silence(cli, n, k, ebno_db):
    y = frames(PolarCode.construct(n, k), 2**16 // n, float(ebno_db)).y
    for samples in (30 * y, y.sign(), y[:20], y[:1]):
        if samples.abs().std() or ebno_db > 4:
            assert warnings(cli, samples, "--decoder=sc-minsum", "--n", n, "--k", k) == []


def test_logits_given_as_symbols_are_named(cli, checkpoint):
    y, _, noise_var = frames(CODE, 1000, 4.0)
    [line] = warnings(cli, -2 * y / noise_var[:, None], "--ckpt_path", checkpoint)
    assert "--input_type logits for Sionna's" in line


def test_exact_updates_get_samples_at_unit_gain(cli):
    code = PolarCode.construct(256, 128)
    y, sent, noise_var = frames(code, 400, 2.0)
    assert not warnings(cli, 0.01 * y, "--decoder=sc", "--n=256", "--ebno_db=2")
    expected = block_errors(SCDecoder(code)(y, noise_var), sent)
    assert block_errors(np.load("b.npy"), sent) <= 1.05 * expected
    assert block_errors(SCDecoder(code)(0.01 * y, noise_var), sent) > 2 * expected


@pytest.mark.parametrize("phase", [0.5, -1.4, 2.8])
def test_a_carrier_phase_is_removed(cli, phase):
    y, sent, _ = save_frames(CODE, 500, 9.0)
    noise = 0.35j * torch.randn(y.shape, generator=torch.manual_seed(1))
    turned = (y + noise) * np.exp(1j * phase)
    assert not warnings(cli, turned, "--decoder=ml", "--n=16", "--reference=sent.npy")
    assert block_errors(np.load("b.npy"), sent) == 0


def test_the_sign_that_a_crc_shows_is_used_unless_the_user_gave_one(cli):
    y, sent, _ = save_frames(UCI)
    np.save("y.npy", -y)
    command = ["predict", "--decoder=scl8-minsum", *AS_UCI, "--input=y.npy", "--output=b.npy"]
    err = cli(*command).err
    assert "opposite sign, so it is changed" in err
    assert "warning" not in err
    assert block_errors(np.load("b.npy"), sent) == 0
    assert "pass with the opposite sign" in cli(*command, "--scale=1").err


@pytest.mark.parametrize(
    ("code", "options"), [(UCI, AS_UCI), (CODE, ["--n=16", "--reference=sent.npy"])], ids=str
)
def test_a_sign_that_changes_within_the_file_is_followed(cli, code, options):
    y, sent, _ = save_frames(code, ebno_db=9.0)
    np.save("y.npy", torch.cat([y[:120], -y[120:]]))
    done = cli("predict --decoder=scl8-minsum --input=y.npy --output=b.npy", *options)
    assert "From frame 121 on" in done.err
    assert block_errors(np.load("b.npy"), sent) == 0


@pytest.mark.parametrize("offset", [0.4, -1.3, -20, 1.5 + 0j, 1j])
def test_an_offset_or_a_carrier_leak_is_removed(cli, offset):
    y, sent, _ = frames(UCI, 300, 7.0)
    if isinstance(offset, complex):
        y = (y + 0.4j * torch.randn(y.shape, generator=torch.manual_seed(1))) * np.exp(1j)
    options = ["--decoder=scl8", "--ebno_db=7", "--input_type=symbols", *AS_UCI]
    assert not warnings(cli, y + offset, *options)
    assert block_errors(np.load("b.npy"), sent) == 0


@pytest.mark.parametrize("share", [0.5, 0.9, 1])
def test_zero_messages_are_no_offset(cli, share):
    y, sent, _ = frames(CODE, 1000, 9.0)
    zeros = torch.rand(len(y), 1, generator=torch.manual_seed(0)) < share
    assert not warnings(cli, y * (1 - 2 * CODE.encode(sent) * zeros), "--decoder=ml", "--n=16")
    assert block_errors(np.load("b.npy"), sent * ~zeros) == 0


def test_a_shift_within_a_bit_is_named(cli, short_fits):
    code = PolarCode.construct(64, 32, "5g")
    sent = np.random.default_rng(0).integers(2, size=(600, 32))
    y = through(code.encode(sent).repeat(2, axis=1), (0.3, 0.8, 0.5), 0.7)
    model = {"n": 64, "construction": "5g", "window": 2, "memory": 1}
    data = {"received": y, "messages": sent}
    path = fit("configs/receiver.yaml", model=model, data=data, trainer={"max_steps": 1})
    [line] = warnings(cli, np.roll(y, 3), "--ckpt_path", path)
    assert "Add 3 to --offset" in line


def test_a_bare_carrier_is_named(cli):
    y = 1 + 0.4 * torch.randn(50, 64, generator=torch.manual_seed(0))
    [line] = warnings(cli, y, "--decoder=scl8-minsum", *AS_UCI)
    assert "no signal" in line
