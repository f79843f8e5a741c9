"""`design`: a code for a channel, with its information rates and its predicted BLER."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onn_polar.code_design.designer import Designer
from onn_polar.code_design.ranking import chosen_stages
from onn_polar.code_design.result import Design
from onn_polar.coding.polar import PolarCode, check_length
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.errors import InputError, check_choice, check_integer, check_positive
from onn_polar.evaluation.information import measured, rate_columns, shown_stages
from onn_polar.evaluation.tally import Row
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.codes.designed import write_code
from onn_polar.files.outputs import claiming, together
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.notices import notices
from onn_polar.options.design import DETECTORS, Subject, recording_files
from onn_polar.receiver.search import DEFAULT_LIST
from onn_polar.report.curves import SUFFIXES, save_figure
from onn_polar.report.design import design_figure
from onn_polar.seeds import check_seed

log = logging.getLogger(__name__)


def _rates(subject: Subject, chosen: str, stages: int) -> list[Row]:
    frames, rows = subject.frames, []
    sent, shown = frames.unseen, shown_stages(frames.n, stages)
    for name, detector in subject.detectors.items():
        if name == "awgn" != chosen:  # which says nothing of a channel with memory
            continue
        rates, symbols = (
            measured(detector, *sent, shown).numpy(),
            detector.modulation.length(frames.n),
        )
        columns = rate_columns(rates, frames.n, symbols, shown, bool(frames.available))
        rows.append({"decoder": name} | columns)
    return rows


def _compare(rates: list[Row], chosen: str) -> None:
    rows = {row["decoder"]: row for row in rates}
    linear = rows.get("linear", {}).get("information_rate_low", 0)
    if chosen == "net" and linear > rows["net"]["information_rate_high"]:
        log.warning("the linear model carries more than the net, which may need more training")


def _own_rate(rates: list[Row], detector: str, stages: int) -> dict[str, float]:
    [row] = (row for row in rates if row["decoder"] == detector)
    column = "information_rate" if stages > 1 else "gmi"
    return {f"information_rate{end}": row[column + end] for end in ("", "_low", "_high")}


def _record(found: Design, command: str) -> dict[str, Any]:
    return {
        "designed_for": found.source,
        "detector": found.detector,
        **{name: round(level, 6) for name, level in found.levels.items()},
        **_own_rate(found.rates, found.detector, found.code.stages),
        "predicted_bler": float(f"{found.predicted_bler:.3g}"),
        "predicted_by": "count" if found.is_counted else "bound",
        "list_size": found.list_size,
        "counted_errors": found.counted["block_errors"],
        "counted_frames": found.counted["frames"],
        "command": command or None,
    }


def design(
    ckpt_path: PathLike | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    n: int | None = None,
    k: int | None = None,
    bler: float | None = None,
    crc: str | None = None,
    convolution: str | None = None,
    stages: int | None = None,
    list_size: int | None = None,
    detector: str | None = None,
    max_frames: int | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    plot: Sequence[PathLike] | None = None,
    command: str = "",
) -> Design:
    """Design the code of `k` message bits for a channel, or the largest one that meets `bler`.

    Args:
        ckpt_path: A receiver. Without one, the design is for a simulated channel's true likelihood.
        data: A recording, with the settings that `fit` takes for one. Or a simulated `channel`,
            with its noise as `esno_db`, or beside `k` as `ebno_db`. A receiver that was trained on
            a simulated channel at one noise level gives both by default. Without a receiver,
            `modulation` names the symbols.
        n: The block length, by default that of the receiver's code.
        k: The number of message bits, without the CRC.
        bler: In place of `k`, the block error rate to meet.
        crc: The code's CRC.
        convolution: The octal polynomial of a PAC code.
        stages: By default, the fewest that carry nearly all the information.
        list_size: The list that will decode the code, by default the receiver's own.
        detector: `net`, or a baseline to design for: `awgn`, `equaliser`, `linear`,
            `volterra` or `true`.
        max_frames: The frames of each count, by default as many as take some seconds.
        seed: Of the simulated frames.
        output: The code file, as .yaml.
        plot: Figures of BLER against rate, by default a .png beside `output`.
        command: What the file records as having made it.
    """
    if (k is None) == (bler is None):
        raise InputError("give one of `k`, the message bits, and `bler`, the error rate to meet")
    if bler is not None:
        bler = check_positive("`bler`", bler, 1)
    if output:
        check_suffix(output, (".yaml", ".yml"))
        plot = [Path(output).with_suffix(".png")] if plot is None else plot
    plots = [plot] if isinstance(plot, str | os.PathLike) else list(plot or [])
    for path in plots:
        check_suffix(path, SUFFIXES)
    if not isinstance(data, Mapping | None):
        raise InputError(f"data must be a dict, such as {{'channel': 'epr4'}}, not {data!r}")
    data, seed = data or {}, check_seed(seed)
    max_frames = None if max_frames is None else check_integer("`max_frames`", max_frames, 1)
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    if n is None and not checkpoint:
        raise InputError("give the block length, as `n`")
    n = check_length(checkpoint.code.n if checkpoint and n is None else n)
    # This refuses what no design could mend, before the work begins.
    given = PolarCode.construct(
        n,
        1 if k is None else k,
        "5g",
        crc=crc,
        convolution=convolution,
        stages=1 if stages is None else stages,
    )
    own_list = checkpoint.model.get("list_size", DEFAULT_LIST) if checkpoint else DEFAULT_LIST
    size = check_integer("`list_size`", own_list if list_size is None else list_size, 1, MAX_LIST)
    name = check_choice("`detector`", detector or ("net" if checkpoint else "true"), DETECTORS)

    outputs = [path for path in (output, *plots) if path]
    with (
        notices(),
        claiming(outputs, [checkpoint.path if checkpoint else None, *recording_files(data).paths]),
    ):
        subject = Subject.of(checkpoint, data, n, k and given.k, seed)
        if name not in subject.detectors:
            needs = (
                "a simulated channel with a likelihood"
                if name == "true"
                else "a receiver as `ckpt_path`"
            )
            raise InputError(f"`detector={name}` needs {needs}")
        model, frames = subject.detectors[name], subject.frames
        stages = given.stages if stages else chosen_stages(model, frames.ranking)
        # Only a scrambled code sends bits like those that it is designed on.
        like = given.changed(stages=stages, scrambled=True).sent_as(model.modulation)
        designer = Designer(model, frames, like, size, max_frames)
        prediction = designer.of_size(given.k) if bler is None else designer.meeting(bler)
        code, rates = prediction.code, _rates(subject, name, stages)
        rate = _own_rate(rates, name, stages)["information_rate"]
        code.designed_list = size
        _compare(rates, name)
        if plots:
            designer.count_from(rate * code.symbols / n)
        level = subject.esno_db
        found = Design(
            code=code,
            information_rate=rate,
            predicted_bler=prediction.bler,
            is_counted=prediction.is_counted,
            counted=prediction.counted,
            list_size=size,
            detector=name,
            rates=rates,
            curve=sorted(
                ({"k": each.k} | row for each, row in designer.counts.items()), key=lambda r: r["k"]
            ),
            bounds=designer.bounds.tolist(),
            source=subject.name,
            levels={} if level is None else code.levels(level, "esno"),
            target=bler,
            written=[os.fspath(path) for path in outputs],
        )
        with together():
            if output:
                write_code(output, code, _record(found, command))
            for path in plots:
                save_figure(design_figure(found), path)
    return found
