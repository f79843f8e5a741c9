"""The learned receiver: its arithmetic, its search, and the commands that train and use it."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import QUICK_RECEIVER, TINY, run_process
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import (
    InputError,
    PolarCode,
    PolarDataModule,
    SCLDecoder,
    fit,
    load_decoder,
    read_results,
    simulate,
)
from onn_polar.channels.registry import as_channel
from onn_polar.decoders.ml import ChannelMLDecoder
from onn_polar.detectors import hidden_layer
from onn_polar.detectors.bcjr import word_scores
from onn_polar.detectors.net import ChannelNet, word_loss
from onn_polar.files.samples.codecs import CODECS, through_codec
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import channel_baseline


def sent(code, count, channel="nonlinear", ebno_db=6.0):
    return Link(code, as_channel(channel)).draw(count, ebno_db, np.random.default_rng(5))


def errors(decoded, frames):
    return int((decoded != frames.messages).any(dim=1).sum())


def by_name(rows):
    return {row["decoder"]: row["block_errors"] for row in rows}


def weights(path):
    return torch.load(path)["state_dict"]["net.weight"]


@pytest.mark.parametrize(("rows", "count", "width"), [(300, 16, 64), (5, 1, 3), (0, 2, 8)])
def test_the_kernels_equal_autograd(rows, count, width):
    source = torch.Generator().manual_seed(0)
    # Quarters add exactly, so that rounding flips no neuron.
    shapes = (rows, width), (count, width), (width,), (rows, count)
    *given, pull = (torch.randint(-7, 8, shape, generator=source) / 4 for shape in shapes)
    given = [part.requires_grad_() for part in given]
    found, plain = hidden_layer.outputs(*given), hidden_layer.plain_outputs(*given)
    torch.testing.assert_close(*((v, torch.autograd.grad(v, given, pull)) for v in (found, plain)))


@pytest.mark.parametrize("memory", [0, 1, 3])
def test_the_loss_and_its_gradient_equal_a_sum_over_all_words(memory):
    source = torch.Generator().manual_seed(memory)
    scores = (3 * torch.randn(2, 6, 2**memory, generator=source)).requires_grad_()
    words = list(itertools.product([0, 1], repeat=6))

    def score(word):
        history = [
            sum(word[t - d] << d - 1 for d in range(1, min(memory, t) + 1)) for t in range(6)
        ]
        return sum((word[t] - 0.5) * scores[:, t, history[t]] for t in range(6))

    logs = torch.stack([score(word) for word in words]).log_softmax(dim=0)
    exact = -logs[11, 0] - logs[50, 1]
    loss, _ = word_loss(scores, torch.tensor([words[11], words[50]], dtype=torch.int8))
    results = [(v.float(), torch.autograd.grad(v, scores)) for v in (loss, exact)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)


def test_the_trellis_holds_the_net_as_it_is_written():
    torch.manual_seed(0)
    net = ChannelNet(values=2, window=3, memory=2, width=10).requires_grad_(False)
    for part in (net.linear, net.weight, net.signs):
        part.normal_()
    y, bits = torch.randn(5, 16, 2), torch.randint(2, (5, 16), dtype=torch.int8)
    z = net.inputs(y, bits)
    f = z @ net.linear + (z @ net.weight.T).relu() @ net.signs / 10**0.5
    expected = (f.view(5, 16) * (bits - 0.5)).sum(dim=1).double()
    found = word_scores(net.trellis(y), bits[:, None])[:, 0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    row = z.view(5, 16, -1)[0, 1]
    assert row[-2:].tolist() == [1 - 2 * bits[0, 0], 1]
    assert row[:28].view(7, 4)[:, 0].tolist() == pytest.approx(
        [0, 0, *y[0, :5, 0].numpy() / [1.5, 1, 1.5, 2, 2.5]]
    )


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
    assert (len(listed) > 1) == repeats


def test_a_scrambler_changes_nothing_on_a_symmetric_channel():
    code = PolarCode.construct(32, 16)
    frames, search = sent(code, 600, "awgn", 1.0), channel_baseline("true-search", Link(code), 4)
    scrambler = torch.randint(2, (600, 32), generator=torch.Generator().manual_seed(0))
    plain = SCLDecoder(code, 4)(frames.y, frames.noise_var)
    assert torch.equal(search(frames.y * (1 - 2 * scrambler), frames.noise_var, scrambler), plain)


@pytest.mark.parametrize("bit_reversed", [False, True])
def test_any_word_is_a_codeword_plus_a_scrambler(bit_reversed):
    code = PolarCode.construct(32, 11, bit_reversed=bit_reversed)
    words = torch.randint(2, (50, 32), dtype=torch.int8)
    messages, scrambler = code.split(words)
    assert torch.equal(code.encode(messages) ^ scrambler, words)
    again, nothing = code.split(code.encode(messages))
    assert torch.equal(again, messages)
    assert not nothing.any()


def test_it_beats_the_classical_receivers_and_nears_the_truth(cli, receiver):
    names = [receiver, f"{receiver}@scl8", "equaliser-scl8", "bcjr-scl8", "true-search8"]
    cli(
        "simulate", "--decoders", *names, "--ebno_db", 6, "--max_frames", 6000, "--output", "r.json"
    )
    rows = read_results("r.json")
    own, unaided, equaliser, bcjr, true = by_name(rows).values()
    assert own < 1.5 * true
    assert own < min(0.8 * bcjr, 0.8 * unaided, 0.4 * equaliser)
    assert rows.about["channel"] == "nonlinear"


@pytest.mark.parametrize(
    ("n", "k", "bit_reversed"), [(16, 8, False), (1024, 400, False), (256, 80, True)]
)
def test_it_decodes_codes_that_it_never_saw(receiver, n, k, bit_reversed):
    code = PolarCode.construct(n, k, "5g", bit_reversed=bit_reversed)
    frames = sent(code, 60_000 // n, ebno_db=5.0 + 10 * np.log10(n / k / 2))
    true = channel_baseline("true-search", Link(code, as_channel("nonlinear")), 8)
    found = errors(load_decoder(receiver, code=code)(frames.y), frames)
    assert found <= 1.5 * errors(true(frames.y, frames.noise_var), frames) + 4


def test_it_keeps_the_decoders_contract(receiver):
    decoder = load_decoder(receiver)
    frames = sent(decoder.code, 1200)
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


def test_predict_writes_bits_and_calibrated_llrs(cli, receiver):
    code = ["--n", 128, "--k", 64, "--construction", "5g"]
    cli(
        "transmit",
        "--ckpt_path",
        receiver,
        *code,
        "--ebno_db=6",
        "--output=y.npy",
        "--messages=m.npy",
    )
    files = ["--input", "y.npy", "--output", "b.npy"]
    cli("predict", "--ckpt_path", receiver, *code, *files, "--llr_output", "llr.npy")
    messages, llr = np.load("m.npy"), np.load("llr.npy")
    assert (np.load("b.npy") != messages).any(axis=1).sum() < 40
    wrong = (llr < 0) != PolarCode.construct(128, 64, "5g").encode(messages)
    assert wrong.mean() == pytest.approx((1 / (1 + np.exp(abs(llr)))).mean(), rel=0.1)
    np.save("loud.npy", 5 * np.load("y.npy"))
    loud = ["--ckpt_path", receiver, *code, "--input", "loud.npy", "--output", "b.npy"]
    assert "times the size" in cli("predict", *loud).err
    assert "warning" not in cli("predict", *loud, "--scale", 0.2).err
    for option in (["--soft_output", "s.npy"], ["--input_type", "llr"], ["--ebno_db", 3]):
        cli("predict", "--ckpt_path", receiver, *code, *files, *option, status=2)
    assert (
        "cannot be exported"
        in cli("export", "--ckpt_path", receiver, "--output", "d.onnx", status=2).err
    )


def test_test_and_certify_use_the_checkpoints_channel(cli, receiver):
    cli(
        "test",
        "--ckpt_path",
        receiver,
        "--data.test_size=1000",
        "--data.test_ebno_db=6",
        "--output=t.csv",
    )
    assert set(by_name(read_results("t.csv"))) == {
        *("receiver", "net-scl8", "scl8", "equaliser-scl8"),
        *("linear-search8", "bcjr-scl8", "true-search8"),
    }
    shown = cli(
        "certify", "--ckpt_path", receiver, "--ebno_db", 6, "--frames", 2000, "--output", "c.json"
    )
    certificate = json.loads(Path("c.json").read_text())
    [point] = certificate["points"]
    assert (certificate["channel"], certificate["list_size"]) == ("nonlinear", 8)
    assert 0 < point["bler"] < point["bler_upper"] < 0.1
    assert "excess" not in point
    assert "above ML" not in shown.out


def test_a_learned_decoder_on_the_default_channel_gets_a_warning(receiver, caplog):
    decoder = load_decoder(receiver)
    simulate(decoder.code, {"r": decoder}, 6, max_frames=10, channel="awgn")
    assert not caplog.text
    simulate(decoder.code, {"r": decoder}, 6, max_frames=10)
    assert "give `channel`" in caplog.text


def test_the_data_module_comes_back_with_its_channel(receiver):
    data = PolarDataModule.load_from_checkpoint(receiver)
    assert (str(data.channel), data.ebno_db, data.val_size) == ("nonlinear", (6, 6), 300)


def test_tensorboard_has_the_usual_curves(receiver):
    tags = EventAccumulator(str(receiver.parent)).Reload().Tags()
    expected = {
        "train/loss",
        "train/mse_db",
        "val/mse_db",
        "drift_max/bit_any",
        "gram_smallest/bit_any",
    }
    assert expected | {"val/bler_receiver", "val_6dB/bler_true-search8"} <= set(tags["scalars"])
    assert "val/error_rates" in tags["images"]


@pytest.fixture
def short_run(cli):
    cli(
        "transmit",
        "--n=32",
        "--channel=dicode",
        "--ebno_db=4",
        "--frames=300",
        "--output=y.npy",
        "--messages=m.npy",
    )
    files = ["--data.received", "y.npy", "--data.messages", "m.npy", "--model.schedule", "constant"]
    return [*QUICK_RECEIVER, "--model.n", 32, *files, "--trainer.val_check_interval", 10]


def test_a_resumed_run_ends_with_the_same_weights(cli, short_run):
    cli("fit", *short_run, "--trainer.max_steps", 20, "--trainer.default_root_dir", "whole")
    cli("fit", *short_run, "--trainer.max_steps", 10, "--trainer.default_root_dir", "parts")
    for config in ([], ["--config", "parts/version_0/config.yaml"]):
        cli("fit", "--ckpt_path", "parts/version_0/last.ckpt", *config, "--trainer.max_steps", 20)
    for version in (1, 2):
        assert torch.equal(
            weights(f"parts/version_{version}/last.ckpt"), weights("whole/version_0/last.ckpt")
        )


def test_two_ranks_train_and_count_as_one(cli, short_run):
    options = [*short_run, "--trainer.max_steps", 10, "--model.adam_eps", 1e-4]
    one = cli("fit", *options, "--trainer.default_root_dir", "one")
    ranks = ["--trainer.devices", 2, "--trainer.strategy", "ddp"]
    two = run_process("fit", *options, *ranks, "--trainer.default_root_dir", "two")
    assert two.returncode == 0, two.stderr
    torch.testing.assert_close(
        *(weights(f"{run}/version_0/last.ckpt") for run in ("one", "two")), atol=2e-3, rtol=0
    )
    assert (
        one.out.partition("Checkpoint")[0].split()
        == two.stdout[two.stdout.index("Validation") :].partition("Checkpoint")[0].split()
    )


def test_a_channel_of_your_own_is_recorded_and_never_imported(cli):
    channel = "test_channels.Quadrature(gain=1000)"
    data = [
        "--data.channel",
        channel,
        "--data.ebno_db=3",
        "--data.val_ebno_db=3",
        "--data.train_size=300",
    ]
    shown = cli("fit", *QUICK_RECEIVER, "--model.n", 32, *data, "--trainer.max_steps", 20)
    path = "runs/receiver/version_0/last.ckpt"
    assert channel in shown.out
    assert "--channel" in cli("simulate", "--decoders", path, "--ebno_db", 3, status=2).err
    assert "--data.channel" in cli("test", "--ckpt_path", path, status=2).err
    with pytest.raises(InputError, match="never imports"):
        PolarDataModule.load_from_checkpoint(path)
    assert PolarDataModule.load_from_checkpoint(path, channel=channel).train_size == 300
    decoder = load_decoder(path)
    frames = sent(decoder.code, 2000, "awgn", 3.0)
    best = errors(SCLDecoder(decoder.code)(frames.y, frames.noise_var), frames)
    assert errors(decoder(1000j * frames.y), frames) < 1.5 * best


@pytest.mark.parametrize("channel", ["proakis_b", "rayleigh"])
def test_the_papers_bank_learns_a_channel(cli, channel):
    data = {"channel": channel, "ebno_db": 6, "val_ebno_db": 6, "val_size": 500}
    path = fit("configs/smoke.yaml", model={"n": 8, "lr": 0.1}, data=data)
    names = [path, f"{path}@list4", f"{path}@oracle", "ml"]
    cli("simulate", "--decoders", *names, "--ebno_db=6", "--target_errors=500", "--output=r.csv")
    bank, listed, oracle, ml = by_name(read_results("r.csv")).values()
    assert ml <= bank == oracle < 2 * ml
    assert listed < 1.03 * bank
    assert (
        "above ML" not in cli("certify", "--ckpt_path", path, "--ebno_db", 6, "--frames", 100).out
    )
    assert "AWGN" in cli("export", "--ckpt_path", path, "--output", "w.npz", status=2).err
    with pytest.raises(InputError, match="other than AWGN"):
        load_decoder(path).decode_llr(torch.ones(8))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model.features", "coset"], "AWGN alone"),
        (["--model.features", "guided"], "AWGN alone"),
        (["--data.labels", "list"], "AWGN alone"),
        (["--data.labels", "exact", "--model.n", 64], "K is limited"),
    ],
)
def test_what_holds_for_awgn_alone_is_refused(cli, options, cause):
    assert cause in cli("fit", *TINY, "--data.channel", "dicode", *options, status=2).err


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_distorts_a_signal_and_keeps_it_in_place(codec):
    signal = np.random.default_rng(0).choice(np.int16([-6000, 6000]), 20_000)
    y = through_codec(signal, codec).astype(float)
    assert np.correlate(y, signal[300:-300]).argmax() == 300
    assert np.mean(y * signal <= 0) > 0.03
