"""The receiver's search on channels that are known, against ML and SCL."""

import numpy as np
import pytest
import torch
from support.channels import through_channel
from support.codes import EVERY_KIND
from support.frames import block_errors, frames

from onn_polar import PolarCode, SCLDecoder, read_results
from onn_polar.channels.registry import as_channel
from onn_polar.decoders.ml import ChannelMLDecoder
from onn_polar.detectors.known import KnownChannel
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import channel_baseline
from onn_polar.receiver.search import Receiver


def test_a_list_of_all_words_is_ml():
    link = Link(PolarCode.construct(16, 5, bit_reversed=True), as_channel("epr4+bursty"))
    y, _, noise_var = link.draw(500, 0.0, np.random.default_rng(0))
    search = channel_baseline("true-search", link, 32)
    assert torch.equal(search(y, noise_var), ChannelMLDecoder(link)(y, noise_var))


@pytest.mark.parametrize(("echo", "repeats"), [(0, False), (1e-4, False), (0.8, True)])
def test_the_search_repeats_only_where_a_prior_moves_the_llrs(monkeypatch, echo, repeats):
    link = Link(PolarCode.construct(64, 32), as_channel(f"awgn(taps=[1, {echo}])"))
    y, _, noise_var = link.draw(200, 1.0, np.random.default_rng(0))
    listed, candidates = [], SCLDecoder.candidates
    monkeypatch.setattr(
        SCLDecoder, "candidates", lambda self, llr: listed.append(llr) or candidates(self, llr)
    )
    channel_baseline("true-search", link, 8)(y, noise_var)
    assert (len(listed) > 2) == repeats  # the rough list, and the first full one


def test_the_rough_pass_settles_most_frames_and_decides_them_as_the_full_search(monkeypatch):
    link = Link(PolarCode.construct(128, 64), as_channel("proakis_b"))
    y, sent, noise_var = link.draw(3000, 5.0, np.random.default_rng(0))
    receiver, searched, search = channel_baseline("true-search", link, 8), [], Receiver.search
    trellis = receiver.detector.trellis(y, noise_var, 128)
    full = receiver.search(trellis, torch.zeros(3000, 128, dtype=torch.int8)).bits
    monkeypatch.setattr(Receiver, "search", lambda *a: searched.append(len(a[2])) or search(*a))
    assert block_errors(full, sent) > 100
    assert block_errors(receiver(y, noise_var), full) <= 2
    assert 100 < sum(searched) < 1500


def test_a_scrambler_changes_nothing_on_a_symmetric_channel():
    code = PolarCode.construct(32, 16)
    sent, search = (
        through_channel(code, 600, "awgn", 1.0),
        channel_baseline("true-search", Link(code), 4),
    )
    scrambler = torch.randint(2, (600, 32), generator=torch.Generator().manual_seed(0))
    plain = SCLDecoder(code, 4)(sent.y, sent.noise_var)
    assert torch.equal(search(sent.y * (1 - 2 * scrambler), sent.noise_var, scrambler), plain)


def test_the_baselines_fall_in_order_and_the_file_names_the_channel(cli, short_fits):
    names = ["scl8", "equaliser-scl8", "bcjr-scl8", "linear-search8", "true-search8"]
    options = ["--n", 64, "--ebno_db", 5, "--channel", "proakis_b", "--max_frames", 3000]
    cli("simulate", "--decoders", *names, *options, "--output", "r.csv", "--plot")
    rows = read_results("r.csv")
    aligned, equaliser, bcjr, linear, true = (row["block_errors"] for row in rows)
    assert aligned > equaliser > 1.3 * bcjr > 1.3 * 1.5 * max(linear, true)
    assert linear == pytest.approx(true, rel=0.2)
    assert rows.about["channel"] == "proakis_b"


@pytest.mark.parametrize("rescore", [False, True])
@pytest.mark.parametrize("code", [*EVERY_KIND[1:5], *EVERY_KIND[6:8]], ids=str)
def test_a_receiver_of_the_awgn_detector_and_scl_decides_as_scl(code, rescore):
    (y, sent, noise_var), scl = frames(code, 200, 1.0), SCLDecoder(code, 4)
    receiver = Receiver(KnownChannel(Link(code)), scl, rescore)
    found, expected = receiver.verdicts(y, noise_var), scl.verdicts(y, noise_var)
    assert block_errors(expected.bits, sent) > 10
    # The rough pass may find the word sent in a min-sum list where the exact one lost it.
    same = (found.bits == expected.bits).all(dim=1)
    assert (~same).sum() <= 4 * rescore
    assert torch.equal(found.bits[~same], sent[~same])
    if code.crc:
        assert torch.equal(found.passed, expected.passed | ~same)
    else:
        assert found.passed is None
    torch.testing.assert_close(
        receiver.llr(y, noise_var), 2 * y / noise_var[:, None], rtol=0, atol=1e-4
    )
