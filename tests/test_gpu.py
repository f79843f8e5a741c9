"""The GPU path: what can be checked without a GPU, and the rest where there is one."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import VISIBLE_BEFORE, frames
from test_bank import LAYOUTS
from test_training import trainer

from onn_polar import BitwiseONNModule, PolarDataModule, soft_targets
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.network.ops import choice, tiled


@pytest.fixture
def fused():
    pytest.importorskip("triton")
    from onn_polar.network.ops import fused

    return fused


def test_kernels_equal_the_reference_in_the_interpreter(fused):
    # Triton chooses its interpreter when the kernels are defined, so this needs its own process.
    script = f"""
import torch
from onn_polar.network.ops import choice, fused, tiled
from onn_polar.network.ops.layout import Layout
device = torch.device("cpu")
for width, layout in {LAYOUTS!r}:
    choice.check_path(fused.Fused("float32"), device, width, layout)
print([choice._gpu_path(device, name, 1100, 56, 40) is not tiled for name in ("float32", "tf32")])
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == "[True, True]", done.stderr


@pytest.mark.parametrize(
    ("precision", "instruction"), [("float32", None), ("tf32", ".tf32"), ("bf16", ".bf16")]
)
@pytest.mark.parametrize("name", ["forward_kernel", "gradient_kernel"])
def test_kernels_compile_for_sm_89(fused, name, precision, instruction, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel, constants = getattr(fused, name), fused.BLOCKS | {"PRECISION": precision}
    kinds = dict.fromkeys(["width", "stride", "inputs", "share"], "i32") | {
        "starts": "*i64",
        "scale": "fp32",
    }
    signature = {
        arg: "constexpr" if arg in constants else kinds.get(arg, "*fp32")
        for arg in kernel.arg_names
    }
    source = triton.compiler.ASTSource(kernel, signature, constants)
    code = triton.compile(source, target=GPUTarget("cuda", 89, 32)).asm
    assert code["cubin"]
    products = [line for line in code["ptx"].splitlines() if "mma.sync" in line]
    assert bool(products) == bool(instruction)
    assert all(instruction in line for line in products)


def test_wrong_kernels_fall_back_with_a_warning(fused, monkeypatch, caplog):
    monkeypatch.setattr(fused.Fused, "forward", staticmethod(tiled.forward))
    monkeypatch.setattr(
        fused.Fused, "gradient", staticmethod(lambda *a: 1.001 * tiled.gradient(*a))
    )
    choice._warn_once.cache_clear()
    problem = torch.device("cpu"), "float32", 1100, 56, 40
    with caplog.at_level(logging.WARNING), torch.inference_mode():
        assert choice._gpu_path.__wrapped__(*problem) is tiled
        assert "not close" in caplog.text
        monkeypatch.setattr(fused.Fused, "gradient", staticmethod(tiled.gradient))
        assert choice._gpu_path.__wrapped__(*problem) is not tiled


@pytest.mark.parametrize("features", ["binary", "signed", "coset"])
def test_labels_and_a_step_never_read_a_value_on_the_host(features):
    """Meta tensors have no values, so anything that would make a GPU synchronise fails here."""
    model = BitwiseONNModule(width=8, features=features).to("meta")
    y, messages, noise_var = (part.to("meta") for part in frames(model.code, 10, 0.0))
    targets = posterior_log_odds(model.code, y, messages, noise_var, None).float()
    model.bank.features.loss(model.bank(y, messages), targets).sum().backward()
    assert model.bank.weight.grad.is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("precision", choice.PRECISIONS)
@pytest.mark.parametrize(("width", "layout"), LAYOUTS)
def test_kernels_equal_the_reference_on_a_gpu(fused, precision, width, layout):
    choice.check_path(fused.Fused(precision), torch.device("cuda"), width, layout)
    choice.check_path(tiled, torch.device("cuda"), width, layout)


@pytest.mark.gpu
@pytest.mark.parametrize("features", ["signed", "guided"])
def test_training_on_a_gpu(features):
    model = BitwiseONNModule(width=256, features=features, lr=0.03)
    data = PolarDataModule(ebno_db=2.0, batch_size=256, labels="exact", val_ebno_db=4)
    options = {"accelerator": "cuda", "devices": 1, "limit_val_batches": 1.0}
    trainer(max_steps=400, val_check_interval=400, **options).fit(model, datamodule=data)
    batch = next(iter(data.train_dataloader()))
    expected = soft_targets(model.code, *(part.cpu() for part in batch[:3]))
    assert batch.targets.is_cuda
    torch.testing.assert_close(batch.targets.cpu(), expected)
    assert model.results[-2]["bler"] < 4 * model.results[-1]["bler"]


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch")
def test_the_gpu_tests_in_a_process_that_sees_the_gpus():
    environment = dict(os.environ, CUDA_VISIBLE_DEVICES=os.environ[VISIBLE_BEFORE])
    if environment["CUDA_VISIBLE_DEVICES"] == "all":
        del environment["CUDA_VISIBLE_DEVICES"]
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-m", "gpu"]
    root = Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    if " passed" not in done.stdout:
        pytest.skip("needs a GPU")
