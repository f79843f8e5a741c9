"""Each run has a folder of its own, and says where it runs."""

from pathlib import Path

import pytest
from lightning.pytorch import Callback
from support.commands import TINY

from onn_polar.workflows.fit import prepare

SHORT = ["fit", *TINY, "--trainer.max_steps", 3]


@pytest.mark.parametrize("logger", [False, True])
def test_two_runs_at_once_get_a_folder_each(logger):
    def run(*callbacks):
        trainer = {"max_steps": 2, "logger": logger, "callbacks": list(callbacks)}
        sizes = {"model": {"width": 8}, "data": {"val_size": 9}}
        return prepare([sizes | {"trainer": trainer}], None)

    class Overtaken(Callback):
        def setup(self, *_, **__):
            second.fit()

    first, second = run(Overtaken()), run()
    first.fit()
    assert [each.path.parent.name for each in (first, second)] == ["version_0", "version_1"]
    assert {path.parent.name for path in Path("runs").rglob("config.yaml")} == {
        "version_0",
        "version_1",
    }


def test_fit_names_its_device_and_a_gpu_that_torch_cannot_use(cli, monkeypatch):
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: False)
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
    for driver in (None, "nvidia-smi"):
        monkeypatch.setattr("shutil.which", lambda _, found=driver: found)
        err = cli(*SHORT, "--trainer.accelerator", "auto").err
        assert "Device: the CPU" in err
        assert ("install a CUDA build" in err) == bool(driver)
