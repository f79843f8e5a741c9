"""A user's subclass of a decoder is called, and what it returns is checked."""

import contextlib
import threading

import numpy as np
import pytest
import torch

from onn_polar import Decoder, InputError, MLDecoder, PolarCode, SCLDecoder, simulate


def test_a_subclass_of_decoder_gets_llrs():
    class Threshold(Decoder):
        def decide(self, llr):
            return llr.sum(dim=1, keepdim=True) < 3

    decoder = Threshold(PolarCode(2, [1]))
    assert decoder(np.array([[0.5, 0.5], [0.5, 0.5]]), [1.0, 0.5]).tolist() == [[1], [0]]
    assert decoder.decode_llr(torch.tensor([np.inf, -9.0])).tolist() == [0]


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (lambda llr: llr[:, :8].sigmoid(), "only zeros and ones"),
        (lambda llr: llr < 0, "must have shape"),
        (lambda llr: llr[:1, :8] < 0, "one row for each"),
        (lambda llr: None, "must hold numbers"),
        (lambda llr: llr.zero_()[:, :8].numpy(), None),
    ],
)
def test_a_decoder_of_your_own_is_checked(code, decide, cause):
    own = type("Own", (Decoder,), {"decide": staticmethod(decide), "__module__": "my"})(code)
    llr = torch.ones(3, 16)
    with pytest.raises(InputError, match=cause) if cause else contextlib.nullcontext():
        assert own.decode_llr(llr).tolist() == [[0] * 8] * 3
    assert llr.all()


def with_the_last_bit_flipped(parent, method):
    def flipped(self, *args):
        return getattr(parent, method)(self, *args) ^ torch.tensor([0] * 7 + [1], dtype=torch.int8)

    return type("Flipped", (parent,), {method: flipped})


@pytest.mark.parametrize("channel", ["awgn", "correlated"])
@pytest.mark.parametrize("method", ["decide", "__call__"])
@pytest.mark.parametrize("parent", [SCLDecoder, MLDecoder])
def test_simulate_calls_what_a_subclass_overrides(code, parent, method, channel):
    own = with_the_last_bit_flipped(parent, method)
    kinds = {"parent": parent, "own": own, "heir": type("Heir", (own,), {})}
    decoders = {name: kind(code) for name, kind in kinds.items()}
    rows = simulate(code, decoders, 20, channel=channel, max_frames=100)
    assert [(row["block_errors"], row["bit_errors"]) for row in rows] == [(0, 0), *[(100, 100)] * 2]


@pytest.mark.parametrize(("parent", "channel"), [(SCLDecoder, "awgn"), (MLDecoder, "correlated")])
def test_simulate_calls_what_a_mixin_overrides(code, parent, channel):
    class Ones:
        def decide(self, llr):
            return torch.ones(len(llr), 8)

    own = type("Own", (Ones, parent), {})(code)
    [row] = simulate(code, {"own": own}, 20, channel=channel, max_frames=100)
    assert row["block_errors"] > 90


def test_a_subclass_that_overrides_nothing_keeps_the_channels_likelihood(code):
    kinds = {"ml": MLDecoder, "heir": type("Heir", (MLDecoder,), {})}
    decoders = {name: kind(code) for name, kind in kinds.items()}
    ml, heir = simulate(code, decoders, 4, channel="proakis_b", max_frames=1000)
    assert heir | {"decoder": "ml"} == ml


@pytest.mark.parametrize("method", ["decide", "__call__"])
def test_a_subclass_may_keep_state_since_one_thread_calls_it(code, method, monkeypatch):
    monkeypatch.setattr("onn_polar.evaluation.counting.thread_count", lambda: 2)
    callers = set()

    def watched(self, *args):
        callers.add(threading.get_ident())
        return getattr(SCLDecoder, method)(self, *args)

    own = type("Watched", (SCLDecoder,), {method: watched})(code, 1, min_sum=True)
    assert simulate(code, {"own": own}, 20, max_frames=140_000)[0]["frames"] == 140_000
    assert callers == {threading.get_ident()}
