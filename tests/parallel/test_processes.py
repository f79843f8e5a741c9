"""Real ranks, started by Lightning, torchrun or SLURM, give what one process does."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import QUICK_RECEIVER, STUDY, TINY, last_ckpt, run_process, weights
from support.fork_server import run_forked
from support.trouble import AT_A_STEP

from onn_polar import load_decoder, read_results, run_study
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.workflows.simulate import simulate as simulate_named

pytestmark = pytest.mark.slow

SIMULATE = ["simulate", "--decoders", "sc", "scl4-minsum", "ml-bound", "--n", 32, "--plot"]
SIMULATE += ["--ebno_db", 2, 5, 7, "--max_frames", 150_001]
DDP = ["--trainer.accelerator", "cpu", "--trainer.devices", "2", "--trainer.strategy", "ddp"]


def script_of(commands):
    """It runs them in turn until one fails, since ranks take longer to start than to work."""
    Path("commands.py").write_text(f"""
from onn_polar.cli.main import main
from onn_polar.notices import is_first_rank
for args in {[list(map(str, args)) for args in commands]}:
    if status := main(args):
        raise SystemExit(status)
    print(end="<end>" if is_first_rank() else "", flush=True)
""")
    return Path("commands.py").resolve()


def test_two_ranks_give_what_one_process_does_and_a_signal_stops_both(cli, checkpoint):
    cli("transmit --n=32 --channel=dicode --ebno_db=4 --frames=300 --output=r.npy --messages=m.npy")
    cli("transmit --n=16 --ebno_db=2 --output=y.npy --frames", 2**15 + 3)  # two blocks
    np.save("single.npy", np.load("y.npy")[:1])
    bank = ["fit", "--config", "configs/smoke.yaml", "--trainer.max_steps=20"]
    recorded = ["--data.received=../r.npy", "--data.messages=../m.npy", "--trainer.max_steps=10"]
    steady = ["--model.n=32", "--model.schedule=constant", "--model.adam_eps=1e-4"]
    once, saved = "--trainer.val_check_interval=10", ["--ckpt_path", checkpoint]
    commands = [
        bank,
        [*bank, "--model.features=guided", "--data.batch_size=255"],
        ["fit", *QUICK_RECEIVER, *recorded, *steady, once],
        # Blocks of 1,024 frames and of one: the second leaves a rank empty.
        ["test", *saved, "--data.test_size=1025", "--output=test.json"],
        ["predict", *saved, "--input=../y.npy", "--soft_output=soft.npy"],
        ["predict", *saved, "--input=../single.npy"],
    ]
    stopped = ["fit", *TINY, AT_A_STEP, "--trainer.default_root_dir=stopped"]
    script = script_of([[*args, *DDP] for args in [*commands, stopped]])
    for folder in ("one", "two"):
        Path(folder).mkdir()
    with chdir("two"):
        done = run_forked(script, trouble="SIGTERM 13")  # on the second rank
    assert done.returncode == 143, done.stderr
    assert read_checkpoint("two/stopped/version_0/last.ckpt").step == 13
    with chdir("one"):
        alone = [cli(*args).out for args in commands]
    shared = done.stdout.split("<end>")[:-1]

    limits = {last_ckpt(): 1e-4, last_ckpt(1): 1e-4, last_ckpt(run="receiver"): 2e-3}
    for path, limit in limits.items():
        one, two = (weights(f"{folder}/{path}") for folder in ("one", "two"))
        torch.testing.assert_close(one, two, rtol=0, atol=limit)
    for one, two in zip(alone[:2], shared[:2], strict=True):
        assert two.count("Checkpoint:") == 1
        assert re.findall(".* ml .*", one) == re.findall(".* ml .*", two) != []
    assert [text.split() for text in alone[2:]] == [text.split() for text in shared[2:]]
    assert read_results("one/test.json") == read_results("two/test.json")
    assert read_results("two/test.json")[0]["frames"] == 1025
    decoder, y = load_decoder(checkpoint), np.load("y.npy")
    assert np.array_equal(np.loadtxt(shared[4].splitlines(), delimiter=","), decoder(y))
    assert np.array_equal(np.load("two/soft.npy"), decoder.soft(y))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def side_by_side(commands):
    """Each in a folder of its own, as on machines that share no disk."""
    processes = []
    for node, args in enumerate(commands):
        Path(f"node{node}").mkdir()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        processes.append(subprocess.Popen(args, cwd=f"node{node}", env=environment, **options))
    try:
        # The second comes first, since the first would wait five minutes for one that has failed.
        for process in reversed(processes):
            out, err = process.communicate(timeout=300)
            assert process.returncode == 0, err
            assert bool(out) == (process is processes[0])
    finally:
        for process in processes:
            process.terminate()  # which lets it end its own rank
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
    assert not list(Path("node1").iterdir())
    return out


def test_fit_and_simulate_on_two_torchrun_nodes_match_one_process(cli):
    fit = ["fit", *TINY, "--trainer.max_steps", 20, "--trainer.val_check_interval", 20]
    simulate = [*SIMULATE, "--output", "out.csv"]
    nodes = ["--trainer.num_nodes=2", "--trainer.strategy=ddp"]
    script = script_of([[*fit, *nodes], [*simulate, *nodes]])
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    launch += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    shown = side_by_side([[*launch, f"--node_rank={node}", script] for node in range(2)])
    cli(*fit)
    one, two = (weights(f"{folder}/{last_ckpt()}") for folder in (".", "node0"))
    torch.testing.assert_close(one, two, rtol=0, atol=1e-4)
    assert shown.split("<end>")[1].split() == cli(*simulate).out.split()
    assert read_results("node0/out.csv") == read_results("out.csv")


def test_certify_in_the_environment_of_two_slurm_tasks(cli, checkpoint):
    args = ["certify", "--ckpt_path", checkpoint, "--ebno_db", 3, "--frames", 5000]
    job = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_LOCALID": "0", "SLURM_JOB_NAME": "job"}
    job |= {"SLURM_NTASKS_PER_NODE": "1", "SLURM_NODELIST": "127.0.0.1"}
    job["MASTER_PORT"] = str(free_port())
    tasks = [job | {"SLURM_PROCID": task, "SLURM_NODEID": task} for task in "01"]
    Path("srun.py").write_text(f"""
import os, sys
from onn_polar.cli.main import main
task = int(os.fork() == 0)
os.environ.update({tasks}[task])
os.chdir(f"node{{task}}")
if task:
    sys.stdout = open("../printed.txt", "w")
status = main({[*map(str, args), "--trainer.num_nodes=2"]})
sys.exit(status or (0 if task else os.wait()[1] != 0))
""")
    for node in ("node0", "node1"):
        Path(node).mkdir()
    done = run_forked("srun.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == cli(*args).out.split()
    assert (Path("printed.txt").read_text(), list(Path("node1").iterdir())) == ("", [])


SCRIPT = """
import json, os
from onn_polar import InputError, run_study, workflows
from onn_polar.channels.awgn import AWGN
from onn_polar.workflows.simulate import simulate

class Picky(AWGN):
    def transmit(self, *args):
        if os.environ["LOCAL_RANK"] == "1":
            raise InputError("not here")
        return super().transmit(*args)

two, seen = {"devices": 2}, {}
for mistake in ({"k": 99}, {"channel": Picky()}):
    try:
        simulate(["sc"], n=16, ebno_db=1, trainer=two, **mistake)
    except InputError as error:
        seen[min(mistake)] = str(error)
rare = {"method": "rare", "max_frames": 120_000}
seen["rare"] = simulate(["sc"], n=16, ebno_db=[6, 7, 8], trainer=two, **rare).rows
workflows.study.write_report = lambda *_: None
seen["study"] = run_study("study.yaml", "two", trainer=two)["runs"]
with open(f"rank{os.environ['LOCAL_RANK']}.json", "w") as file:
    json.dump(seen, file)
"""


def test_every_rank_of_a_script_gets_each_result_and_error(no_study_figures):
    Path("script.py").write_text(SCRIPT)
    Path("study.yaml").write_text(STUDY)
    done = run_forked("script.py")
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    assert first == second
    assert "k must be" in first["k"]
    assert first["channel"] == "not here"
    alone = simulate_named(["sc"], n=16, ebno_db=[6, 7, 8], method="rare", max_frames=120_000)
    assert first["rare"] == alone.rows
    assert {row["method"] for row in alone.rows} == {"rare"}
    for one, two in zip(run_study("study.yaml", "one")["runs"], first["study"], strict=True):
        assert (one["width"], one["curves"]) == (two["width"], two["curves"])
        assert [point["step"] for point in one["history"]] == [p["step"] for p in two["history"]]
    assert len(list(Path("two").glob("runs/tuned/*/version_0/events.*"))) == 2


@pytest.mark.parametrize(
    ("rank", "name", "status"), [(1, "SIGKILL", 2), (0, "SIGINT", 130), (0, "SIGKILL", -9)]
)
def test_a_run_that_loses_a_rank_stops_and_resumes(cli, rank, name, status):
    args = ["simulate", "--decoders", "sc", "--n", 16, "--ebno_db", 2, 7, "--max_frames", 99_999]
    args += ["--channel", "support.trouble.Frail", "--plot"]
    done = run_process(*args, "--output=two.csv", "--trainer.devices=2", trouble=f"{rank} {name}")
    assert done.returncode == status, done.stderr
    assert ("has died" if name == "SIGKILL" else "Interrupted") in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert [row["ebno_db"] for row in read_results("two.csv")] == [2]
    if status > 0:
        assert done.stdout.count("Add --resume") == 1
        assert 0 < read_results("two.csv.unfinished.json")[0]["frames"] < 99_999
    cli(*args, "--output", "two.csv", "--resume")
    cli(*args, "--output", "one.csv")
    assert read_results("two.csv") == read_results("one.csv")
