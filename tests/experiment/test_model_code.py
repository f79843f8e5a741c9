"""A run's code from a file or an object: `--model.code`, `model: {code: ...}` and the modules."""

from pathlib import Path

import pytest
import yaml
from support.commands import NO_VALIDATION, TINY, last_ckpt

from onn_polar import BitwiseONNModule, NRCode, PolarCode, ReceiverModule, fit, load_decoder
from onn_polar.experiment.run import Experiment

PAC = PolarCode(16, [7, 11, 13, 14, 15], convolution="133")
STEP = ["--trainer.max_steps=1", NO_VALIDATION]
EARLIER = {"model": {"n": 64, "k": 20, "crc": "crc6", "bit_reversed": True, "width": 4}}


@pytest.fixture(autouse=True)
def code_files(empty_folder):
    Path("codes").mkdir()
    Path("codes/set.txt").write_text("7 11 13 14 15")
    Path("codes/pac.yaml").write_text("n: 16\ninfo_set: set.txt\nconvolution: 133")
    Path("dci.yaml").write_text("nr: dci\nk: 12\nn: 60\nrnti: 0x4601")


@pytest.mark.parametrize("kind", [BitwiseONNModule, ReceiverModule])
def test_a_module_takes_a_code_or_its_file(kind):
    assert kind(PAC, width=2).code == kind("codes/pac.yaml", width=2).code == PAC
    assert kind(code=Path("dci.yaml"), rnti=5, width=2).code == NRCode("dci", 12, 60, 5)
    settings = kind(PAC, width=2).hparams
    assert "code" not in settings
    assert kind(**settings).code == PAC


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([{"model": {"code": "codes/pac.yaml"}}], PAC),
        ([{"model": {"code": PAC}}], PAC),
        ([{"model.code": "codes/pac.yaml"}], PAC),
        ([{"model": {"code": "dci.yaml", "rnti": 5}}], NRCode("dci", 12, 60, 5)),
        ([{"model": {"code": "dci.yaml"}}, {"model": {"n": 70}}], NRCode("dci", 12, 70, 0x4601)),
        ([{"model": {"code": "dci.yaml"}}, {"model": {"code": "codes/pac.yaml"}}], PAC),
    ],
)
def test_a_code_replaces_the_code_options_before_it_and_no_other_setting(configs, expected):
    model = Experiment([EARLIER, *configs]).model
    assert (model.code, model.bank.width) == (expected, 4)


def test_flags_change_the_files_code_and_config_yaml_needs_the_file_no_more(cli):
    Path("earlier.yaml").write_text(yaml.safe_dump(EARLIER))
    flags = ["--model.rnti=7", "--model.code=dci.yaml", "--model.n=70"]
    cli("fit", *TINY, "-c", "earlier.yaml", *flags, *STEP)
    Path("dci.yaml").unlink()
    saved = yaml.safe_load(Path("runs/smoke/version_0/config.yaml").read_text())["model"]
    expected = {"code": None, "nr": "dci", "k": 12, "n": 70, "rnti": 7, "crc": None}
    assert {name: saved.get(name) for name in expected} == expected
    again = Experiment(["runs/smoke/version_0/config.yaml"]).model.code
    assert again == load_decoder(last_ckpt()).code == NRCode("dci", 12, 70, 7)


def test_a_config_file_and_fit_name_a_code(cli):
    Path("mine.yaml").write_text("model:\n  code: codes/pac.yaml")
    cli("fit", *TINY, "-c", "mine.yaml", *STEP)
    short = {"max_steps": 1, "limit_val_batches": 0}
    path = fit("configs/smoke.yaml", model={"code": PAC, "width": 4}, trainer=short)
    assert load_decoder(last_ckpt()).code == load_decoder(path).code == PAC
    assert Experiment([path.with_name("config.yaml")]).model.code == PAC


def test_a_file_must_agree_with_a_banks_checkpoint(cli, checkpoint):
    Path("paper.yaml").write_text("n: 16\nk: 8")
    given = ["--ckpt_path", checkpoint, "--data.test_size=9", "--data.test_ebno_db=2"]
    assert cli("test", *given, "--model.code=paper.yaml").out == cli("test", *given).out
    for command in ("fit", "test"):
        assert "cannot change" in cli(command, *given, "--model.code=codes/pac.yaml", status=2).err


def test_a_wrong_file_gets_one_line_and_leaves_no_run(cli):
    Path("wrong.yaml").write_text("n: 16\nlr: 3")
    for name, cause in {"wrong.yaml": "the key 'lr'", "lost.yaml": "does not exist"}.items():
        [line] = cli("fit", *TINY, "--model.code", name, status=2).err.splitlines()
        assert cause in line
    assert not Path("runs").exists()


def test_a_code_file_given_as_a_config_is_named(cli):
    Path("mine.yaml").write_text("n: 8\nk: 3\n")
    assert "give it as --model.code" in cli("fit --config mine.yaml", status=2).err
    assert "k: 3" in cli("fit --code mine.yaml --print_config").out
