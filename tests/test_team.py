"""Shared work gives what one process does: with a pretended team, and with real processes."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock

import pytest
import torch
from conftest import TINY, command, run_process
from test_recordings import coded
from test_stopping import STUDY

from onn_polar import InputError, NRCode, PolarCode, SCDecoder, read_results, run_study, simulate
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.link.simulated import Link
from onn_polar.parallel.ranks import Ranks, current, working_as
from onn_polar.parallel.sharing import by_rows, each, in_rounds
from onn_polar.workflows.certify import certify
from onn_polar.workflows.simulate import simulate as simulate_named

pytestmark = pytest.mark.usefixtures("empty_folder")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SIMULATE = ["simulate", "--decoders", "sc", "scl4-minsum", "ml-bound", "--n", 32, "--plot"]
SIMULATE += ["--ebno_db", 2, 5, 7, "--max_frames", 150_001]


@dataclass(frozen=True)
class Pretended(Ranks):
    """A rank on a thread. What it exchanges travels as a pickle, as between processes."""

    meeting: Any = None
    posted: Any = None

    def _exchange(self, value):
        self.posted[self.rank] = pickle.dumps(value)
        self.meeting.wait(120)
        parts = list(map(pickle.loads, self.posted))
        self.meeting.wait(120)
        return parts


def on_ranks(work, size):
    """Each rank's future."""
    meeting, posted = threading.Barrier(size), [None] * size

    def as_rank(rank):
        with working_as(Pretended(rank, size, meeting, posted)):
            return work()

    with mock.patch("onn_polar.parallel.launch.Ranks", current), ThreadPoolExecutor(size) as pool:
        return [pool.submit(as_rank, rank) for rank in range(size)]


def alone_and_shared(work, size=3):
    first, *others = (future.result() for future in on_ranks(work, size))
    assert all(other == first for other in others)
    return work(), first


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


@pytest.mark.parametrize("n", [16, 128, 1024, 5000])
def test_blocks_start_at_1024_frames_and_double_up_to_their_cap(n):
    link = Link(PolarCode.construct(n, 8) if n <= 1024 else NRCode("uci", k=40, n=n))
    edges = [0, 1024]
    while edges[-1] < 140_000:
        edges.append(edges[-1] + min(2 * (edges[-1] - edges[-2]), 32768, 2**21 // n))
    for first, end in pairwise(edges):
        assert link.ends_block(first)
        assert not any(map(link.ends_block, (first + 1, (first + end) // 2, end - 1)))
    assert link.ends_block(edges[-1] + 10**9 * (edges[-1] - edges[-2]))


@pytest.mark.parametrize(
    ("decoders", "options"),
    [
        (["sc", "scl4", "ml", "ml-bound"], {"systematic": True, "n": 16}),
        (["ascl4-minsum", "scl2"], {"nr": "uci", "k": 20, "n": 54}),
        (["BANK", "BANK@list2", "BANK@oracle"], {}),
        (["GUIDED", "GUIDED@list2"], {}),
        (["RECEIVER", "equaliser-scl2", "true-search2", "sc"], {"max_frames": 1500}),
        (["sc", "BANK"], {"method": "rare", "max_frames": 120_000, "ebno_db": [6, 7]}),
        (["BANK@oracle"], {"method": "rare", "max_frames": 120_000, "ebno_db": 7}),
    ],
)
def test_rows_do_not_depend_on_the_team(decoders, options, request):
    for mark, fixture in (
        ("BANK", "checkpoint"),
        ("GUIDED", "guided_checkpoint"),
        ("RECEIVER", "receiver"),
    ):
        decoders = [
            name.replace(mark, str(request.getfixturevalue(fixture))) if mark in name else name
            for name in decoders
        ]
    options = {"ebno_db": [2, 6], "max_frames": 20_001} | options
    alone, shared = alone_and_shared(lambda: simulate_named(decoders, **options).rows)
    assert alone == shared
    if "method" in options:
        assert {row["method"] for row in shared} == {"rare"}
    else:
        assert {row["stopped_by"] for row in shared} == {"errors", "frames"}


@pytest.mark.parametrize("size", [2, 7])
def test_a_team_resumes_from_the_middle_of_a_block_with_a_new_decoder(code, size):
    both = {"old": SCDecoder(code), "new": SCDecoder(code, min_sum=True)}
    earlier = simulate(code, {"old": both["old"]}, 4, max_frames=1500)
    resumed = alone_and_shared(
        lambda: simulate(code, both, 4, target_errors=60, resume=earlier), size
    )
    assert resumed[1] == simulate(code, both, 4, target_errors=60)


def test_certificates_do_not_depend_on_the_team(checkpoint, receiver, monkeypatch):
    monkeypatch.setattr("onn_polar.theory.certificate._POSTERIOR_FRAMES", 2500)
    alone, shared = alone_and_shared(lambda: certify(checkpoint, ebno_db=[1, 3], frames=5000))
    for one, other in zip(alone["points"], shared["points"], strict=True):
        assert (one["frames"], one["posterior_frames"]) == (5000, 2500)
        for a, b in [*zip(one.pop("bits"), other.pop("bits"), strict=True), (one, other)]:
            # A net's rounding depends on the batch that a frame is in. The counts are exact.
            close = {k: pytest.approx(v, rel=1e-5) for k, v in b.items() if isinstance(v, float)}
            assert a == b | close

    monkeypatch.setattr("onn_polar.link.recording.BLOCK_VALUES", 64 * 50)
    y, messages = coded(200, PolarCode.construct(64, 32))
    data = {"received": y, "messages": messages}
    alone, shared = alone_and_shared(lambda: certify(receiver, data=data))
    assert alone == shared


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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def side_by_side(commands, environments=({}, {})):
    """Each in a folder of its own, as on machines that share no disk."""
    processes = []
    for node, (args, more) in enumerate(zip(commands, environments, strict=True)):
        Path(f"node{node}").mkdir()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | more
        processes.append(subprocess.Popen(args, cwd=f"node{node}", env=environment, **options))
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert not outputs[1][0]
    assert not list(Path("node1").iterdir())
    return outputs[0][0]


def on_two_nodes(*args):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    launch += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    args = ["-m", "--", *command(*args)[2:], "--trainer.num_nodes=2", "--trainer.strategy=ddp"]
    return side_by_side([[*launch, f"--node_rank={node}", *args] for node in range(2)])


def test_fit_on_two_torchrun_nodes_matches_one_process(cli):
    short = [*TINY, "--trainer.max_steps", 20, "--trainer.val_check_interval", 20]
    on_two_nodes("fit", *short)
    cli("fit", *short)
    one, two = (
        read_checkpoint(f"{folder}/runs/smoke/version_0/last.ckpt").bank().weight
        for folder in (".", "node0")
    )
    torch.testing.assert_close(one, two, rtol=0, atol=1e-4)


def test_simulate_on_two_torchrun_nodes_matches_one_process(cli):
    shown = on_two_nodes(*SIMULATE, "--output", "out.csv")
    assert shown.split() == cli(*SIMULATE, "--output", "out.csv").out.split()
    assert read_results("node0/out.csv") == read_results("out.csv")


def test_certify_in_the_environment_of_two_slurm_tasks(cli, checkpoint):
    args = ["certify", "--ckpt_path", checkpoint, "--ebno_db", 3, "--frames", 5000]
    job = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_LOCALID": "0", "SLURM_JOB_NAME": "job"}
    job |= {"SLURM_NTASKS_PER_NODE": "1", "SLURM_NODELIST": "127.0.0.1"}
    job["MASTER_PORT"] = str(free_port())
    tasks = [job | {"SLURM_PROCID": task, "SLURM_NODEID": task} for task in "01"]
    shown = side_by_side([command(*args, "--trainer.num_nodes", 2)] * 2, tasks)
    assert shown.split() == cli(*args).out.split()


SCRIPT = """
import json, os
from onn_polar import InputError, run_study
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
seen["study"] = run_study("study.yaml", "two", trainer=two)["runs"]
with open(f"rank{os.environ['LOCAL_RANK']}.json", "w") as file:
    json.dump(seen, file)
"""


def test_every_rank_of_a_script_gets_each_result_and_error():
    Path("script.py").write_text(SCRIPT)
    Path("study.yaml").write_text(STUDY)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=300)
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


FRAIL = """
import os
from onn_polar.channels.awgn import AWGN

class Frail(AWGN):
    calls = 0

    def transmit(self, symbols, noise, noise_var, rng):
        rank, number = os.environ.get("TROUBLE", "none 0").split()
        Frail.calls += bool(noise_var[0] < 0.25)
        if os.environ.get("LOCAL_RANK") == rank and Frail.calls == 4:
            os.kill(os.getpid(), int(number))
        return super().transmit(symbols, noise, noise_var, rng)
"""


@posix
@pytest.mark.parametrize(
    ("rank", "name", "status"), [(1, "SIGKILL", 2), (0, "SIGINT", 130), (0, "SIGKILL", -9)]
)
def test_a_run_that_loses_a_rank_stops_and_resumes(cli, rank, name, status, monkeypatch):
    Path("frail.py").write_text(FRAIL)
    monkeypatch.syspath_prepend(".")
    args = ["simulate", "--decoders", "sc", "--n", 16, "--ebno_db", 2, 7, "--max_frames", 99_999]
    args += ["--channel", "frail.Frail", "--plot"]
    environment = os.environ | {"TROUBLE": f"{rank} {getattr(signal, name):d}"}
    # It returns once both ranks have closed their output.
    done = run_process(*args, "--output", "two.csv", "--trainer.devices", 2, env=environment)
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
