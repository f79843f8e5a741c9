"""`certify`, against counts on other frames."""

import json
from pathlib import Path

import pytest
from support.frames import frames

from onn_polar import MLDecoder, load_decoder


def test_certify_command(cli, checkpoint, code):
    out = cli(
        "certify --ebno_db -1 3 --frames 40000 --output c.json", "--ckpt_path", checkpoint
    ).out
    certificate = json.loads(Path("c.json").read_text())
    assert (certificate["format_version"], certificate["confidence"]) == (1, 0.95)
    assert "vacuous" in out
    for point in certificate["points"]:
        y, messages, _ = frames(code, 400_000, point["ebno_db"])
        ours, ml = (
            (d(y) != messages).double() for d in (load_decoder(checkpoint), MLDecoder(code))
        )
        bler, ml_bler = ours.amax(dim=1).mean().item(), ml.amax(dim=1).mean().item()
        assert bler < point["bler_upper"] < 1.1 * bler
        assert ours.mean() < point["ber_upper"] < 1.3 * ours.mean()
        assert bler - ml_bler < point["excess_upper"] < 1.2 * (bler - ml_bler)
        assert point["excess"] == pytest.approx(bler - ml_bler, rel=0.06)
        assert bler / ml_bler < point["ml_ratio_upper"]
