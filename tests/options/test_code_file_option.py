"""A code file in the commands and the workflows: alone, beside flags, and beside a checkpoint."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import standard
from support.channels import through_channel
from support.commands import NO_VALIDATION, bits_of
from support.frames import block_errors, save_frames

from onn_polar import InputError, NRCode, PolarCode, SCLDecoder, read_results, simulate, workflows

DCI = NRCode("dci", 20, 108, 0x4601)
ONE_FRAME = ["--data.test_size=1", "--data.test_ebno_db=6"]


@pytest.fixture(autouse=True)
def code_files(empty_folder):
    Path("dci.yaml").write_text("nr: dci\nk: 20\nn: 108\nrnti: 0x4601")
    Path("paper.yaml").write_text("n: 16\ninfo_set: [7, 9, 10, 11, 12, 13, 14, 15]")


def test_transmit_predict_and_simulate_take_the_files_code(cli):
    files = ["--output=y.npy", "--messages=m.npy"]
    cli("transmit", "--code=dci.yaml", "--ebno_db=30", "--frames=5", *files)
    sent = np.load("m.npy").tolist()
    assert (np.load("y.npy") < 0).tolist() == [standard.dci(m, 108, 0x4601) for m in sent]
    decode = ["predict", "--code=dci.yaml", "--decoder=scl2-minsum", "--input=y.npy"]
    done = cli(*decode)
    assert bits_of(done).tolist() == sent
    assert "CRC passed: 5 of 5" in done.err
    assert "CRC passed: 0 of 5" in cli(*decode, "--rnti=1").err
    cli("simulate --code dci.yaml --decoders scl2 --ebno_db 2 --output r.json --plot")
    [row], [expected] = read_results("r.json"), simulate(DCI, {"scl2": SCLDecoder(DCI, 2)}, 2)
    assert row.items() >= expected.items()
    assert read_results("r.json").about["code"].items() >= DCI.parameters.items()


@pytest.mark.parametrize("given", [DCI, "dci.yaml", Path("dci.yaml")], ids=repr)
def test_the_workflows_take_a_code_or_its_file(given, receiver):
    workflows.transmit.transmit("y.npy", code=given, ebno_db=30, frames=5, messages="m.npy")
    assert np.array_equal(np.load("y.npy") < 0, DCI.encode(np.load("m.npy")))
    found = workflows.predict.predict("y.npy", "b.npy", code=given, decoder="sc-minsum")
    assert (found.code, found.passed) == (DCI, 5)
    assert workflows.simulate.simulate(["sc"], code=given, n=70, ebno_db=0).code == NRCode(
        "dci", 20, 70, 0x4601
    )
    workflows.certify.certify(receiver, code=given, ebno_db=9, frames=10, output="c.json")
    assert read_results("c.json").about["code"].items() >= DCI.parameters.items()


def test_what_is_no_code_is_refused():
    with pytest.raises(InputError, match="code must be a PolarCode, an NRCode or the path"):
        workflows.transmit.transmit("y.npy", code=(16, 8), ebno_db=1)


def with_a_checkpoint(path):
    return {
        "transmit": [
            "transmit",
            "--ckpt_path",
            path,
            "--ebno_db=3",
            "--frames=9",
            "--output=t.npy",
        ],
        "predict": ["predict", "--ckpt_path", path, "--input=y.npy"],
        "simulate": ["simulate", "--decoders", path, "--ebno_db=3", "--max_frames=9"],
        "certify": ["certify", "--ckpt_path", path, "--ebno_db=3", "--frames=9"],
    }


@pytest.mark.parametrize("name", with_a_checkpoint(""))
def test_a_file_must_agree_with_a_bank(cli, checkpoint, code, name):
    save_frames(code)
    args = with_a_checkpoint(checkpoint)[name]
    assert cli(*args, "--code=paper.yaml").out == cli(*args).out
    for text in ("n: 16\nk: 7", "n: 16\nconvolution: 13", "n: 32\nk: 8"):
        Path("other.yaml").write_text(text)
        assert "contradict" in cli(*args, "--code=other.yaml", status=2).err


def test_a_file_is_whole_where_flags_are_filled_in_from_the_bank(cli, guided_checkpoint):
    """The bank is for RM(32,16), and a file that names no construction means `ga`."""
    args = with_a_checkpoint(guided_checkpoint)["transmit"]
    Path("plain.yaml").write_text("n: 32\nk: 16")
    cli(*args, "--n=32", "--k=16")
    assert "contradict" in cli(*args, "--code=plain.yaml", status=2).err
    cli(*args, "--code=plain.yaml", "--construction=rm")


def test_a_receiver_takes_a_file_whole(cli, receiver, short_fits):
    more = ["--trainer.max_steps=501", NO_VALIDATION]
    cli("fit", "--ckpt_path", receiver, "--model.crc=crc6", *more, "--trainer.default_root_dir=crc")
    path, plain = "crc/version_0/last.ckpt", PolarCode.construct(64, 32)
    Path("plain.yaml").write_text("n: 64\nk: 32")
    y, sent, _ = through_channel(plain, 50, ebno_db=9.0)
    np.save("y.npy", y)
    decode = with_a_checkpoint(path)["predict"]
    assert block_errors(bits_of(cli(*decode, "--code=plain.yaml")), sent) == 0
    assert block_errors(bits_of(cli(*decode, "--n=64", "--k=32")), sent) > 40
    for args in (
        [*with_a_checkpoint(path)["simulate"], "--code=plain.yaml", "--plot"],
        [*with_a_checkpoint(path)["certify"], "--code=plain.yaml"],
        ["test", "--ckpt_path", path, "--model.code=plain.yaml", *ONE_FRAME],
    ):
        cli(*args, "--output=r.json")
        saved = json.loads(Path("r.json").read_text())["code"]
        assert (saved["info_set"], saved.get("crc")) == (plain.info_set, None), args


OUTPUTS = [
    "transmit --code code.csv --ebno_db 1 --output code.csv",
    "transmit --code code.csv --ebno_db 1 --output t.npy --messages set.csv",
    "predict --code code.csv --decoder ml --input y.npy --output code.csv",
    "predict --code code.csv --decoder ml --input y.npy --output set.csv",
    "simulate --code code.csv --decoders ml --ebno_db 1 --output code.csv",
    "simulate --code code.csv --decoders ml --ebno_db 1 --output set.csv",
    "certify --code code.json --ckpt_path BANK --ebno_db 1 --output code.json",
    *(
        f"test --model.code code.csv --ckpt_path BANK --data.test_size 1 --output {name}"
        for name in ("code.csv", "set.csv")
    ),
]


@pytest.mark.parametrize("command", OUTPUTS)
def test_no_output_replaces_a_code_file(cli, checkpoint, code, command):
    save_frames(code)
    files = dict.fromkeys(["code.csv", "code.json"], '{"n": 16, "info_set": "set.csv"}')
    files["set.csv"] = "7,9,10,11,12,13,14,15"
    for name, text in files.items():
        Path(name).write_text(text)
    args = [checkpoint if word == "BANK" else word for word in command.split()]
    assert "also an input" in cli(*args, status=2).err
    assert {name: Path(name).read_text() for name in files} == files
