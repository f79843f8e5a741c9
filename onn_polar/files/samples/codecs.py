"""Audio codecs as channels: a signal is compressed in memory and read back."""

import io
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from onn_polar.errors import check_choice
from onn_polar.files.outputs import replacing
from onn_polar.files.paths import PathLike

SAMPLE_RATE, _CARD_RATE = 8000, 48_000
# A name to show for each, and soundfile's options. The last two come to about 10 kbit/s.
CODECS: dict[str, tuple[str, dict[str, Any]]] = {
    "gsm": ("the GSM 06.10 speech codec (13 kbit/s)", {"format": "WAV", "subtype": "GSM610"}),
    "opus": ("the Opus codec", {"format": "OGG", "subtype": "OPUS", "compression_level": 0.98}),
    "mp3": ("the MP3 codec", {"format": "MP3", "compression_level": 0.9}),
}


def through_codec(samples: NDArray[np.int16], codec: str) -> NDArray[Any]:
    """What is left of a run of samples, at 8,000 a second, as int16 of the same length."""
    import soundfile

    _, options = CODECS[check_choice("`codec`", codec, CODECS)]
    packed = io.BytesIO()
    soundfile.write(packed, samples, SAMPLE_RATE, **options)
    packed.seek(0)
    return np.asarray(soundfile.read(packed, len(samples), dtype="int16")[0])


def record_through_codec(
    source: PathLike, target: PathLike, codec: str, silence: float, clock_ppm: float, gain: float
) -> None:
    """From a .wav to what a sound card of 48 kHz would capture of it, after seconds of silence."""
    import soundfile

    played = np.pad(
        through_codec(soundfile.read(source, dtype="int16")[0], codec), (0, SAMPLE_RATE)
    )
    count = round(len(played) * _CARD_RATE / SAMPLE_RATE * (1 + clock_ppm * 1e-6))
    captured = np.pad(
        scipy.signal.resample(played * gain / 2**15, count), (round(silence * _CARD_RATE), 0)
    )
    with replacing(target) as stream:
        soundfile.write(stream, captured.clip(-1, 1), _CARD_RATE, "PCM_16", format="WAV")
