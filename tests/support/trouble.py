"""Things that go wrong at a chosen moment, so that no test depends on timing.

A command is given them by name. `TROUBLE` in the environment says what happens, and when.
"""

import errno
import os
import signal

from lightning.pytorch import Callback
from tensorboard.summary.writer.record_writer import RecordWriter

from onn_polar.channels.awgn import AWGN

AT_A_STEP = "--trainer.callbacks+=support.trouble.AtAStep"


def _no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _cut_short(file):
    os.ftruncate(file, 99)
    os.kill(os.getpid(), signal.SIGKILL)


class AtAStep(Callback):
    """`KIND STEP`, on the last rank. Any kind but a signal's name needs a process of its own."""

    def on_train_batch_start(self, trainer, *_):
        kind, step = os.environ.get("TROUBLE", "none 0").split()
        if trainer.global_step + 1 != int(step) or trainer.global_rank != trainer.world_size - 1:
            return
        if kind == "full_disk":
            import resource

            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
        elif kind == "full_disk_under_tensorboard":
            RecordWriter.write = _no_space
        elif kind == "killed_while_saving":
            os.fsync = _cut_short
        elif kind == "death":
            os._exit(0)
        else:
            os.kill(os.getpid(), getattr(signal, kind))


class Frail(AWGN):
    """`RANK SIGNAL`, in that rank's fourth block of frames with a noise variance under 0.25."""

    calls = 0

    def transmit(self, symbols, noise, noise_var, rng):
        rank, name = os.environ.get("TROUBLE", "none none").split()
        self.calls += bool(noise_var[0] < 0.25)
        if os.environ.get("LOCAL_RANK") == rank and self.calls == 4:
            os.kill(os.getpid(), getattr(signal, name))
        return super().transmit(symbols, noise, noise_var, rng)
