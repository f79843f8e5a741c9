"""The commands on an emulated GPU, which fails on a mix-up of devices and lists each host sync."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import Callback
from support.commands import NO_VALIDATION, QUICK_RECEIVER, ROOT, VISIBLE_BEFORE
from support.emulated_gpu import CUDA
from support.frames import frames

from onn_polar import fit, load_decoder, read_results, run_study
from onn_polar.experiment import device_timing
from onn_polar.link.randomness import DeviceNumbers

slow = partial(pytest.param, marks=pytest.mark.slow)

ON_GPU = ["--trainer.accelerator", "cuda"]
BRIEF = ["--trainer.max_steps=4", "--trainer.val_check_interval=2", "--data.batch_size=32"]
BRIEF += ["--data.val_size=40", "--data.val_ebno_db=3"]
BANK = ["-c", "configs/smoke.yaml", "--model.width=16"]
GUIDED = ["-c", "configs/guided/rm_32_16.yaml", "--model.width=16"]


MIX_UPS = [
    lambda a, b: a + b,
    lambda a, b: b @ a,
    lambda a, b: torch.where(b > 0, a, 0),
    lambda a, b: torch.stack([a.sum(), b.sum()]),
    lambda a, b: b.add_(a.sum()),
    lambda a, b: b[a > 0],
    lambda a, b: a.index_add(0, b.long(), a),
    lambda a, b: a.__setitem__(a > 0, b),
    lambda a, b: a.numpy(),
    lambda a, b: np.asarray(a[1:]),
    lambda a, b: torch.rand(2, device="cuda", generator=torch.Generator()),
    lambda a, b: torch.nn.Linear(3, 1).to("cuda")(b),
]
WAITS = [
    lambda a, b: a.sum().item(),
    lambda a, b: bool(a.any()),
    lambda a, b: a.tolist(),
    lambda a, b: a.cpu(),
    lambda a, b: b.to(a),
    lambda a, b: torch.tensor([1], device=a.device),
    lambda a, b: a.nonzero(),
    lambda a, b: a[a > 0],
    lambda a, b: a[[0, 1]],
    lambda a, b: a.repeat_interleave(a.long()),
    lambda a, b: torch.equal(a, a),
]


def test_the_emulation_has_cudas_rules(gpu):
    a, b = torch.ones(3, device="cuda"), torch.ones(3)
    result = (a * b.sum() + torch.zeros_like(a))[a.long()].to(torch.float64)
    assert (result.device, gpu.syncs) == (CUDA, [])
    assert result.cpu().numpy().tolist() == [3, 3, 3]
    for call in MIX_UPS:
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            call(a, b)
    for number, call in enumerate(WAITS):
        gpu.syncs.clear()
        call(a, b)
        assert gpu.syncs, number


class Waits(Callback):
    """From the start of each step to that of the next, so with its data and all callbacks."""

    def __init__(self, gpu):
        self.gpu, self.by_step = gpu, {}

    def on_train_batch_start(self, trainer, *_):
        self.by_step[trainer.global_step] = self.gpu.syncs.copy()
        self.gpu.syncs.clear()


@pytest.mark.parametrize("model", [{"features": "signed"}, {"optimizer": "sgd", "crc": "x^3+x+1"}])
def test_a_signed_step_never_makes_the_host_wait(gpu, model):
    waits = Waits(gpu)
    trainer = {"max_steps": 23, "limit_val_batches": 0, "callbacks": [waits]}
    fit("configs/smoke.yaml", model={"width": 16} | model, trainer=trainer)
    # The first step is logged, and the loss is looked at after every twentieth.
    assert {step: found for step, found in waits.by_step.items() if found and step > 1} == {
        20: waits.by_step[20]
    }
    assert len(waits.by_step[20]) == 1
    assert len(gpu.kernels[1].variants) >= 23


@pytest.mark.parametrize(
    "settings",
    [
        BANK,
        slow([*BANK, "--model.features=coset", "--data.train_size=48", "--data.list_size=2"]),
        slow([*BANK, "--model.train_second_layer=true", "--data.channel=dicode"]),
        slow(GUIDED),
        slow([*QUICK_RECEIVER, "--model.n=16", "--data.channel=nonlinear"]),
    ],
    ids=["signed", "coset", "dicode", "guided", "receiver"],
)
def test_fit_resume_and_test(gpu, cli, settings, monkeypatch):
    monkeypatch.setattr("onn_polar.training.base.FITTED_BITS", 2**11)
    started = cli("fit", *settings, *BRIEF, *ON_GPU, "--trainer.default_root_dir=run")
    assert "Device: cuda:0" in started.err
    cli("fit", "--ckpt_path=run/version_0/last.ckpt", "--trainer.max_steps=6", *ON_GPU)
    test = ["test", "--ckpt_path=run/version_1/last.ckpt", "--data.test_size=300"]
    for device in ("cpu", "cuda"):
        calls = gpu.calls
        options = [f"--trainer.accelerator={device}", f"--output={device}.csv"]
        cli(*test, "--data.test_ebno_db=2", *options)
        assert (gpu.calls > calls) == (device == "cuda")
    assert read_results("cuda.csv") == read_results("cpu.csv")


def test_training_equals_the_cpus_on_the_same_frames(gpu, monkeypatch):
    def trained(device):
        trainer = {"max_steps": 10, "limit_val_batches": 0, "accelerator": device}
        return load_decoder(fit("configs/smoke.yaml", trainer=trainer)).bank.weight

    on_gpu = trained("cuda")
    assert not torch.allclose(on_gpu, trained("cpu"), atol=1e-3)
    monkeypatch.setattr("onn_polar.link.simulated.CpuNumbers", partial(DeviceNumbers, device="cpu"))
    torch.testing.assert_close(on_gpu, trained("cpu"), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("fixture", "size"), [("checkpoint", 1), slow("checkpoint", 2), slow("guided_checkpoint", 2)]
)
def test_predict_simulate_and_certify(cli, request, fixture, size):
    path = request.getfixturevalue(fixture)  # trained before there is a GPU
    gpu = request.getfixturevalue("gpu")
    np.save("y.npy", frames(load_decoder(path).code, 200, 2.0).y.numpy())
    commands = [
        ["predict", "--ckpt_path", path, "--input=y.npy", f"--list_size={size}"],
        ["simulate", "--decoders", f"{path}@list{size}", "--ebno_db=2", "--max_frames=500"],
        ["certify", "--ckpt_path", path, "--ebno_db=2", "--frames=500", f"--list_size={size}"],
    ]
    for device in ("cpu", "cuda"):
        outputs = [f"{device}.{suffix}" for suffix in ("npy", "csv", "json")]
        for args, output in zip(commands, outputs, strict=True):
            calls = gpu.calls
            cli(*args, "--output", output, "--trainer.accelerator", device)
            assert (gpu.calls > calls) == (device == "cuda")
    assert np.array_equal(np.load("cuda.npy"), np.load("cpu.npy"))
    assert read_results("cuda.csv") == read_results("cpu.csv")
    one, other = (json.loads(Path(f"{d}.json").read_text())["points"][0] for d in ("cpu", "cuda"))
    assert one["block_errors"] == other["block_errors"] > 0


def test_a_study_measures_on_the_gpu_what_the_cpu_would(gpu, no_study_figures):
    study = {"widths": [16], "ebno_db": [2], "frames": 100, "advice": {"frames": 100}}
    study |= {"theorem": {"samples": 4, "steps": 2}, "trainer": {"max_steps": 2}}
    study |= {"data": {"batch_size": 8, "val_size": 10, "val_ebno_db": 4}, "recipes": {"a": None}}
    [on_gpu] = run_study(study, "out")["runs"]

    def measured_again(trainer):
        Path("out/runs/a/b16_seed0/measured.json").unlink()
        calls = len(gpu.kernels[0].variants)
        [run] = run_study(study, "out", trainer=trainer)["runs"]
        assert run["noiseless"] == on_gpu["noiseless"]
        assert run["curves"][1]["block_errors"] == on_gpu["curves"][1]["block_errors"] > 0
        return len(gpu.kernels[0].variants) > calls

    assert measured_again(None)
    assert not measured_again({"accelerator": "cpu"})


@pytest.mark.parametrize("faster", ["cpu", "cuda"])
def test_guided_nets_and_receivers_default_to_the_faster_device(gpu, cli, faster, monkeypatch):
    def rigged(bank, frames, device, measure=device_timing._step_seconds):
        assert measure(bank, frames, device) > 0
        return 1.0 if device == faster else 2.0

    def device_of(name, *args):
        cli("fit", *args, *BRIEF, NO_VALIDATION, "--trainer.default_root_dir", name)
        saved = yaml.safe_load(Path(name, "version_0/config.yaml").read_text())
        return saved["trainer"]["accelerator"]

    monkeypatch.setattr(device_timing, "_step_seconds", rigged)
    assert device_of("default", *GUIDED) == faster
    other = "cpu" if faster == "cuda" else "cuda"
    assert device_of("given", *GUIDED, "--trainer.accelerator", other) == other
    assert device_of("signed", *BANK) == "cuda"
    monkeypatch.setattr("onn_polar.training.base.FITTED_BITS", 2**11)
    assert device_of("receiver", "--model=receiver", "--model.n=16", "--model.window=2") == faster


def test_a_gpu_that_cannot_run_is_not_the_default(gpu, cli, monkeypatch):
    def ones(*shape, real=torch.ones, **options):
        if options.get("device") == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nand much advice")
        return real(*shape, **options)

    monkeypatch.setattr(torch, "ones", ones)
    said = cli("fit", *BANK, *BRIEF, NO_VALIDATION).err
    assert "(CUDA error: no kernel image is available)" in said
    assert "Device: the CPU" in said


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch")
def test_the_gpu_tests_in_a_process_that_sees_the_gpus():
    environment = dict(os.environ, CUDA_VISIBLE_DEVICES=os.environ[VISIBLE_BEFORE])
    if environment["CUDA_VISIBLE_DEVICES"] == "all":
        del environment["CUDA_VISIBLE_DEVICES"]
    # Collecting the other files would take longer than these tests do.
    files = [
        path for path in ROOT.glob("tests/**/*.py") if "\n@pytest.mark.gpu" in path.read_text()
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-m", "gpu", *files]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    if " passed" not in done.stdout:
        pytest.skip("needs a GPU")
