"""The ways in which ranks share work and errors."""

import pytest
import torch
from support.commands import TINY
from support.ranks import alone_and_shared, on_ranks

from onn_polar import InputError
from onn_polar.parallel.ranks import current
from onn_polar.parallel.sharing import by_rows, each, in_rounds

SIMULATE = ["simulate", "--decoders", "sc", "scl4-minsum", "ml-bound", "--n", 32, "--plot"]
SIMULATE += ["--ebno_db", 2, 5, 7, "--max_frames", 150_001]


def test_each_way_of_sharing_gives_every_rank_its_part_once():
    def work():
        rank = current().rank
        items = list(each(lambda item: (item, rank), range(6)))
        rounds = list(in_rounds(lambda part: [(part, rank)], range(7)))
        rows = by_rows(lambda y: (y.tolist(), rank), lambda shared: shared(torch.arange(2)))
        return items, rounds, rows

    items, rounds, rows = alone_and_shared(work)[1]
    assert items == [(item, item % 3) for item in range(6)]
    assert rounds == [[(range(2), 0), (range(2, 4), 1), (range(4, 7), 2)]]
    assert rows == [([0], 1), ([1], 2)]


@pytest.mark.parametrize("failing", [0, 2])
@pytest.mark.parametrize("error", [InputError, KeyError])
def test_an_error_on_one_rank_reaches_all(failing, error):
    def work():
        with current().together() as ranks:
            ranks.gather(0)
            if ranks.rank == failing:
                raise error("only here")
            ranks.gather(0)

    errors = [future.exception() for future in on_ranks(work, 3)]
    assert all("only here" in str(each) for each in errors)
    assert type(errors.pop(failing)) is error
    assert {type(each) for each in errors} == {error if error is InputError else RuntimeError}


def test_impossible_devices_are_refused(cli, monkeypatch):
    assert "devices" in cli(*SIMULATE, "--trainer.devices", 0, status=2).err
    assert "CUDA" in cli(*SIMULATE, "--trainer.accelerator", "cuda", status=2).err
    monkeypatch.delenv("MASTER_PORT", raising=False)
    for args in (SIMULATE, ["fit", *TINY, "--trainer.strategy=ddp"]):
        assert "needs torchrun" in cli(*args, "--trainer.num_nodes", 2, status=2).err
    job = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "4", "RANK": "0", "LOCAL_RANK": "0"}
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    assert "this job has 4 processes" in cli(*SIMULATE, "--trainer.devices", 2, status=2).err
    assert "does all of the work" in cli(*SIMULATE, "--max_frames", 10).err
