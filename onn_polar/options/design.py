"""The frames and the detectors of a design, from its options and its checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from onn_polar.channels.base import Channel, warn_if_noiseless
from onn_polar.channels.snr import axis_offset_db, check_db
from onn_polar.code_design.frames import DesignFrames, RecordedDesignFrames, SimulatedFrames
from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode
from onn_polar.detectors.base import Detector
from onn_polar.detectors.known import KnownChannel, check_likelihood
from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.findings import inspected
from onn_polar.link.simulated import Link
from onn_polar.modulation.registry import as_modulation
from onn_polar.options.codes import chosen_channel

DETECTORS = ("awgn", "equaliser", "linear", "volterra", "net", "true")
_SIMULATION = ("channel", "ebno_db", "esno_db")


def learned_detectors(checkpoint: Checkpoint | None) -> dict[str, Detector]:
    if checkpoint is None:
        return {}
    if not checkpoint.takes_any_code:
        raise InputError(
            f"{checkpoint.path} holds a bank, which decodes one code only. A design needs a "
            "receiver, from configs/receiver.yaml."
        )
    net, models = checkpoint.decoder().learned_channel, checkpoint.linear_models()
    assert net
    fitted = {name.replace("aligned", "awgn"): model for name, model in models.fitted.items()}
    return {**fitted, "net": net}


def _esno_db(
    given: dict[str, Any], channel: Channel, code: Code | None, checkpoint: Checkpoint | None
) -> float:
    """The user's noise, or else that of training. `code` is None until its rate is chosen."""
    levels = {name: check_db(f"`data.{name}`", given[name]) for name in given.keys() - {"channel"}}
    if len(levels) > 1:
        raise InputError("give one of `data.ebno_db` and `data.esno_db`")
    if levels:
        warn_if_noiseless(channel)
    if "esno_db" in levels or not channel.has_noise:
        return levels.get("esno_db", 0.0)
    if levels and code:
        return levels["ebno_db"] + code.offset_db("esno")
    if levels:
        at_half = levels["ebno_db"] + axis_offset_db("esno", channel.modulation.bits / 2)
        raise InputError(
            "Eb/N0 depends on the rate, which `bler` leaves to be chosen. Give the noise as "
            f"`data.esno_db`: at rate 1/2, yours is {at_half:.4g} dB."
        )
    trained = checkpoint.trained_on.ebno_db if checkpoint else None
    if not checkpoint or not trained or trained[0] != trained[1]:
        raise InputError("give the noise to design for, as `data.esno_db` or `data.ebno_db`")
    return trained[0] + checkpoint.code.offset_db("esno")


def _check_values(net: Detector, values: int) -> None:
    if net.values != values:
        raise InputError(
            f"the receiver takes {net.values} real values for each symbol, and these have {values}"
        )


class Subject(NamedTuple):
    """What a code is designed for."""

    frames: DesignFrames
    detectors: dict[str, Detector]
    name: str
    esno_db: float | None

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint | None,
        data: Mapping[str, Any],
        n: int,
        k: int | None,
        seed: int,
    ) -> Self:
        simulated = {name: data[name] for name in _SIMULATION if data.get(name) is not None}
        files, detectors = recording_files(data), learned_detectors(checkpoint)
        if (named := data.get("modulation")) and checkpoint:
            checkpoint.check_modulation(as_modulation(named))
        if files.received is not None:
            if simulated:
                raise InputError(
                    f"`data.{min(simulated)}` is for simulated frames, and `data.received` is a "
                    "recording"
                )
            if not checkpoint:
                raise InputError("give `ckpt_path`: a receiver that has learned this recording")
            return cls._recorded(checkpoint, files, detectors, n)
        if "channel" not in simulated and not (checkpoint and checkpoint.trained_on.ebno_db):
            raise InputError(
                "name what to design for: a recording, as `data.received` with `data.sent` or "
                "`data.messages`, or a simulated `data.channel`"
            )
        channel = chosen_channel(simulated.get("channel"), [checkpoint] if checkpoint else [])
        modulation = checkpoint.code.modulation if checkpoint else as_modulation(named or "bpsk")
        link = Link(PolarCode(n, range(n)).sent_as(modulation), channel)
        channel = link.channel
        if checkpoint:
            _check_values(detectors["net"], link.values)
        else:
            check_likelihood(link, "a design without `ckpt_path`")
        detectors |= {"true": KnownChannel(link)} if channel.has_likelihood else {}
        level = _esno_db(
            simulated,
            channel,
            PolarCode(n, range(k)).sent_as(modulation) if k else None,
            checkpoint,
        )
        frames = SimulatedFrames(n, channel, level, seed)
        return cls(frames, detectors, str(channel), level if channel.has_noise else None)

    @classmethod
    def _recorded(
        cls, checkpoint: Checkpoint, files: RecordingFiles, detectors: dict[str, Detector], n: int
    ) -> Self:
        # The files are read as `fit` read them, so that its settings can be repeated as they were.
        try:
            read = inspected(
                read_recording(checkpoint.code, files, checkpoint.code.modulation),
                checkpoint.trained_on,
            )
        except InputError as error:
            if files.messages is None:
                raise
            raise InputError(
                f"{str(error).rstrip('.')}. `data.messages` are taken to be of the receiver's "
                f"{checkpoint.code} code; give another code's words as `data.sent`."
            ) from error
        _check_values(net := detectors["net"], read.values)
        recording = read.in_frames_of(PolarCode(n, range(n)).sent_as(net.modulation))
        novel = recording.search(range(len(recording)), checkpoint.trained_on.fingerprints).unseen(
            recording.code.symbols
        )
        assert isinstance(net, ChannelNet)
        return cls(RecordedDesignFrames(recording, novel, net), detectors, recording.name, None)


def recording_files(data: Mapping[str, Any]) -> RecordingFiles:
    return RecordingFiles.of(
        {name: v for name, v in data.items() if name not in (*_SIMULATION, "modulation")}
    )
