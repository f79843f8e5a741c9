"""Code options beside a checkpoint, and those that contradict each other."""

import pytest
from support.codes import AS_UCI, UCI
from support.frames import save_frames

from onn_polar import NRCode, PolarCode
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.options.codes import NamedCode


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--n=64", "--k=30", "--crc_output=ok.csv"], "needs a code with a CRC"),
        ([*AS_UCI, "--crc_output=y.npy"], "y.npy"),
        ([*AS_UCI, "--crc=crc11"], "no --crc to choose"),
        ([*AS_UCI, "--construction=ga"], "no --construction"),
        ([*AS_UCI, "--bit_reversed"], "no --bit_reversed"),
        ([*AS_UCI, "--systematic"], "plain polar codes"),
        ([*AS_UCI, "--input_type=qpsk"], "frame length 32"),
        (["--n=64", "--rnti=5"], "--nr dci"),
        (["--n=70", "--k=30"], "--nr"),
        (["--n=8", "--k=2", "--info_set=3,5,7", "--crc=x^2+x+1"], "CRC has 2 bits"),
    ],
)
def test_settings_that_cannot_be_obeyed_are_refused(cli, options, cause):
    save_frames(UCI)
    assert cause in cli("predict", "--decoder=sc-minsum", "--input=y.npy", *options, status=2).err


def test_options_change_a_receivers_code_from_any_kind_to_any_other(cli, receiver, short_fits):
    def chosen_code(options, checkpoint):
        return NamedCode.of(None, options).chosen(checkpoint)

    plain = read_checkpoint(receiver)
    assert chosen_code({"crc": "crc6"}, plain) == PolarCode.construct(64, 32, crc="crc6")
    assert chosen_code({"nr": "UCI"}, plain) == NRCode("uci", 32, 64)
    change = ["--model.nr=dci", "--model.rnti=9", "--model.n=70", "--model.k=20"]
    cli(
        "fit",
        "--ckpt_path",
        receiver,
        *change,
        "--trainer.max_steps=502",
        "--trainer.default_root_dir=r",
    )
    dci = read_checkpoint("r/version_0/last.ckpt")
    assert chosen_code({}, dci) == chosen_code({"nr": "dci"}, dci) == NRCode("dci", 20, 70, 9)
    assert chosen_code({"n": 216}, dci) == NRCode("dci", 20, 216, 9)
    assert chosen_code({"nr": "bch"}, dci) == NRCode("bch")
    assert chosen_code({"nr": "uci"}, dci) == NRCode("uci", 20, 70)
    assert chosen_code({"n": 64, "k": 20, "construction": "rm"}, dci) == PolarCode.construct(
        64, 20, "rm"
    )
    assert chosen_code({"n": 64, "k": 20, "nr": "none"}, dci) == PolarCode.construct(64, 20)
