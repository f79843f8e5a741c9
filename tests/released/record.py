"""Records the files that a release writes, which every later version must open.

Run it with that release's own code on the path, and commit the folder that it makes:

    PYTHONPATH=CLONE python tests/released/record.py tests/released/COMMIT CHECKPOINT_FORMAT

For each run NAME the folder holds NAME.ckpt, its config as NAME.yaml, and in NAME.npz some frames
and what `predict` made of them. The result files are in results/. All paths are relative to it.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from onn_polar.cli.main import main

STEPS = 60
SHORT = f"--trainer.max_steps {STEPS} --trainer.val_check_interval {STEPS} --model.width 8"
SHORT += " --model.warmup_steps 3 --data.batch_size 32"
SMALL = "--data.val_size 50 --data.test_size 500"
RECEIVER = "--model receiver --model.n 32 --model.window 2 --model.memory 1 --model.list_size 4"
RECORDING = "--data.received recording/y.npy --data.messages recording/messages.npy"

# What each checkpoint format added: the options of `fit`, and the commands that write results.
RUNS = {
    1: {
        "bank": f"{SMALL} --model.n 8 --model.lr 0.2 --model.weight_decay 0.01 --seed_everything 5",
        "binary": f"{SMALL} --model.n 8 --model.features binary --model.optimizer sgd "
        "--model.schedule constant --model.warmup_steps 0 --model.lr 0.3 --data.train_size 32",
        "coset": f"{SMALL} --model.n 8 --model.info_set 0 3 5 6 --model.features coset "
        "--model.lr 0.2 --model.schedule cosine --model.bit_reversed true --data.train_size 80 "
        "--data.list_size 2",
        "guided": f"{SMALL} --model.n 16 --model.k 5 --model.features guided --model.lr 0.1 "
        "--model.bit_reversed true",
    },
    2: {
        "guided_dci": f"{SMALL} --model.nr dci --model.k 12 --model.n 60 --model.rnti 0x4601 "
        "--model.features guided --model.lr 0.1 --model.width 3 -c callbacks/minimal.yaml",
        "pac_with_crc": f"{SMALL} --model.k 4 --model.crc x^2+x+1 --model.convolution 13 "
        "--model.loss logistic --model.train_second_layer true --model.lr 0.2",
        "bank_on_dicode": f"{SMALL} --model.n 8 --data.channel dicode --model.lr 0.2",
        "receiver": f"{SMALL} {RECEIVER} --data.channel dicode+correlated(correlation=0.3) "
        "--data.ebno_db 2:6 --data.val_ebno_db 4",
        "receiver_of_recording": f"{RECEIVER} {RECORDING} --data.frames 100",
    },
}
RESULTS = {
    1: {
        "simulate.csv": "simulate --decoders sc scl2-minsum ml ml-bound bank.ckpt bank.ckpt@list2 "
        "bank.ckpt@oracle --ebno_db 1 3 --max_frames 3000 --seed 7 --plot",
        "simulate.json": "simulate --decoders sc-minsum scl8 --n 64 --k 20 --bit_reversed "
        "--systematic --snr_db -2 --max_frames 4000 --seed 8 --plot",
        "test.csv": "test --ckpt_path bank.ckpt --data.test_ebno_db 2",
        "validate.json": "validate --ckpt_path bank.ckpt --data.val_ebno_db 2",
        "certify.json": "certify --ckpt_path bank.ckpt --ebno_db 2 --frames 2000 --seed 9",
    },
    2: {
        "simulate_dci.csv": "simulate --decoders ascl4-minsum guided_dci.ckpt --labels list net "
        "--esno_db -3 --max_frames 1500 --plot",
        "simulate_receiver.json": "simulate --decoders receiver.ckpt receiver.ckpt@scl2 bcjr-scl2 "
        "--ebno_db 4 --max_frames 500 --plot",
        "simulate_rare.csv": "simulate --decoders ml union-bound --n 16 --ebno_db 8 --method rare "
        "--max_frames 60000 --plot",
        "simulate_rare.json": "simulate --decoders sc --n 16 --ebno_db 2 8 --method rare "
        "--max_frames 60000 --plot",
        "test_pac.json": "test --ckpt_path pac_with_crc.ckpt --data.test_ebno_db 1 3",
        "test_recording.csv": f"test --ckpt_path receiver_of_recording.ckpt {RECORDING} "
        "--data.skip_frames 100",
        "certify_recording.json": f"certify --ckpt_path receiver_of_recording.ckpt {RECORDING} "
        "--data.skip_frames 100",
    },
}
STUDY = """
widths: [8]
ebno_db: [0, 4]
frames: 100
theorem: {samples: 4, steps: 2}
advice: {frames: 100}
model: {n: 8}
data: {batch_size: 8, val_size: 10, val_ebno_db: 4}
trainer: {max_steps: 4, val_check_interval: 2, log_every_n_steps: 2}
recipes: {tuned: }
"""
ECHO = "--channel awgn(taps=[1,0.5])"


def run(command):
    assert main(command.split()) == 0, command


def record_run(name, options):
    run(f"fit {SHORT} {options} --trainer.default_root_dir runs/{name}")
    shutil.copy(f"runs/{name}/version_0/last.ckpt", f"{name}.ckpt")
    shutil.copy(f"runs/{name}/version_0/config.yaml", f"{name}.yaml")
    given = f"--ckpt_path {name}.ckpt"
    channel = ECHO if RECORDING in options else ""
    run(f"transmit {given} {channel} --ebno_db 2 --frames 30 --output runs/y.npy")
    soft = "llr" if RECEIVER in options else "soft"
    predict = f"predict {given} --input runs/y.npy --output"
    run(f"{predict} runs/bits.npy --{soft}_output runs/{soft}.npy")
    run(f"{predict} runs/bits_of_list_2.npy --list_size 2")
    arrays = {key: np.load(f"runs/{key}.npy") for key in ("y", "bits", "bits_of_list_2", soft)}
    np.savez_compressed(f"{name}.npz", **arrays)


def record(version):
    if version >= 2:
        files = "--output recording/y.npy --messages recording/messages.npy"
        run(f"transmit --n 32 {ECHO} --ebno_db 2 --frames 160 {files}")
    for added_in in range(1, version + 1):
        for name, options in RUNS[added_in].items():
            record_run(name, options)
        for name, command in RESULTS[added_in].items():
            run(f"{command} --output results/{name}")
    Path("study.yaml").write_text(STUDY)
    run("study --config study.yaml --output runs/study")
    shutil.move("runs/study/study.json", "results")
    Path("study.yaml").unlink()
    shutil.rmtree("runs")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(int(sys.argv[2]))
        shutil.copytree(".", target)
