"""Workflows give on several ranks what they give alone. Here the ranks are threads."""

from pathlib import Path

import numpy as np
import pytest
from support.codes import UCI
from support.frames import save_frames
from support.ranks import alone_and_shared, on_ranks
from support.recordings import coded

from onn_polar import InputError, PolarCode, SCDecoder, load_decoder, simulate
from onn_polar.workflows.certify import certify
from onn_polar.workflows.predict import predict
from onn_polar.workflows.simulate import simulate as simulate_named


@pytest.mark.parametrize(
    ("decoders", "options"),
    [
        (["sc", "scl4", "ml", "ml-bound"], {"systematic": True, "n": 16}),
        (["ascl4-minsum", "scl2"], {"nr": "uci", "k": 20, "n": 54}),
        (["BANK", "BANK@list2", "BANK@oracle"], {}),
        (["GUIDED", "GUIDED@list2"], {}),
        (["RECEIVER", "equaliser-scl2", "true-search2", "sc"], {"max_frames": 1500}),
        (["sc", "BANK"], {"method": "rare", "max_frames": 120_000, "ebno_db": [6, 7]}),
        (["BANK@oracle"], {"method": "rare", "max_frames": 120_000, "ebno_db": 7}),
    ],
)
def test_rows_do_not_depend_on_the_ranks(decoders, options, request):
    for mark, fixture in (
        ("BANK", "checkpoint"),
        ("GUIDED", "guided_checkpoint"),
        ("RECEIVER", "receiver"),
    ):
        decoders = [
            name.replace(mark, str(request.getfixturevalue(fixture))) if mark in name else name
            for name in decoders
        ]
    request.getfixturevalue("short_fits")
    options = {"ebno_db": [2, 6], "max_frames": 20_001} | options
    alone, shared = alone_and_shared(lambda: simulate_named(decoders, **options).rows)
    assert alone == shared
    if "method" in options:
        assert {row["method"] for row in shared} == {"rare"}
    else:
        assert {row["stopped_by"] for row in shared} == {"errors", "frames"}


@pytest.mark.parametrize("size", [2, 7])
def test_ranks_resume_from_the_middle_of_a_block_with_a_new_decoder(code, size):
    both = {"old": SCDecoder(code), "new": SCDecoder(code, min_sum=True)}
    earlier = simulate(code, {"old": both["old"]}, 4, max_frames=1500)
    resumed = alone_and_shared(
        lambda: simulate(code, both, 4, target_errors=60, resume=earlier), size
    )
    assert resumed[1] == simulate(code, both, 4, target_errors=60)


def test_certificates_do_not_depend_on_the_ranks(checkpoint, receiver, monkeypatch):
    monkeypatch.setattr("onn_polar.theory.certificate._POSTERIOR_FRAMES", 2500)
    alone, shared = alone_and_shared(lambda: certify(checkpoint, ebno_db=[1, 3], frames=5000))
    for one, other in zip(alone["points"], shared["points"], strict=True):
        assert (one["frames"], one["posterior_frames"]) == (5000, 2500)
        for a, b in [*zip(one.pop("bits"), other.pop("bits"), strict=True), (one, other)]:
            # A net's rounding depends on the batch that a frame is in. The counts are exact.
            close = {k: pytest.approx(v, rel=1e-5) for k, v in b.items() if isinstance(v, float)}
            assert a == b | close

    monkeypatch.setattr("onn_polar.link.recording.BLOCK_VALUES", 64 * 50)
    y, messages = coded(200, PolarCode.construct(64, 32))
    data = {"received": y, "messages": messages}
    alone, shared = alone_and_shared(lambda: certify(receiver, data=data))
    assert alone == shared


@pytest.mark.parametrize("count", [1, 700])
@pytest.mark.parametrize(
    ("fixture", "extra", "options"),
    [
        ("checkpoint", "soft_output", {"list_size": 2}),
        ("guided_checkpoint", "soft_output", {}),
        ("receiver", "llr_output", {}),
        (None, "crc_output", {"decoder": "scl4-minsum", "code": UCI}),
    ],
    ids=["bank", "guided", "receiver", "scl"],
)
def test_predictions_do_not_depend_on_the_ranks(
    fixture, extra, options, count, request, monkeypatch
):
    path = fixture and request.getfixturevalue(fixture)
    code = load_decoder(path).code if path else UCI
    monkeypatch.setattr("onn_polar.workflows.predict._BLOCK_SAMPLES", 250 * code.n)
    save_frames(code, count, 2.0)

    def into(folder):
        files = {"reference": "sent.npy", extra: f"{folder}/extra.npy"}
        return predict("y.npy", f"{folder}/bits.npy", ckpt_path=path, **files, **options)

    alone = into("alone")
    assert [future.result() for future in on_ranks(lambda: into("shared"), 3)] == [alone] * 3
    assert alone.frames == count
    assert np.array_equal(np.load("shared/bits.npy"), np.load("alone/bits.npy"))
    # A net's rounding depends on the batch that a frame is in.
    np.testing.assert_allclose(np.load("shared/extra.npy"), np.load("alone/extra.npy"), atol=1e-4)


def test_a_bad_frame_in_a_later_block_stops_every_rank_and_leaves_no_output(code, small_blocks):
    np.save("y.npy", np.r_[save_frames(code, 600)[0], [[np.nan] * 16]])
    for future in on_ranks(lambda: predict("y.npy", "bits.npy", decoder="ml", code=code), 3):
        with pytest.raises(InputError, match="frame 601, value 1 is NaN"):
            future.result()
    assert {path.name for path in Path().iterdir()} == {"y.npy", "sent.npy"}
