"""Whether a recording's two files hold what they should, and can give a fair error rate."""

from collections.abc import Iterator

from onn_polar.inspection.evidence import Evidence, Finding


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
        yield Finding(
            f"the same {recording.pattern:,} bits are sent again and again, so error rates hold "
            "for those bits only, and read too low if the decoder was trained on them"
        )


def check_lengths(evidence: Evidence) -> Iterator[Finding]:
    recording = evidence.recording
    if recording and abs(recording.covered_bits - recording.capture.bit_count) >= evidence.code.n:
        yield Finding(
            f"{recording.sizes}, taken as {recording.values} real for each. "
            "Only the part that both files cover is used."
        )


def check_novelty(evidence: Evidence) -> Iterator[Finding]:
    recording = evidence.recording
    if recording and evidence.is_scored and recording.holds_any(evidence.trained.fingerprints):
        yield Finding(
            f"{recording.name} holds frames that the decoder was trained on, so its error rates "
            "will read too low. Score other frames: see `data.skip_frames`."
        )
