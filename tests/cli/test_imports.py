"""A command imports and compiles no more than it needs."""

from pathlib import Path

from support.commands import growing_yaml, run_python

from onn_polar.cli.main import COMMANDS
from onn_polar.simd import launch


def test_help_and_a_refused_config_come_before_the_slow_imports():
    Path("big.yaml").write_text(growing_yaml(30, 3))
    script = f"""
import sys
from onn_polar.cli.main import main
statuses = [main([name, "--help"]) for name in {list(COMMANDS)}]
for command in (["fit"], ["test", "--ckpt_path=c"], ["study", "--output=out"]):
    statuses.append(main([*command, "--config=big.yaml"]))
print(statuses, sorted({{"torch", "numpy"}} & set(sys.modules)))
"""
    assert run_python(script).splitlines()[-1] == f"{[0] * len(COMMANDS) + [2] * 3} []"


def test_a_plain_import_reaches_the_subpackages_and_loads_a_decoder_without_lightning(checkpoint):
    script = f"""
import sys, onn_polar
onn_polar.load_decoder({str(checkpoint)!r})
print(sorted({{"lightning", "matplotlib"}} & set(sys.modules)))
print(onn_polar.theory.certify.__name__, onn_polar.workflows.predict.predict.__name__)
print("callbacks" in dir(onn_polar))
"""
    assert run_python(script) == "[]\ncertify predict\nTrue\n"


def test_predict_with_a_bank_runs_two_kernels(cli, monkeypatch):
    cli("transmit --ckpt_path pretrained:b4096 --ebno_db 3 --frames 500 --output y.npy")
    used, built = set(), launch._built
    monkeypatch.setattr(launch, "_built", lambda kernel: used.add(kernel.__name__) or built(kernel))
    cli("predict --ckpt_path pretrained:b4096 --input y.npy --output bits.csv")
    assert used == {"_forward", "_encode"}
