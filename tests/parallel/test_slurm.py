"""Commands in the environment that SLURM gives a job."""

import shutil
from pathlib import Path

import pytest
import torch
from support.commands import NO_VALIDATION, TINY, last_ckpt, weights

FIT = ["fit", *TINY, "--trainer.max_steps=3", NO_VALIDATION]
SIMULATE = ["simulate", "--decoders=sc", "--n=16", "--ebno_db=1"]


def enter_job(monkeypatch, tasks):
    job = {"NTASKS": tasks, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "JOB_NAME": "job"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize("args", [FIT, SIMULATE])
def test_ntasks_alone_serves_one_process_and_is_refused_for_several(cli, monkeypatch, args):
    enter_job(monkeypatch, tasks=2)
    assert cli(*args, "--trainer.devices=1").out
    [line] = cli(*args, "--trainer.devices=2", status=2).err.splitlines()
    assert "--nodes 1 --ntasks-per-node 2" in line


def test_another_runs_hpc_checkpoint_is_never_loaded(cli, monkeypatch, checkpoint):
    test = ["test", "--ckpt_path", checkpoint, "--data.test_size=300", "--data.test_ebno_db=3"]
    expected = cli(*test).out
    cli(*FIT)
    cli(*FIT, "--seed_everything=1")
    for folder in (".", "runs/smoke"):
        shutil.copy(last_ckpt(1), Path(folder, "hpc_ckpt_1.ckpt"))
    enter_job(monkeypatch, tasks=1)
    cli(*FIT)
    assert torch.equal(weights(last_ckpt(2)), weights(last_ckpt(0)))
    assert cli(*test).out == expected
