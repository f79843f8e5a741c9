"""Modulations by name."""

import re

from onn_polar.errors import InputError
from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK

MODULATIONS = {
    each.name: each
    for each in (
        BPSK,
        Modulation("pam4", 2, 1),
        Modulation("pam8", 3, 1),
        Modulation("qpsk", 2, 2),
        Modulation("16qam", 4, 2),
        Modulation("64qam", 6, 2),
    )
}


def as_modulation(given: object) -> Modulation:
    """By its name, in any case and with or without a hyphen.

    >>> as_modulation("16-QAM").bits
    4
    """
    name = given.name if isinstance(given, Modulation) else re.sub("[-_ ]", "", str(given).lower())
    if name not in MODULATIONS:
        raise InputError(f"modulation must be one of {', '.join(MODULATIONS)}, not {given!r}")
    return MODULATIONS[name]
