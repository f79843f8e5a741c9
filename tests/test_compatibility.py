"""Programs, configs and files from each release keep working. released/record.py wrote them."""

import csv
import json
from pathlib import Path
from pkgutil import resolve_name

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


def breaks(old, new):
    """Why a call that suits the parameters `old` might not suit `new`."""
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            continue
        now = next((p for p in new if p[0] == name), None)
        if now is None:
            yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and (now[1] != kind or new.index(now) != place):
            yield f"{name} has moved"
        elif default is not None and now[2] != default:
            yield f"{name} has another default"
    for name, kind, default in new:
        if default is None and not kind.startswith("VAR_") and name not in [p[0] for p in old]:
            yield f"{name} is new and required"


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


def test_the_checks_notice_a_break():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert not list(breaks([a], [a, b]))
    for new in ([a], [b, a], [a, [*b[:2], "2"]], [a, b, ["c", "KEYWORD_ONLY", None]]):
        assert list(breaks([a, b], new))
    assert not list(differences({"a": [1, 0.5]}, {"a": [1, 0.5], "b": 2}))
    assert all(list(differences({"a": [1, 0.5]}, new)) for new in ({}, {"a": [2, 0.5]}, {"a": [1]}))


def test_names_signatures_flags_and_config_keys(release):
    old = json.loads((release / "surface.json").read_text())
    new = record.surface(release / "adam.ckpt")
    # A hook that a class no longer defines is still there, as Lightning's own.
    for name in old["names"].keys() - new["names"].keys():
        assert resolve_name(name).__module__.startswith("lightning."), name
    # None is still a list of 1 for a bank, and gives a receiver its own.
    assert onn_polar.load_decoder(release / "adam.ckpt").list_size == 1
    old["names"]["onn_polar.load_decoder"][1][2] = "None"
    kept = old["names"].keys() & new["names"].keys()
    broken = {name: list(breaks(old["names"][name], new["names"][name])) for name in kept}
    assert {name: causes for name, causes in broken.items() if causes} == {}
    for command, flags in old["flags"].items():
        assert set(flags) - set(new["flags"][command]) == set()
    assert list(differences(old["config"], new["config"])) == []


def test_public_attributes():
    model, data = onn_polar.BitwiseONNModule(width=2), onn_polar.AWGNPolarDataModule()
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
