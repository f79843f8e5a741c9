"""Config files in any encoding, and those past a limit."""

import re
from pathlib import Path

import pytest
from support.commands import TINY, growing_yaml

from onn_polar.experiment.run import Experiment
from onn_polar.files.config import load_yaml, read_config

SHORT = ["fit", *TINY, "--trainer.max_steps", 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (growing_yaml(30, 3), "20,000 values"),
        (growing_yaml(40, 1), "32 levels"),
        ("bits: " + "{a: " * 5000 + "}" * 5000, "32 levels"),
        ("bits: &loop [1, [*loop]]", r"\*loop is inside"),
        ("# a note\n" * 200_000, "1,048,576"),
    ],
    ids=["aliases", "chain", "nested", "loop", "long"],
)
def test_a_config_past_a_limit_is_refused_by_every_way_in(cli, text, cause):
    Path("big.yaml").write_text(text)
    Path("outer.yaml").write_text("model: big.yaml")
    for args in (
        ["fit", "--config", "big.yaml"],
        ["fit", "--data", "big.yaml"],
        ["fit", "--config", "outer.yaml"],
        ["study", "--config", "big.yaml", "--output", "out"],
    ):
        [line] = cli(*args, status=2).err.splitlines()
        assert re.search(cause, line), args


def test_a_deep_flag_is_refused_and_ordinary_aliases_are_not(cli):
    assert "32 levels" in cli(*SHORT, "--model.bits", "[" * 900 + "a" + "]" * 900, status=2).err
    assert load_yaml("a: &a {x: 1}\nb: {<<: *a, y: 2}")["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Prüfung", "cp1252"),
        ("März", "cp1252"),
        ("été", "utf-8"),
        ("测试结果", "gbk"),
        ("año", "utf-16"),
    ],
)
def test_a_configs_letters_survive_its_encoding(word, encoding):
    Path("c.yaml").write_bytes(f"trainer:\r\n  default_root_dir: runs/{word}\r\n".encode(encoding))
    assert read_config("c.yaml") == {"trainer": {"default_root_dir": f"runs/{word}"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model:\n  width: 8\nmodel:\n  n: 8\n", "line 3: the key 'model' is repeated"),
        ("model:\n  widht: 8\n", "widht"),
        ("modle:\n  width: 8\n", "modle"),
        ("model:\n  width: null\n", "width"),
        ("model:\n  n: 8\n width: 8\n", "line 3"),
        ("\n", "is empty"),
        ("- a list\n", "key: value"),
    ],
)
def test_a_wrong_config_file(cli, text, cause):
    Path("mine.yaml").write_text(text)
    [line] = cli("fit", "--config", "mine.yaml", status=2).err.splitlines()
    assert cause in line


def test_letters_far_into_a_long_config():
    Path("c.yaml").write_text("# a note\n" * 40_000 + "name: été\n", "utf-8")
    assert read_config("c.yaml") == {"name": "été"}


@pytest.mark.parametrize(
    "text",
    [
        "```yaml\nmodel:\n  width: 8\n  features: coset\n```\n",
        "model:\n\xa0\xa0width:\xa08\n  features: coset\n",
        "model:\n\twidth: 8\n    features: coset\n",
        "model:\n\twidth: 8\n\tfeatures: COSET\n",
    ],
)
def test_a_config_as_it_is_pasted_or_typed(text):
    Path("c.yaml").write_text(text, "utf-8")
    assert read_config("c.yaml") == {"model": {"width": 8, "features": "coset"}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_configs_as_editors_save_them(tmp_path, encoding):
    text = (
        "# Größe\r\nmodel:\r\n  width: 010\r\n  lr: 3e-2\r\ndata:\r\n  ebno_db: 1:5\r\ntrainer:\r\n"
    )
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    run = Experiment([str(tmp_path / "mine.yaml")])
    assert (run.model.bank.width, run.model.peak_step_size, run.datamodule.ebno_db) == (
        10,
        0.03,
        (1, 5),
    )
