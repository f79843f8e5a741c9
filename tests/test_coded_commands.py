"""CRC-aided, PAC and 5G codes through the commands, the nets and their files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, frames
from onnxruntime import InferenceSession
from sionna.phy.fec.polar import Polar5GEncoder

from onn_polar import (
    BitwiseONNModule,
    InputError,
    MLDecoder,
    NRCode,
    PolarCode,
    SCDecoder,
    SCLDecoder,
    fit,
    load_decoder,
    read_frames,
    read_results,
    simulate,
)
from onn_polar.channels.registry import as_channel
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.link.simulated import Link
from onn_polar.options.codes import NamedCode
from onn_polar.report.legend import named_curves

UCI = NRCode("uci", k=30, n=64)
AS_UCI = ["--nr", "uci", "--k", 30, "--n", 64]
LAST = "runs/smoke/version_0/last.ckpt"


def save(code, count=200, ebno_db=6.0):
    y, sent, noise_var = frames(code, count, ebno_db)
    np.save("y.npy", y)
    np.save("sent.npy", sent)
    return y, sent, noise_var


def errors(bits, sent):
    return int((torch.as_tensor(bits) != sent).any(dim=1).sum())


def test_llrs_of_a_broadcast_need_no_noise_level(cli):
    code = NRCode("bch")
    y, sent, noise_var = save(code, 40, 2.0)
    np.save("llr.npy", 2 * y / noise_var[:, None])
    done = cli(
        *("predict", "--decoder", "scl8", "--nr", "bch", "--input_type", "llr"),
        *("--input", "llr.npy", "--output", "bits.npy", "--crc_output", "ok.npy"),
    )
    right = (np.load("bits.npy") == sent.numpy()).all(axis=1)
    assert 20 < right.sum() < 40
    assert np.load("ok.npy").tolist() == right.tolist()
    assert f"CRC passed: {right.sum()} of 40" in done.out
    assert "arning" not in done.err


@pytest.mark.parametrize("name", ["q.npy", "q.csv", "q.cf32"])
def test_qpsk_files(cli, name):
    y, _, noise_var = save(UCI, ebno_db=2.0)
    symbols = (torch.complex(y[:, ::2], y[:, 1::2]) / 2**0.5).numpy()
    {"q.npy": np.save, "q.csv": np.savetxt, "q.cf32": lambda n, a: a.tofile(n)}[name](name, symbols)
    done = cli(
        "predict", "--decoder=scl4", *AS_UCI, "--ebno_db=2", "--input", name, "--output=b.npy"
    )
    assert np.array_equal(np.load("b.npy"), SCLDecoder(UCI, 4)(y, noise_var))
    assert "gain" not in done.err
    assert read_frames(name, 64, input_type="qpsk") == pytest.approx(y.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("code", "sign", "advice"),
    [
        (UCI, 1, "that of --nr uci: with it, SCL-8 gets 0 of"),
        (UCI, -1, "--nr uci and the opposite sign"),
        (NRCode("dci", 30, 64, 0x4601), 1, "--nr dci --rnti 0x4601"),
        (PolarCode.construct(64, 30, "5g", crc="crc24b"), 1, "--crc crc24b"),
        (PolarCode.construct(64, 30, "rm", convolution="133"), 1, "--convolution 133"),
        (PolarCode.construct(64, 30, crc="x^19+x+1", convolution="7"), 1, "sizes also fit"),
    ],
    ids=str,
)
def test_predict_suggests_the_code_that_the_reference_fits(cli, code, sign, advice):
    np.save("y.npy", sign * save(code, ebno_db=9.0)[0])
    files = ["--input=y.npy", "--reference=sent.npy", "--output=b.npy"]
    assert advice in cli("predict", "--decoder=sc-minsum", "--n=64", "--k=30", *files).err


def test_predict_says_why_every_crc_fails(cli):
    options = ["--decoder=scl8-minsum", "--nr=dci", "--k=40", "--n=108", "--input=y.npy"]
    _, sent, _ = save(NRCode("dci", 40, 108, 0xC0DE))
    assert "--rnti 0xc0de" in cli("predict", *options, "--rnti=17").err
    assert "CRC passed: 200 of 200" in cli("predict", *options, "--rnti=0xC0DE").err
    np.save("y.npy", 1 - 2 * Polar5GEncoder(40, 108, channel_type="downlink")(sent.float()))
    assert "start of 24 ones" in cli("predict", *options).err


def test_the_wrong_sign_is_not_taken_for_a_mask(cli):
    np.save("y.npy", -save(UCI)[0])
    err = cli("predict", "--decoder=scl8-minsum", *AS_UCI, "--input=y.npy").err
    assert "pass with the opposite sign" in err
    assert "masked" not in err


def test_predict_warns_when_hardly_a_crc_passes(cli):
    save(UCI)
    options = ["predict", "--decoder=scl8-minsum", "--nr=uci", "--n=64", "--input=y.npy"]
    assert "frames pass the CRC. If noise" in cli(*options, "--k=31").err
    assert "arning" not in cli(*options, "--k=30").err


def test_an_erased_frame_does_not_pass_the_crc():
    llr = torch.stack([torch.zeros(64), torch.ones(64)])
    assert SCLDecoder(UCI, 2).decode_llr_with_crc(llr)[1].tolist() == [False, True]


def test_looking_for_qpsk_leaves_no_trace_and_obeys_the_input_type(cli):
    y, sent, _ = save(NRCode("uci", 32, 64))
    np.savez("both.npz", y=y, sent=sent)
    y.numpy().astype(np.complex64).tofile("bpsk.cf32")
    options = ["predict", "--decoder=scl2-minsum", "--nr=uci", "--k=32", "--n=64"]
    for name in ("y.npy", "both.npz"):
        assert "arning" not in cli(*options, "--input", name).err
    assert "200 of 200" in cli(*options, "--input=bpsk.cf32", "--input_type=symbols").err


def test_qpsk_where_it_is_not_expected_is_named(cli):
    y, _, _ = save(UCI)
    np.save("q.npy", torch.complex(y[:, ::2], y[:, 1::2]))
    done = cli("predict", "--decoder=sc-minsum", "--n=64", "--input=q.npy", status=2)
    assert "--input_type qpsk" in done.err
    sizes = ["--model.nr=uci", "--model.k=30", "--model.n=64"]
    files = ["--data.received=q.npy", "--data.messages=sent.npy"]
    assert "I and Q" in cli("fit", "-c", "configs/receiver.yaml", *sizes, *files, status=2).err


def test_polynomials_that_may_be_meant_otherwise(caplog):
    assert len(PolarCode.construct(64, 8, crc="0x18005").checks) == 16
    assert not caplog.text
    assert len(PolarCode.construct(64, 8, crc="0x8005").checks) == 15
    assert "give 0x18005" in caplog.text
    with pytest.raises(InputError, match="Write 133"):
        PolarCode.construct(64, 8, convolution="1011011")
    octal = PolarCode.construct(64, 8, convolution="0o1011")
    assert PolarCode(**octal.parameters) == octal


def test_a_receiver_names_the_rnti(cli, receiver):
    link = Link(NRCode("dci", 20, 108, 0x4601), as_channel("nonlinear"))
    np.save("y.npy", link.draw(50, 12.0, np.random.default_rng(0)).y)
    options = ["--ckpt_path", receiver, "--nr=dci", "--k=20", "--n=108", "--input=y.npy"]
    assert "--rnti 0x4601" in cli("predict", *options).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--n=64", "--k=30", "--crc_output=ok.csv"], "needs a code with a CRC"),
        ([*AS_UCI, "--crc_output=y.npy"], "y.npy"),
        ([*AS_UCI, "--crc=crc11"], "no --crc to choose"),
        ([*AS_UCI, "--construction=ga"], "no --construction"),
        ([*AS_UCI, "--bit_reversed"], "no --bit_reversed"),
        ([*AS_UCI, "--systematic"], "plain polar codes"),
        ([*AS_UCI, "--input_type=qpsk"], "frame length 32"),
        (["--n=64", "--rnti=5"], "--nr dci"),
        (["--n=70", "--k=30"], "--nr"),
        (["--n=8", "--k=2", "--info_set=3,5,7", "--crc=x^2+x+1"], "CRC has 2 bits"),
    ],
)
def test_settings_that_cannot_be_obeyed_are_refused(cli, options, cause):
    save(UCI)
    assert cause in cli("predict", "--decoder=sc-minsum", "--input=y.npy", *options, status=2).err


def test_result_files_keep_the_code_apart_from_its_plain_twin(cli):
    run = ["simulate", "--decoders", "scl2", "--ebno_db=2", "--n=32", "--construction=rm"]
    cli(*run, "--output=plain.csv")
    cli(*run, "--convolution=133", "--output=pac.csv")
    assert "undetected" in cli(*run, "--crc=0x61", "--output=crc.csv").out
    assert read_results("pac.csv").about["code"]["convolution"] == "133"
    assert "cannot be resumed" in cli(*run, "--output=pac.csv", "--resume", status=2).err
    [before] = read_results("crc.csv")
    cli(*run, "--crc=CRC6", "--output=crc.csv", "--resume", "--target_errors=2000")
    cli(*run, "--crc=crc6", "--output=whole.json", "--target_errors=2000")
    [after], [whole] = read_results("crc.csv"), read_results("whole.json")
    assert before["undetected_errors"] < after["undetected_errors"] == whole["undetected_errors"]
    results = map(read_results, ("plain.csv", "pac.csv"))
    rows = [each.about["code"] | each[0] for each in results]
    assert list(named_curves(rows, "ebno")) == ["scl2", "scl2 PAC 133"]
    cli("plot", "pac.csv", "--references", "union-bound", "--output", "pac.png")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("convolution: 0133", PolarCode.construct(16, 5, convolution="133")),
        ("crc: 0xb", PolarCode.construct(16, 5, crc="x^3+x+1")),
    ],
    ids=["pac", "crc"],
)
def test_the_papers_bank_learns_short_codes(cli, settings, code):
    Path("code.yaml").write_text(f"model:\n  k: 5\n  {settings}\n")
    cli("fit", "-c", "configs/smoke.yaml", "-c", "code.yaml", "--data.val_size=200")
    bank = load_decoder(LAST)
    assert bank.code == BitwiseONNModule.load_from_checkpoint(LAST).code == code
    y, sent, _ = save(code, 4000, 2.0)
    assert errors(bank(y), sent) < 1.6 * errors(MLDecoder(code)(y), sent)
    other = cli("predict", "--ckpt_path", LAST, "--input=y.npy", "--crc=crc6", status=2)
    assert "contradict" in other.err


def test_a_dci_bank_resumes_and_exports_in_the_messages_order(cli):
    sizes = ["--model.nr=dci", "--model.k=12", "--model.n=60", "--model.rnti=0x4601"]
    cli("fit", *TINY, *sizes, "--model.features=coset", "--trainer.max_steps=20")
    cli("fit", "--ckpt_path", LAST, "--trainer.max_steps=25")
    assert "cannot change" in cli("fit", "--ckpt_path", LAST, "--model.rnti=1", status=2).err
    bank, code = load_decoder(LAST), NRCode("dci", 12, 60, 0x4601)
    y = frames(code, 100, 6.0).y
    assert bank.code == code
    assert code.positions != sorted(code.positions)
    cli("export", "--ckpt_path", LAST, "--output", "d.onnx")
    assert np.array_equal(InferenceSession("d.onnx").run(None, {"y": y.numpy()})[0], bank(y))
    cli("export", "--ckpt_path", LAST, "--output", "w.npz")
    saved, bits = np.load("w.npz"), np.zeros((100, 12))
    for net in np.argsort(saved["info_set"]):
        z = y.numpy() * (1 - 2 * ((bits @ saved["generator"] + saved["offset"]) % 2))
        bits[:, net] = (
            np.maximum(z @ saved["first_layer"][net].T, 0) @ saved["second_layer"][net] >= 0
        )
    assert np.array_equal(bits, bank(y))

    contents = torch.load(LAST)
    contents["onn_polar"]["code"]["parameters"]["rnti"] = 1
    torch.save(contents, "changed.ckpt")
    with pytest.raises(InputError, match="another code"):
        load_decoder("changed.ckpt")


def test_a_guided_bank_beats_a_list_of_its_size_on_a_5g_code(cli):
    short = ["--trainer.max_steps=150", "--trainer.val_check_interval=150", "--data.val_size=200"]
    sizes = ["--model.nr=uci", "--model.k=16", "--model.n=45", "--data.batch_size=1024"]
    cli("fit", "-c", "configs/guided.yaml", *sizes, *short)
    path, code = "runs/guided/version_0/last.ckpt", NRCode("uci", 16, 45)
    y, sent, _ = save(code, 4000, 3.0)
    assert errors(load_decoder(path)(y), sent) < errors(SCDecoder(code, True)(y), sent) / 2
    assert errors(load_decoder(path, 2)(y), sent) < errors(SCLDecoder(code, 2, True)(y), sent)
    cli("predict", "--ckpt_path", path, "--input=y.npy", "--output=b.npy", "--crc_output=ok.txt")
    passed, right = np.loadtxt("ok.txt") > 0, (np.load("b.npy") == sent.numpy()).all(axis=1)
    assert passed[right].mean() > 0.95
    assert passed[~right].mean() < 0.7
    cli("certify", "--ckpt_path", path, "--ebno_db=3", "--frames=2000", "--output=c.json")
    assert json.loads(Path("c.json").read_text())["code"]["nr"] == "uci"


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
    assert sizes[0] == 400
    assert 0 < sizes[1] <= (~first).sum()
    assert passed[first].all()
    assert passed.sum() > first.sum()


def test_options_change_a_receivers_code_from_any_kind_to_any_other(cli, receiver):
    def chosen_code(options, checkpoint):
        return NamedCode.of(None, options).chosen(checkpoint)

    plain = read_checkpoint(receiver)
    assert chosen_code({"crc": "crc6"}, plain) == PolarCode.construct(64, 32, crc="crc6")
    assert chosen_code({"nr": "UCI"}, plain) == NRCode("uci", 32, 64)
    change = ["--model.nr=dci", "--model.rnti=9", "--model.n=70", "--model.k=20"]
    cli(
        "fit",
        "--ckpt_path",
        receiver,
        *change,
        "--trainer.max_steps=502",
        "--trainer.default_root_dir=r",
    )
    dci = read_checkpoint("r/version_0/last.ckpt")
    assert chosen_code({}, dci) == chosen_code({"nr": "dci"}, dci) == NRCode("dci", 20, 70, 9)
    assert chosen_code({"n": 216}, dci) == NRCode("dci", 20, 216, 9)
    assert chosen_code({"nr": "bch"}, dci) == NRCode("bch")
    assert chosen_code({"nr": "uci"}, dci) == NRCode("uci", 20, 70)
    assert chosen_code({"n": 64, "k": 20, "construction": "rm"}, dci) == PolarCode.construct(
        64, 20, "rm"
    )
    assert chosen_code({"n": 64, "k": 20, "nr": "none"}, dci) == PolarCode.construct(64, 20)


class WithItsOwnCRC(BitwiseONNModule):
    def __init__(self, crc=8, **settings):
        super().__init__(**settings)


def test_a_subclass_keeps_a_setting_of_its_own_that_is_named_crc(empty_folder):
    short = {"max_steps": 2, "accelerator": "cpu"}
    model = {"class_path": WithItsOwnCRC, "crc": 5, "width": 8}
    path = fit("configs/smoke.yaml", model=model, data={"val_size": 10}, trainer=short)
    assert WithItsOwnCRC.load_from_checkpoint(path).hparams["crc"] == 5
    assert BitwiseONNModule.load_from_checkpoint(path).code == PolarCode.construct(16, 8)
