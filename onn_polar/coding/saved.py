"""Codes in files: the settings that each kind is saved with."""

from collections.abc import Mapping
from typing import Any

from onn_polar.coding.base import Code
from onn_polar.coding.nr import NRCode
from onn_polar.coding.polar import PolarCode

PARAMETERS = {
    "polar": ("n", "info_set", "bit_reversed", "crc", "convolution", "stages", "scrambled"),
    "nr": ("nr", "n", "k", "rnti"),
}
# What makes a code more than a plain polar one. Files have those that are set.
EXTRAS = ("crc", "convolution", "stages", "scrambled", "nr", "rnti", "modulation")


def code_name(settings: Mapping[str, Any]) -> str:
    return "nr" if settings.get("nr") else "polar"


def saved_code(settings: Mapping[str, Any]) -> Code:
    """The code whose `parameters` are among these settings."""
    names = PARAMETERS[code_name(settings)]
    own = {name: settings[name] for name in names if settings.get(name) is not None}
    code = NRCode(own.pop("nr"), **own) if "nr" in own else PolarCode(**own)
    return code.sent_as(settings.get("modulation") or "bpsk")
