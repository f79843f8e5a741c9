"""Readers read, `findings` judges, and only `report` speaks."""

import logging

import numpy as np
import pytest
from support.recordings import CODE, coded, through

from onn_polar import InputError
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.inspection.findings import findings, report

Y, MESSAGES = coded()
LOOP = np.tile(MESSAGES[:10], (30, 1))
TIMES = np.arange(Y.size, dtype=np.float32).reshape(Y.shape)
FAULTY = {
    "`data.delay=37`": (np.roll(Y, 37), MESSAGES),
    "uncorrelated": (Y, coded(seed=2)[1]),
    "such as the time": (TIMES, MESSAGES),
    "never change": (Y, 0 * MESSAGES),
    "again and again": (through(CODE.encode(LOOP)), LOOP),
}


def recorded(y, messages):
    return read_recording(CODE, RecordingFiles(received=y, messages=messages))


def found_in(y, messages, **more):
    recording = recorded(y, messages)
    return findings(Evidence(CODE, recording.opening()[0], recording=recording, **more))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("cause", FAULTY)
def test_a_fault_is_read_as_it_is_and_then_found_in_silence(cause, caplog):
    y, messages = FAULTY[cause]
    taken = recorded(y, messages).take([0, 299])
    assert np.array_equal(taken.y, y[[0, 299]])
    assert np.array_equal(taken.messages, messages[[0, 299]])
    [finding] = found_in(y, messages)
    assert cause in finding.text
    assert finding.is_refusal == (cause != "again and again")
    assert warnings(caplog) == []


def test_good_frames_and_missing_evidence_give_no_finding():
    assert found_in(Y, MESSAGES) == []
    assert findings(Evidence(CODE, recorded(TIMES, MESSAGES).opening()[0])) == []


def test_findings_end_at_the_first_refusal():
    [only] = found_in(TIMES, 0 * MESSAGES)
    assert "such as the time" in only.text
    # The check of the CRCs comes last, and a warning does not keep it from running.
    y, messages = FAULTY["again and again"]
    last = {"passed": 0}
    loop, crcs = found_in(y, messages, **last)
    assert "pass the CRC" in crcs.text
    warning, refusal = found_in(np.roll(y, 37), messages, **last)
    assert (warning, refusal.is_refusal) == (loop, True)


def test_report_warns_of_each_finding_and_raises_a_refusal(caplog):
    with pytest.raises(InputError, match=r"^no good$"):
        report([Finding("100% odd"), Finding("no good", is_refusal=True), Finding("unreached")])
    assert warnings(caplog) == ["100% odd"]
