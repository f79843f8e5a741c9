"""Train and measure a study's runs, keeping each finished piece on disk."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

import torch

from onn_polar.coding.polar import PolarCode
from onn_polar.errors import InputError
from onn_polar.experiment.device_timing import gpu_works
from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.run import Experiment
from onn_polar.experiment.settings import Config
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.outputs import check_outputs, claiming, together
from onn_polar.files.paths import PathLike
from onn_polar.files.results.rows import code_columns, provenance, write_json
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Signed
from onn_polar.notices import is_first_rank, notices
from onn_polar.parallel.devices import (
    as_rank_zero,
    device_settings,
    fabric_for,
    own_device,
    usable_accelerator,
)
from onn_polar.parallel.launch import launched
from onn_polar.parallel.ranks import Ranks, working_as
from onn_polar.parallel.sharing import each
from onn_polar.report.study.page import write_report
from onn_polar.report.study.summary import Study
from onn_polar.stopping import INTERRUPTIONS, Stopped
from onn_polar.study import measure
from onn_polar.study.baselines import Baseline
from onn_polar.study.plan import Plan, Run, read_plan
from onn_polar.user_classes import class_name

log = logging.getLogger(__name__)

_STEP_OVERHEAD_SECONDS = 3e-3
_RUN_OVERHEAD_SECONDS = 8.0
_MEASUREMENTS = 3  # raised when a run gets a new one, so that stored runs are measured again


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return None


def _kept(path: Path, key: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, from `path` if it was stored there under an equal key."""
    stored = _read(path)
    if not stored or stored.get("key") != json.loads(json.dumps(key)):
        write_json(path, {"key": key, "value": compute()}, own=True)
        stored = _read(path)
    return stored["value"]


def _latest(run: Run) -> Path | None:
    found = run.folder.glob("version_*/last.ckpt")
    return max(found, key=lambda path: int(path.parent.name.split("_")[1]), default=None)


def _check_folder(run: Run) -> None:
    """Equal settings may name a file of positions that has changed since."""
    if not run.given and (path := _latest(run)):
        same = _read(run.folder / "settings.json") == run.config
        if not same or read_checkpoint(path).code != run.code:
            other = "for another code" if same else "with other settings"
            raise InputError(f"{run.folder} was trained {other}; use a new `output` folder")


def _device(run: Run, trainer: Mapping[str, Any] | None) -> torch.device:
    """Where this rank trains and measures a run."""
    given, own = device_settings(trainer), run.config.get("trainer", {})
    if "accelerator" in given:
        return own_device(given)
    named = own.get("accelerator", "auto")
    if named == "auto":
        named = "cuda" if usable_accelerator() == "cuda" and gpu_works() else "cpu"
    if given and named in ("cuda", "gpu") and (count := torch.cuda.device_count()):
        # A narrow bank's step leaves a GPU idle most of the time, so ranks may share one.
        return torch.device("cuda", fabric_for(given).local_rank % count)
    return own_device({"accelerator": named, "devices": own.get("devices", 1)} | given)


def _on_own_device(device: torch.device, trainer: Mapping[str, Any] | None) -> dict[str, Any]:
    """The Trainer's settings for a run that one of these ranks does by itself."""
    if not device_settings(trainer):
        return {}
    own = {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1}
    quiet = {} if is_first_rank() else {"enable_progress_bar": False}
    return own | {"num_nodes": 1, "strategy": "auto"} | quiet


def _train(run: Run, placement: dict[str, Any]) -> Path:
    """The run's final checkpoint, training whatever is left."""
    if run.given:
        return run.given
    path = _latest(run)
    checkpoint = read_checkpoint(path) if path else None
    if checkpoint and checkpoint.step >= run.steps:
        return checkpoint.path
    write_json(run.folder / "settings.json", run.config)
    configs = [run.config, {"trainer": placement}]
    with as_rank_zero():
        with quiet_lightning():
            experiment = Experiment(configs, checkpoint=checkpoint, root=run.folder)
        experiment.fit()
    assert experiment.path
    return experiment.path


def _expected_seconds(plan: Plan, runs: list[Run]) -> float:
    """From the rate of one small bank on this machine's CPU."""
    code = PolarCode.construct(16, 8)
    bank, frames = Bank(Signed(code), 2048), 512
    batch = torch.ones(frames, code.n), torch.zeros(frames, code.k, dtype=torch.int8)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        bank(*batch).sum().backward()
        times.append(time.perf_counter() - start)
    per_weight = min(times) / (frames * bank.weight_count)
    settings = plan.settings
    # About half of the levels need an estimate, and half a prediction.
    at_level = 1.3 * settings["frames"] + settings["rare"]["frames"] / 2
    scored = at_level * len(settings["ebno_db"]) + settings["advice"]["frames"]
    return sum(
        # Decoding in both modes costs about as much as a training pass, and an update 100 frames.
        per_weight * run.weights * (scored + bool(run.config) * run.steps * (run.batch_size + 100))
        + bool(run.config) * run.steps * _STEP_OVERHEAD_SECONDS
        + _RUN_OVERHEAD_SECONDS
        for run in runs
    )


def _is_done(run: Run) -> bool:
    return (run.folder / "measured.json").exists()


def _work_left(run: Run) -> int:
    return 0 if _is_done(run) else run.weights * run.steps * run.batch_size


def _distinct(plan: Plan) -> list[Run]:
    """One of the runs that share each folder."""
    return list({(run.folder, run.given): run for run in plan.runs[::-1]}.values())[::-1]


def _measuring(plan: Plan) -> dict[str, Any]:
    """The settings on which a decoder's measurements depend."""
    given: Mapping[str, Any] = plan.settings
    settings = {name: given[name] for name in ("ebno_db", "frames", "seed", "rare", "analysis")}
    settings["advice"] = {name: plan.settings["advice"][name] for name in ("ebno_db", "frames")}
    # The advice compares every run, so they share its chance of being wrong.
    miss = (1 - plan.settings["advice"]["confidence"]) / len(plan.runs)
    settings["advice"]["confidence"] = 1 - miss
    return settings


def _measured(plan: Plan, trainer: Mapping[str, Any] | None, run: Run) -> Any:
    device, recipe, settings = _device(run, trainer), run.recipe, _measuring(plan)
    path = _train(run, _on_own_device(device, trainer))
    key = [hashlib.sha256(path.read_bytes()).hexdigest(), settings, _MEASUREMENTS]
    folders = [path.parent] if run.given else sorted(run.folder.glob("version_*"))

    def compute() -> Any:
        nets = read_checkpoint(path).bank(recipe.features, recipe.model).to(device)
        return measure.bank(BankDecoder(nets, normalize=recipe.normalizes), folders, settings)

    return _kept(run.folder / "measured.json", [*key, recipe.normalizes], compute)


def _measured_baseline(plan: Plan, label: str, baseline: Baseline) -> Any:
    settings = _measuring(plan)
    compute = partial(measure.baseline, label, baseline.decoder, settings)
    if baseline.identity is None:
        return compute()
    name = hashlib.sha256(label.encode()).hexdigest()[:12]
    key = [code_columns(plan.code), label, baseline.identity, settings, _MEASUREMENTS]
    return _kept(plan.output / "runs" / f"baseline_{name}.json", key, compute)


def run_study(
    config: Config = "configs/study.yaml",
    output: PathLike = "runs/study",
    *,
    seeds: Sequence[int] | str | None = None,
    widths: Sequence[int] | str | None = None,
    tolerance: float | None = None,
    checkpoints: Sequence[PathLike] | None = None,
    dry_run: bool = False,
    trainer: Mapping[str, Any] | None = None,
    command: str = "",
    announce: Callable[[str], None] = log.info,
) -> Study | None:
    """Train and measure what the folder `output` lacks, draw the figures, and return study.json.

    `announce` is first told the number of runs and the expected time. `dry_run` stops there.
    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the runs.
    """
    overrides = {"seeds": seeds, "widths": widths, "tolerance": tolerance}

    def planned() -> Plan:
        plan = read_plan(config, output, overrides | {"checkpoints": checkpoints})
        check_outputs([plan.output / "report.html"], [])
        for run in plan.runs:
            _check_folder(run)
        if not measure.has_all_theory(plan.code):
            log.info(
                "Figures that need a short, plain code are left out for the %s code.", plan.code
            )
        distinct = _distinct(plan)
        left = [run for run in distinct if not _is_done(run)]
        expected = timedelta(seconds=round(_expected_seconds(plan, left), -1))
        announce(
            f"{len(distinct)} runs, {len(distinct) - len(left)} of them done. "
            f"Expected time on this CPU{' alone' if trainer else ''}: about {expected}."
        )
        return plan

    # Whoever holds study.json has the whole folder.
    claimed = [] if dry_run else [Path(output, "study.json")]
    with notices(), launched(trainer) as ranks, claiming(claimed):
        plan = ranks.on_first(planned)
        try:
            return None if dry_run else _carry_out(plan, trainer, command, ranks)
        except INTERRUPTIONS as stop:
            log.info("The finished work is kept. Run the same study again to go on.")
            raise (stop.for_python() if isinstance(stop, Stopped) else stop) from None


def _announced(runs: list[Run]) -> Iterator[Run]:
    for index, run in enumerate(runs, 1):
        log.info(f"[{index}/{len(runs)}] %s, width {run.width}, seed {run.seed}", run.recipe.name)
        yield run


def _write(plan: Plan, runs: list[dict[str, Any]], command: str) -> Study:
    settings: Mapping[str, Any] = plan.settings
    names = ("ebno_db", "frames", "seed", "analysis", "theorem", "widths")
    common = {name: settings[name] for name in names}
    with working_as(Ranks()):
        beside = [_measured_baseline(plan, *each) for each in plan.baselines.items()]
        untrained = _kept(
            plan.output / "runs" / "shared.json",
            [code_columns(plan.code), common],
            partial(measure.without_training, plan.code, common),
        )
    study = provenance(plan.code, settings["seed"], command) | untrained
    study.update(
        settings=settings,
        last_bit=max(plan.code.positions),
        runs=runs,
        baselines=sorted((row for b in beside for row in b["curve"]), key=itemgetter("ebno_db")),
        baseline_counts=[each["count"] for each in beside],
    )
    stored = cast(Study, json.loads(json.dumps(study, default=class_name)))
    with together():
        write_json(plan.output / "study.json", stored)
        write_report(stored, plan.output)
    return stored


def _carry_out(plan: Plan, trainer: Mapping[str, Any] | None, command: str, ranks: Ranks) -> Study:
    # Runs that go side by side wait for each other, so those of a like length keep together.
    runs = ranks.on_first(lambda: sorted(_distinct(plan), key=_work_left))
    measured = list(each(partial(_measured, plan, trainer), _announced(runs), alone=True))
    found = {(run.folder, run.given): row for run, row in zip(runs, measured, strict=True)}
    in_order = [run.about | found[run.folder, run.given] for run in plan.runs]
    return ranks.on_first(partial(_write, plan, in_order, command))
