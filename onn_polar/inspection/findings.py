"""From frames to findings, and from findings to the user."""

import logging
from collections.abc import Iterable
from itertools import chain

from onn_polar.errors import InputError
from onn_polar.inspection import alignment, conventions, levels, recordings
from onn_polar.inspection.evidence import Evidence, Finding

log = logging.getLogger(__name__)

_CHECKS = (
    recordings.check_contents,
    alignment.check_alignment,
    recordings.check_lengths,
    recordings.check_novelty,
    levels.check_gain,
    levels.check_learned_level,
    levels.check_silence,
    conventions.check_fit_to_code,
    conventions.check_imaginary_part,
    conventions.check_reference,
    conventions.check_crcs,
)


def findings(evidence: Evidence) -> list[Finding]:
    """All that the checks find, up to the first refusal, after which they would mean nothing."""
    found = []
    for finding in chain.from_iterable(check(evidence) for check in _CHECKS):
        found.append(finding)
        if finding.is_refusal:
            break
    return found


def report(found: Iterable[Finding]) -> None:
    """Warn of each, and raise a refusal."""
    for text, is_refusal in found:
        if is_refusal:
            raise InputError(text)
        log.warning("%s", text)
