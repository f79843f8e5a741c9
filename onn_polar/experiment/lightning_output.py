"""Lightning's notices, errors and exits, as this package's users should meet them."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.utilities.exceptions import SIGTERMException

from onn_polar.errors import InputError
from onn_polar.stopping import Stopped

_NOISE = (
    r".*LeafSpec.*",
    r".*callbacks used to create the checkpoint.*",
    r".*resuming from a checkpoint that ended.*",
    r".*GPU available but not used.*",
    r".*A `OneCycleLR` scheduler is using 'interval': 'epoch'.*",  # `StepSizes` sees to that
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips and notices, none of which applies to these loaders."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            for message in _NOISE:
                warnings.filterwarnings("ignore", message)
            yield
    except SIGTERMException:
        raise Stopped(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        # Lightning answers Ctrl-C with status 1.
        if stop.code == 1 and isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
    except RuntimeError as error:
        if str(error).startswith("Early stopping conditioned on metric"):
            raise InputError(str(error)) from error
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        # An interrupted Trainer ignores Ctrl-C from then on, which would outlast it in a notebook.
        if on_interrupt and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
