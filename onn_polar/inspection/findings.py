"""From frames to findings, and from findings to the user."""

import logging
from collections.abc import Iterable
from itertools import chain

from onn_polar.errors import InputError
from onn_polar.inspection import alignment, conventions, damage, recordings
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.inspection.raw_captures import synchronised
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import Recording

log = logging.getLogger(__name__)

_CHECKS = (
    recordings.check_contents,
    alignment.check_alignment,
    recordings.check_lengths,
    damage.check_silence,
    damage.check_clipping,
    damage.check_fit_to_code,
    damage.check_signal,
    conventions.check_crc_mask,
    conventions.check_input_type,
    conventions.check_reference,
    conventions.check_crcs,
)


def findings(evidence: Evidence) -> list[Finding]:
    """All that the checks find, up to a refusal or a shift, after which they would mean nothing."""
    found = []
    for finding in chain.from_iterable(check(evidence) for check in _CHECKS):
        if not finding.topic or finding.topic not in evidence.said:
            found.append(finding)
        if finding.is_refusal or finding.topic == "shift":
            break
    return found


def report(found: Iterable[Finding]) -> None:
    """Warn of each, and raise a refusal."""
    for text, is_refusal, _ in found:
        if is_refusal:
            raise InputError(text)
        log.warning("%s", text)


def inspected(recording: Recording, trained: TrainingRecord) -> Recording:
    """A recording with its clock, delay and sign put right, once the checks have been reported."""
    placed = synchronised(recording, trained.template)
    placed.check_size()
    if not (placed.capture.template and trained.template):
        placed = alignment.realigned(placed, trained)
    report(findings(Evidence(placed.code, placed.opening()[0], trained=trained, recording=placed)))
    return placed
