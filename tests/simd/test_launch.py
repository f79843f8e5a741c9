"""Kernels on threads, in forked processes, without a cache and on other processors."""

import weakref
from functools import cache

import numpy as np
import pytest
from support.commands import run_python
from support.signals import posix

from onn_polar.simd import launch


@pytest.mark.skipif(launch.numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_failure_on_one_thread_is_raised(failure):
    def work(member):
        if member:
            raise failure

    with pytest.raises(failure):
        launch._on_threads(work, 2)


@pytest.mark.skipif(launch.numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
def test_a_launch_frees_its_arrays_with_no_collection_of_garbage():
    launch._on_threads(abs, 2)  # compiling leaves cycles of its own
    values = np.zeros(2)
    alive = weakref.ref(values)
    launch._on_threads(values.item, 2)
    del values
    assert alive() is None


@pytest.mark.parametrize(
    ("platform", "given", "chosen"),
    [("darwin", "default", "workqueue"), ("darwin", "tbb", "tbb"), ("linux", "default", "default")],
)
def test_macos_gets_no_second_openmp(monkeypatch, platform, given, chosen):
    seen = []

    def start(_):
        seen.append(launch.numba.config.THREADING_LAYER)
        raise MemoryError  # before this process is tied to a layer

    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        patch.setattr("numba.config.THREADING_LAYER", given)
        patch.setattr("numba.set_num_threads", start)
        with pytest.raises(MemoryError):
            launch._on_threads(print, 2)
    assert seen == [chosen]


def test_compiling_is_announced_once_and_loading_is_not(monkeypatch, capsys, tmp_path):
    def double(values, member, team):
        values[0] *= 2

    def halve(values, member, team):
        values[0] /= 2

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("onn_polar.simd.launch._built", cache(launch._built.__wrapped__))
    for lines in (1, 0):
        monkeypatch.setattr(launch._CompileNotice, "is_given", False)
        launch._built.cache_clear()
        for function in (double, halve):
            launch.kernel(function)(np.ones(2))
        assert capsys.readouterr().err.count("Compiling kernels") == lines


@pytest.mark.slow
def test_kernels_run_on_the_threading_layer_of_macos():
    script = """
import numba, sys, torch
from onn_polar import PolarCode, SCDecoder
code = PolarCode.construct(16, 8)
messages = torch.randint(2, (20_000, 8))
sys.platform = "darwin"
print(SCDecoder(code)(1 - 2 * code.encode(messages), 1.0).eq(messages).all().item())
print(numba.threading_layer())
"""
    two = {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    assert run_python(script, **two).split() == ["True", "workqueue"]


@pytest.mark.slow
def test_a_processor_without_avx_and_with_no_folder_for_a_cache_decodes_the_same():
    """It has the shorter vectors and the generic shuffles of ARM."""
    script = """
import torch
from onn_polar import PolarCode, SCLDecoder
y = torch.randn(50, 64, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
code = PolarCode.construct(64, 30, crc="crc6")
found = [SCLDecoder(code, size, True)(y).tolist() for size in (1, 4, 20, 50)]
"""
    no_cache = "from numba.core import caching\ncaching.CacheImpl._locator_classes = []"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "OMP_NUM_THREADS": "1"}
    exec(script, ours := {})
    assert run_python(f"{no_cache}{script}print(found)", **generic) == f"{ours['found']}\n"


@pytest.mark.slow
@posix
def test_forked_workers_decode_after_their_parent_has():
    script = """
import multiprocessing, torch
from onn_polar import *
code = PolarCode.construct(16, 8)
y = torch.randn(20_000, 16)
def decode(_):
    return [kind(code)(y, 1.0).numpy().tobytes() for kind in (SCDecoder, MLDecoder)]
own = decode(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(decode, range(2)) == [own] * 2
options = {"num_workers": 1, "multiprocessing_context": "fork"}
assert list(torch.utils.data.DataLoader([0], collate_fn=decode, **options)) == [own]
print("decoded")
"""
    assert run_python(script) == "decoded\n"
