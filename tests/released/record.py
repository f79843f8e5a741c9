"""Records what a release promises, for test_compatibility.py to hold later code to.

Run it with the release's own code on the path, and commit the folder that it writes:

    python tests/released/record.py tests/released/COMMIT
"""

import contextlib
import inspect
import io
import json
import re
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
import yaml

import onn_polar
from onn_polar.cli.main import COMMANDS, main

SMALL = "--model.n 8 --model.width 8 --data.batch_size 32 --data.val_size 50 --data.test_size 500"
RECIPES = {
    "adam": "--model.lr 0.05 --model.weight_decay 0.1 --model.warmup_steps 3 --seed_everything 5",
    "sgd": "--model.optimizer sgd --model.features binary --model.schedule cosine "
    "--model.lr 0.3 --model.warmup_steps 0 --data.train_size 80 --data.list_size 2",
    "guided": "--model.n 16 --model.k 5 --model.features guided --model.bit_reversed true",
}
# Commands that write a result file, by its name. BANK is the `adam` checkpoint.
RESULTS = {
    "simulate.csv": "simulate --decoders sc scl2-minsum ml ml-bound BANK BANK@list2 BANK@oracle "
    "--ebno_db 1 3 --max_frames 3000 --seed 7 --plot",
    "simulate.json": "simulate --decoders sc-minsum scl8 --n 64 --k 20 --bit_reversed --systematic "
    "--snr_db -2 --max_frames 4000 --seed 8 --plot",
    "test.csv": "test --ckpt_path BANK --data.test_ebno_db 2",
    "validate.json": "validate --ckpt_path BANK --data.val_ebno_db 2",
    "certify.json": "certify --ckpt_path BANK --ebno_db 2 --frames 2000 --seed 9",
    "transmit.csv": "transmit --n 8 --k 3 --ebno_db 1 --frames 6 --seed 10",
    "predict.csv": "predict --ckpt_path BANK --input transmit.csv",
}


def run(*args):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([str(arg) for arg in args]) == 0
    return out.getvalue()


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def describe(name, thing):
    """The parameters of a function, or of a class and of each public member that we define."""
    found = {name: parameters(thing) if callable(thing) and thing.__name__ != "InputError" else []}
    for owner in thing.__mro__ if inspect.isclass(thing) else ():
        for member in vars(owner) if owner.__module__.startswith("onn_polar") else ():
            if member == "__call__" or not member.startswith("_"):
                value = getattr(thing, member)
                found[f"{name}.{member}"] = parameters(value) if callable(value) else []
    return found


def surface(checkpoint):
    names = describe("load_decoder()", type(onn_polar.load_decoder(checkpoint)))
    for module in ("onn_polar", "onn_polar.theory", "onn_polar.callbacks"):
        for name in import_module(module).__all__:
            names |= describe(f"{module}.{name}", getattr(import_module(module), name))
    option = re.compile(r"^  (?:-\w \w+, )?(--\w[\w.]*)", re.MULTILINE)
    helps = {command: run(command, "--help").split("common settings")[0] for command in COMMANDS}
    flags = {command: sorted(option.findall(text)) for command, text in helps.items()}
    config = yaml.safe_load(run("fit", "--print_config", "--trainer.accelerator", "cpu"))
    return {"names": names, "flags": flags, "config": config}


def write_results(bank):
    shutil.copy(bank, "bank.ckpt")
    for name, command in RESULTS.items():
        run(*command.replace("BANK", "bank.ckpt").split(), "--output", name)


def record(folder):
    weights = {}
    for name, flags in RECIPES.items():
        steps = ["--trainer.max_steps", 6, "--trainer.default_root_dir", name]
        run("fit", *SMALL.split(), *flags.split(), *steps, "--config", "callbacks/minimal.yaml")
        shutil.copy(f"{name}/version_0/last.ckpt", folder / f"{name}.ckpt")
        shutil.copy(f"{name}/version_0/config.yaml", folder / f"{name}.yaml")
        run("fit", "--ckpt_path", f"{name}/version_0/last.ckpt", "--trainer.max_steps", 12)
        weights[name] = torch.load(f"{name}/version_1/last.ckpt")["state_dict"]["bank.weight"]
    np.savez_compressed(folder / "resumed.npz", **weights)
    write_results(folder / "adam.ckpt")
    for name in RESULTS:
        shutil.copy(name, folder)
    lines = [
        f'"{part}": {{\n' + ",\n".join(json.dumps({k: v})[1:-1] for k, v in items.items()) + "\n}"
        for part, items in surface(folder / "adam.ckpt").items()
    ]
    (folder / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(target)
