"""Audio codecs as channels: a signal is compressed in memory and read back."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice

SAMPLE_RATE = 8000
# Libsndfile's container and subtype for each, and a name to show.
CODECS = {
    "gsm": ("WAV", "GSM610", "the GSM 06.10 speech codec (13 kbit/s)"),
    "nms": ("WAV", "NMS_ADPCM_16", "NMS ADPCM (16 kbit/s)"),
    "g723": ("AU", "G723_24", "G.723 ADPCM (24 kbit/s)"),
}


def through_codec(samples: NDArray[np.int16], codec: str) -> NDArray[Any]:
    """What is left of a run of samples, at 8,000 a second, as int16 of the same length."""
    container, subtype, _ = CODECS[check_choice("`codec`", codec, CODECS)]
    try:
        import soundfile
    except ImportError as error:
        raise InputError("the codecs need soundfile: pip install 'onn-polar[audio]'") from error
    packed = io.BytesIO()
    soundfile.write(packed, samples, SAMPLE_RATE, subtype, format=container)
    packed.seek(0)
    return np.asarray(soundfile.read(packed, len(samples), dtype="int16")[0])
