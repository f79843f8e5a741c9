"""Programs, configs and files from each release keep working. released/record.py wrote them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from released import record

import onn_polar

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/surface.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def differences(old, new, place=""):
    """What `new` lacks or changes of `old`, down through dicts and lists. It may add keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - {"command", "format_version", "onn_polar_version"}:
            yield from differences(old[key], new.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif new != (pytest.approx(old, rel=1e-4) if isinstance(old, float) else old):
        yield f"{place}: {old!r} is now {new!r}"


def test_the_check_notices_a_difference():
    assert not list(differences({"a": [1, 0.5]}, {"a": [1, 0.5], "b": 2}))
    assert all(list(differences({"a": [1, 0.5]}, new)) for new in ({}, {"a": [2, 0.5]}, {"a": [1]}))


def test_public_attributes():
    model, data = onn_polar.BitwiseONNModule(width=2), onn_polar.PolarDataModule()
    decoder = onn_polar.SCLDecoder(model.code, 2)
    assert (model.settings["width"], model.hparams.width, model.bank.width) == (2, 2, 2)
    assert (model.bank.weight.shape, model.bank.signs.shape) == ((8, 2, 24), (8, 2))
    assert (model.results, model.decoder().bank) == ([], model.bank)
    assert (data.batch_size, data.hparams.val_size, data.val_ebno_db[1]) == (1024, 20_000, 2)
    assert (decoder.list_size, decoder.min_sum, decoder.needs_noise_var) == (2, False, True)


def weights(path):
    return torch.load(path)["state_dict"]["bank.weight"]


@pytest.mark.parametrize("name", record.RECIPES)
def test_a_saved_config_trains_the_same_weights(release, name):
    record.run("fit", "--config", release / f"{name}.yaml")
    expected = weights(release / f"{name}.ckpt")
    torch.testing.assert_close(weights(f"{name}/version_0/last.ckpt"), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", record.RECIPES)
def test_a_checkpoint_resumes_to_the_same_weights(release, name):
    record.run("fit", "--ckpt_path", release / f"{name}.ckpt", "--trainer.max_steps", 12)
    expected = np.load(release / "resumed.npz")[name]
    np.testing.assert_allclose(weights("runs/default/version_0/last.ckpt"), expected, atol=1e-4)


def contents(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())

    def value(cell):
        try:
            return json.loads(cell)
        except ValueError:
            return cell

    rows = [list(map(value, row)) for row in csv.reader(path.read_text().splitlines())]
    if isinstance(rows[0][0], str):
        return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    return rows


def test_a_seed_gives_the_same_frames_counts_and_files(release):
    record.write_results(release / "adam.ckpt")
    for name in record.RESULTS:
        assert list(differences(contents(release / name), contents(Path(name)), name)) == []
