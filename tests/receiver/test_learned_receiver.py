"""A trained receiver: its error rates, on any code, and the decoders' contract."""

from functools import partial

import numpy as np
import pytest
import torch
from support.channels import through_channel
from support.codes import UCI
from support.frames import block_errors, errors_by_decoder

from onn_polar import (
    InputError,
    NRCode,
    PolarCode,
    SCLDecoder,
    load_decoder,
    read_results,
    simulate,
    theory,
)
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import channel_baseline


def test_it_beats_the_classical_receivers_and_nears_the_truth(cli, receiver):
    names = [receiver, f"{receiver}@scl8", "equaliser-scl8", "bcjr-scl8", "true-search8"]
    cli(
        "simulate", "--decoders", *names, "--ebno_db", 6, "--max_frames", 6000, "--output", "r.json"
    )
    rows = read_results("r.json")
    own, unaided, equaliser, bcjr, true = errors_by_decoder(rows).values()
    assert own < 1.5 * true
    assert own < min(0.8 * bcjr, 0.8 * unaided, 0.4 * equaliser)
    assert rows.about["channel"] == "nonlinear"


@pytest.mark.parametrize(
    ("n", "k", "bit_reversed"), [(16, 8, False), (1024, 400, False), (256, 80, True)]
)
def test_it_decodes_codes_that_it_never_saw(receiver, n, k, bit_reversed):
    code = PolarCode.construct(n, k, "5g", bit_reversed=bit_reversed)
    frames = through_channel(code, 60_000 // n, ebno_db=5.0 + 10 * np.log10(n / k / 2))
    true = channel_baseline("true-search", Link(code, as_channel("nonlinear")), 8)
    found = block_errors(load_decoder(receiver, code=code)(frames.y), frames.messages)
    assert found <= 1.5 * block_errors(true(frames.y, frames.noise_var), frames.messages) + 4


def test_it_keeps_the_decoders_contract(receiver):
    decoder = load_decoder(receiver)
    frames = through_channel(decoder.code, 1200)
    bits = decoder(frames.y)
    assert (decoder.list_size, load_decoder(receiver, 2).list_size) == (8, 2)
    assert np.array_equal(decoder(frames.y.numpy().reshape(2, 600, 64, 1)), bits.view(2, 600, -1))
    assert torch.equal(decoder(frames.y[7].double()), bits[7])
    assert decoder(frames.y[:0]).shape == (0, 32)
    assert decoder(frames.y[:3] * 1e30).shape == (3, 32)
    certain = (1 - 2 * decoder.code.encode(frames.messages)) * torch.inf
    assert torch.equal(decoder.decode_llr(certain), frames.messages)
    for wrong in (frames.y[:, :32], frames.y * 1j, frames.y / 0):
        with pytest.raises(InputError, match="y must"):
            decoder(wrong)
    with pytest.raises(InputError, match="takes 1 real values"):
        simulate(decoder.code, {"r": decoder}, 3, channel="rayleigh")


def test_a_learned_decoder_is_scored_on_its_own_channel(receiver):
    decoder = load_decoder(receiver)
    for score in (
        partial(simulate, decoder.code, {"r": decoder}, 6, max_frames=300),
        partial(theory.certify, decoder, 6, 300),
    ):
        assert score() == score(channel="nonlinear") != score(channel="awgn")


@pytest.mark.parametrize(
    "code",
    [
        NRCode("uci", 30, 75),
        NRCode("dci", 20, 108, 9),
        PolarCode.construct(64, 32, "rm", convolution="133"),
    ],
    ids=str,
)
def test_a_receiver_decodes_any_code(receiver, code):
    own, plain = load_decoder(receiver, code=code), SCLDecoder(code, 8)
    named = {"receiver": own, "awgn": plain}
    ours, theirs = simulate(code, named, 8.0, channel="nonlinear", max_frames=500)
    assert ours["block_errors"] < theirs["block_errors"] / 2
    assert bool(code.crc) == (ours.get("undetected_errors") is not None)


def test_a_receivers_search_stops_when_the_crc_passes(receiver, monkeypatch):
    decoder, sizes = load_decoder(receiver, code=UCI), []
    y = Link(UCI, as_channel("nonlinear")).draw(400, 4.5, np.random.default_rng(0)).y
    first = decoder.list_decoder.decode_llr_with_crc(decoder.llr(y))[1]
    candidates = decoder.list_decoder.candidates
    monkeypatch.setattr(
        decoder.list_decoder, "candidates", lambda x: sizes.append(len(x)) or candidates(x)
    )
    passed = decoder.decode_with_crc(y)[1]
    assert sizes[0] < 400  # the rough pass has settled the others
    assert 0 < sizes[1] <= (~first).sum()
    assert passed[first].all()
    assert passed.sum() > first.sum()
