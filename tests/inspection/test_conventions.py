"""`predict` names another code, sign, bit order or RNTI than the one that it was told."""

import shutil

import numpy as np
import pytest
from scipy.io import loadmat
from sionna.phy.fec.polar import Polar5GEncoder
from support.codes import UCI
from support.commands import bits_of
from support.frames import frames, save_frames
from support.samples import CODE, ML, Y

from onn_polar import NRCode, PolarCode
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize(
    ("samples", "warning"),
    [
        (frames(CODE, 600, -12.0).y.numpy(), "random signs"),
        (Y + 1j * Y[::-1], "QPSK"),
    ],
)
def test_warnings_about_the_signal(cli, checkpoint, samples, warning):
    np.save("y.npy", samples)
    assert warning in cli("predict", "--ckpt_path", checkpoint, "--input", "y.npy").err


@pytest.mark.parametrize(
    ("sender", "scale", "name", "remedy"),
    [
        (["--bit_reversed"], 1, "other bit order", ["--bit_reversed", "true"]),
        (["--systematic"], 1, "systematic encoding", ["--systematic"]),
    ],
)
def test_mix_ups_are_named_and_their_remedies_work(cli, checkpoint, sender, scale, name, remedy):
    cli(
        "transmit --n 16 --ebno_db 11 --frames 200 --output y.npy --messages m.mat",
        *sender,
    )
    np.save("y.npy", scale * np.load("y.npy"))
    args = ["predict", "--ckpt_path", checkpoint, "--input", "y.npy", "--reference", "m.mat"]
    [warning] = [line for line in cli(*args).err.splitlines() if "reference fits" in line]
    assert name in warning
    assert " and " not in warning.replace("llr and logits", "")
    fixed = cli(*args, *remedy)
    assert "Block errors: 0 of 200" in fixed.err
    assert np.array_equal(bits_of(fixed), loadmat("m.mat")["messages"])


def test_a_bit_reversed_set_gets_a_warning(cli, checkpoint):
    np.save("y.npy", Y)
    assert (
        "looks bit-reversed"
        in cli(*ML, "--input", "y.npy", "--info_set", 3, 5, 7, 9, 11, 13, 14, 15).err
    )
    assert "warning" not in cli(*ML, "--input", "y.npy", "--info_set", *CODE.info_set).err
    shutil.copy(checkpoint, "c.ckpt")
    assert (
        "contradict"
        in cli("predict", "--ckpt_path", "c.ckpt", "--input", "y.npy", "--k", 7, status=2).err
    )


@pytest.mark.parametrize(
    ("code", "sign", "advice"),
    [
        (UCI, 1, "that of --nr uci: with it, SCL-8 gets 0 of"),
        (UCI, -1, "--nr uci and the opposite sign"),
        (NRCode("dci", 30, 64, 0x4601), 1, "--nr dci --rnti 0x4601"),
        (PolarCode.construct(64, 30, "5g", crc="crc24b"), 1, "--crc crc24b"),
        (PolarCode.construct(64, 30, "rm", convolution="133"), 1, "--convolution 133"),
        (PolarCode.construct(64, 30, crc="x^19+x+1", convolution="7"), 1, "sizes also fit"),
    ],
    ids=str,
)
def test_predict_suggests_the_code_that_the_reference_fits(cli, code, sign, advice):
    np.save("y.npy", sign * save_frames(code, ebno_db=9.0)[0])
    files = ["--input=y.npy", "--reference=sent.npy", "--output=b.npy"]
    assert advice in cli("predict", "--decoder=sc-minsum", "--n=64", "--k=30", *files).err


def test_predict_says_why_every_crc_fails(cli):
    options = ["--decoder=scl8-minsum", "--nr=dci", "--k=40", "--n=108", "--input=y.npy"]
    _, sent, _ = save_frames(NRCode("dci", 40, 108, 0xC0DE))
    assert "--rnti 0xc0de" in cli("predict", *options, "--rnti=17").err
    assert "CRC passed: 200 of 200" in cli("predict", *options, "--rnti=0xC0DE").err
    np.save("y.npy", 1 - 2 * Polar5GEncoder(40, 108, channel_type="downlink")(sent.float()))
    assert "start of 24 ones" in cli("predict", *options).err


def test_predict_warns_when_hardly_a_crc_passes(cli):
    save_frames(UCI)
    options = ["predict", "--decoder=scl8-minsum", "--nr=uci", "--n=64", "--input=y.npy"]
    assert "frames pass the CRC. If noise" in cli(*options, "--k=31").err
    assert "arning" not in cli(*options, "--k=30").err


def test_a_receiver_names_the_rnti(cli, receiver):
    link = Link(NRCode("dci", 20, 108, 0x4601), as_channel("nonlinear"))
    np.save("y.npy", link.draw(50, 12.0, np.random.default_rng(0)).y)
    options = ["--ckpt_path", receiver, "--nr=dci", "--k=20", "--n=108", "--input=y.npy"]
    assert "--rnti 0x4601" in cli("predict", *options).err
