"""A team of processes on torch.distributed, started as `fit` starts its own.

The first rank leads: it runs the workflow, reads its inputs and writes its results. The others
wait for calls. A round has two exchanges, the calls and then their results, and before each all
ranks meet at a barrier that they poll, since a blocked rank would not hear a signal.

The group is gloo's whatever the device, since only small results travel. It is not made the
default group, so a Trainer or a metric within a call sees one process.
"""

import io
import logging
import os
import pickle
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, wraps
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar, cast

import torch
import torch.distributed

from onn_polar.cli.failures import LostRank
from onn_polar.errors import InputError, check_choice
from onn_polar.parallel.devices import device_settings, fabric_for
from onn_polar.parallel.sharing import working_with

if TYPE_CHECKING:
    from lightning.fabric.strategies.ddp import DDPStrategy

log = logging.getLogger(__name__)
dist: Any = torch.distributed  # its stubs lack a group's methods

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_JOINING = timedelta(minutes=30)
_WAITING = timedelta(days=30)  # a call may be a whole training run
_LONGEST_NAP = 0.02


class _Outcome(NamedTuple):
    """Of a call or, from the leader, of the whole workflow."""

    result: Any = None
    error: Exception | None = None

    @classmethod
    def of(cls, work: Callable[[], Any]) -> "_Outcome":
        try:
            return cls(work())
        except LostRank:
            raise
        except Exception as error:
            return cls(error=error)

    def portable(self, rank: int) -> "_Outcome":
        """A pickle keeps no traceback, and not every error can be rebuilt from one."""
        if (error := self.error) is None:
            return self
        text = f"On rank {rank}:\n{''.join(traceback.format_exception(error))}"
        try:
            error = cast(Exception, pickle.loads(pickle.dumps(error)))
        except Exception:
            error = RuntimeError(str(error))
        error.add_note(text)
        return _Outcome(error=error)

    def value(self) -> Any:
        if self.error:
            raise self.error
        return self.result


class _Call(NamedTuple):
    function: bytes | None  # None repeats the last one
    items: Sequence[Any]  # one, or none for a rank that has to sit this round out


def _dumped(value: Any) -> bytes:
    buffer = io.BytesIO()
    try:
        torch.save(value, buffer, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"work for several processes must be picklable: {error}") from error
    return buffer.getvalue()


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LostRank from error


def _interruptible(work: Callable[[], Any]) -> Any:
    """Signals are heard while it blocks, which it does on a thread that cannot hold up an exit."""
    pool = ThreadPool(1)
    result = pool.apply_async(work)
    pool.close()
    return result.get()


class Crew:
    def __init__(self, strategy: "DDPStrategy") -> None:
        cluster, launcher = strategy.cluster_environment, cast(Any, strategy.launcher)
        assert cluster
        launcher.launch(lambda: None)
        # A scheduler that numbers the ranks itself ignores this.
        cluster.set_global_rank(strategy.node_rank * strategy.num_processes + strategy.local_rank)
        self.rank, self.size = cluster.global_rank(), cluster.world_size()
        self.device = strategy.root_device
        os.environ |= {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port)}
        self._group = _interruptible(self._join)
        # Lightning watches this list, and would kill the leader as it saves if a child failed.
        self._children: list[subprocess.Popen[bytes]] = launcher.procs.copy()
        launcher.procs.clear()
        self._function: Callable[[Any], Any] | None = None
        self._is_broken = False
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def _join(self) -> Any:
        with _connected():
            store, *_ = next(dist.rendezvous("env://", self.rank, self.size, timeout=_JOINING))
            own = dist.PrefixStore("onn_polar", store)
            return dist.ProcessGroupGloo(own, self.rank, self.size, _WAITING)

    def _meet(self) -> None:
        with _connected():
            barrier, start = self._group.barrier(), time.monotonic()
            while not barrier.is_completed():
                time.sleep(min((time.monotonic() - start) / 20, _LONGEST_NAP))
            barrier.wait()

    def _send(self, rank: int, data: bytes) -> None:
        with _connected():
            payload = torch.frombuffer(bytearray(data), dtype=torch.uint8)
            for part in (torch.tensor([len(data)]), payload):
                self._group.send([part], rank, 0).wait()

    def _receive(self, rank: int) -> bytes:
        with _connected():
            self._group.recv([size := torch.tensor([0])], rank, 0).wait()
            self._group.recv([data := torch.empty(int(size), dtype=torch.uint8)], rank, 0).wait()
        return data.numpy().tobytes()

    def _loaded(self, data: bytes) -> Any:
        """What was on the leader's GPU goes to this rank's."""
        return torch.load(io.BytesIO(data), {"cuda:0": str(self.device)}, weights_only=False)

    def _tell(self, messages: Sequence[Any]) -> None:
        dumped = list(map(_dumped, messages))
        self._meet()
        for rank, data in enumerate(dumped, 1):
            self._send(rank, data)

    def run(self, function: Callable[[Any], _Result], items: Sequence[Any]) -> list[_Result]:
        new = None if function is self._function else _dumped(function)
        self._tell([_Call(new, items[rank : rank + 1]) for rank in range(1, self.size)])
        self._function = function
        with working_with(None):
            outcomes = [_Outcome.of(lambda: function(items[0]))]
        self._meet()
        outcomes += map(self._loaded, [self._receive(rank) for rank in range(1, self.size)])
        return [outcome.value() for outcome in outcomes[: len(items)]]

    def _answer(self, call: _Call) -> Any:
        if call.function:
            self._function = self._loaded(call.function)
        assert self._function
        return self._function(*call.items) if call.items else None

    def _serve(self) -> _Outcome:
        while True:
            self._meet()
            if isinstance(message := self._loaded(self._receive(0)), _Outcome):
                return message
            answer = _dumped(_Outcome.of(lambda: self._answer(message)).portable(self.rank))
            self._meet()
            self._send(0, answer)

    def _lead(self, work: Callable[[], Any]) -> _Outcome:
        with working_with(self):
            outcome = _Outcome.of(work)
        self._tell([outcome.portable(0)] * (self.size - 1))
        return outcome

    def carry_out(self, work: Callable[[], _Result]) -> _Result:
        """The leader does the work, and every rank gets its result or its error."""
        if self._is_broken:
            raise LostRank
        try:
            outcome = self._serve() if self.rank else self._lead(work)
        except BaseException:
            self._is_broken = True
            # Waiting for them would hang: one at a barrier cannot end before this process does.
            for child in self._children:
                child.terminate()
            raise
        return cast(_Result, outcome.value())


@cache
def _crew(**settings: Any) -> Crew | None:
    """Processes are started once, and a script's later workflows meet the same ones."""
    from lightning.fabric.strategies.ddp import DDPStrategy

    check_choice("`trainer.strategy`", settings.get("strategy", "auto"), ("auto", "ddp"))
    strategy = fabric_for(settings).strategy
    if not isinstance(strategy, DDPStrategy) or strategy.num_nodes * strategy.num_processes == 1:
        return None
    return Crew(cast(DDPStrategy, fabric_for(settings | {"strategy": "ddp"}).strategy))


def shared(workflow: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Give a workflow the team that its keyword `trainer` names."""

    @wraps(workflow)
    def with_team(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        settings = device_settings(cast(Mapping[str, Any] | None, kwargs.get("trainer")))
        if settings and (crew := _crew(**settings)):
            return crew.carry_out(lambda: workflow(*args, **kwargs))
        launched = "WORLD_SIZE" if dist.is_torchelastic_launched() else "SLURM_STEP_NUM_TASKS"
        if os.environ.get(launched, "1") != "1":
            log.warning(
                "each process of this job does all of the work. To share it, give their numbers "
                "as `trainer.devices` and `trainer.num_nodes`."
            )
        return workflow(*args, **kwargs)

    return with_team
