"""`example --picture`: a file through an audio codec and a sound card, by the five commands."""

import logging
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch

from onn_polar.errors import check_choice, check_integer
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.outputs import check_outputs, replacing
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.files.samples.codecs import CODECS, SAMPLE_RATE, record_through_codec
from onn_polar.options.captures import CaptureOptions
from onn_polar.report.curves import save_figure
from onn_polar.report.picture import arrival_figure, sample_picture
from onn_polar.workflows.design import design
from onn_polar.workflows.detect import followed_pieces
from onn_polar.workflows.fit import fit
from onn_polar.workflows.probe import probe
from onn_polar.workflows.receive import receive
from onn_polar.workflows.send import send

log = logging.getLogger(__name__)

_FRAME_SYMBOLS = 128  # of the receiver's config
_FEWEST_FRAMES, _MAX_FRAMES = 1000, 200_000
_DRAWN_PIECES = 8


@dataclass(frozen=True)
class PictureExample:
    bits_per_second: float
    written: list[Path]


def picture_example(
    output: PathLike = "runs/picture",
    *,
    picture: PathLike | None = None,
    codec: str = "gsm",
    frames: int = 8000,
    max_steps: int | None = None,
    seed: int = 0,
) -> PictureExample:
    """Learn the link from a probe of `frames` times 128 symbols, and send a picture across it.

    The picture is captured with a clock 100 ppm from the probe's, at a third of the volume and
    with the other sign.
    """
    symbols = _FRAME_SYMBOLS * check_integer("`frames`", frames, _FEWEST_FRAMES, _MAX_FRAMES)
    check_choice("`codec`", codec, CODECS)
    folder = Path(output).expanduser()
    source = existing_file("picture", picture) if picture else folder / "picture.jpg"
    names = (
        "probe.wav",
        "heard.wav",
        "code.yaml",
        "tx.wav",
        "rx.wav",
        f"arrived{source.suffix}",
        "arrival.png",
    )
    paths = sent, heard, code, transmitted, captured, arrived, figure = [folder / n for n in names]
    check_outputs(paths, [source])
    if not picture:
        with replacing(source) as stream:
            stream.write(sample_picture())

    probe(sent, symbols=symbols, sample_rate=SAMPLE_RATE, seed=seed)
    record_through_codec(sent, heard, codec, silence=2.0, clock_ppm=-30, gain=0.9)
    data = {"received": heard, "sent": sent}
    steps = {} if max_steps is None else {"max_steps": max_steps}
    checkpoint = fit(
        "configs/receiver.yaml",
        data=data,
        trainer={"default_root_dir": folder} | steps,
        seed_everything=seed,
    )
    assert checkpoint
    found = design(checkpoint, data=data, n=1024, crc="crc16", bler=1e-3, output=code, plot=[])
    log.info("Designed the %s code.", found.code)
    speed = SAMPLE_RATE * send(source, transmitted, code=code, sample_rate=SAMPLE_RATE)
    record_through_codec(transmitted, captured, codec, silence=3.0, clock_ppm=70, gain=-0.3)
    receive(captured, arrived, ckpt_path=checkpoint, code=code)

    saved = read_checkpoint(checkpoint)
    net = saved.decoder().learned_channel
    assert net
    pieces = islice(followed_pieces(saved, net, CaptureOptions(captured), 0), _DRAWN_PIECES)
    values, llr = map(torch.cat, zip(*pieces, strict=True))
    title = f"A picture through {CODECS[codec][0]} at {speed:,.0f} bit/s"
    save_figure(arrival_figure(net, values, llr, arrived, title), figure)
    return PictureExample(speed, [*paths, checkpoint])
