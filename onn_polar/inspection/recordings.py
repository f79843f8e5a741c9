"""Whether a recording's two files hold what they should, and can give a fair error rate."""

import logging
from collections.abc import Iterator

from onn_polar.errors import InputError
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.link.fingerprints import BITS, Search
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import Recording

log = logging.getLogger(__name__)


def check_contents(evidence: Evidence) -> Iterator[Finding]:
    if not (recording := evidence.recording):
        return
    y, bits = recording.opening()
    steps = y.flatten(0, 1).diff(dim=0)
    if ((steps >= 0).all(dim=0) & (steps > 0).any(dim=0)).any() and len(steps) > 64:
        text = f"{recording.name} has a column that only rises, such as the time; remove it"
        yield Finding(text, is_refusal=True)
    if bits.min() == bits.max():
        text = "the bits sent never change, so they say nothing of the channel"
        yield Finding(text, is_refusal=True)
    if recording.pattern:
        unit = "bits" if recording.code.modulation.bits == 1 else "symbols"
        yield Finding(
            f"the same {recording.pattern:,} {unit} are sent again and again, so error rates hold "
            f"for those {unit} only"
        )


def check_lengths(evidence: Evidence) -> Iterator[Finding]:
    if not (recording := evidence.recording) or recording.capture.template:
        return
    if abs(recording.covered_symbols - recording.sent_symbols) >= evidence.code.symbols:
        yield Finding(
            f"{recording.sizes}, taken as {recording.values} real for each. "
            "Only the part that both files cover is used."
        )


def novel_part(search: Search, n: int, name: str) -> range:
    """The frames that may be scored, of those in which a decoder's marks were looked for."""
    rows = search.unseen(n)
    if search.found:
        is_loop = any(BITS in mark for _, mark in search.found)
        what = "the looped bits" if is_loop else "frames"
        found = f"{name} holds {what} that the decoder was trained on"
        if not rows:
            raise InputError(f"{found}, and no others. Its error rates would read too low.")
        log.info("%s, so only frames %d to %d of it are scored.", found, rows.start + 1, rows.stop)
    return rows


def novel_frames(recording: Recording, rows: range, trained: TrainingRecord) -> range:
    """Those of these frames that a decoder was not trained on."""
    if not trained.fingerprints:
        return rows
    part = novel_part(
        recording.search(rows, trained.fingerprints), recording.code.symbols, recording.name
    )
    return rows[part.start : part.stop]
