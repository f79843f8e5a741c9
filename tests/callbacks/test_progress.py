"""The progress line."""

import re

import pytest
from support.commands import TINY


@pytest.mark.parametrize(("levels", "words"), [("1:4", "1 to 4"), ("2.5", "2.5")])
def test_the_validation_bler_names_its_ebno(cli, levels, words):
    steps = ["--trainer.max_steps=2", "--trainer.val_check_interval=1", "--data.val_ebno_db=9"]
    err = cli("fit", *TINY, *steps, "--data.ebno_db", levels).err
    assert re.search(rf"val BLER at Eb/N0 {words} dB: [\d.]+ \(\w+ [\d.]+\)", err)
