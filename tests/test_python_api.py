"""The functions that do in Python what the commands do."""

import contextlib
import io
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, frames
from lightning.pytorch import Callback, Trainer
from test_study import TINY_STUDY

from onn_polar import (
    BitwiseONNModule,
    Decoder,
    Features,
    InputError,
    MLDecoder,
    PolarCode,
    PolarDataModule,
    SCDecoder,
    SCLDecoder,
    fit,
    load_decoder,
    read_frames,
    read_results,
    run_study,
    simulate,
)
from onn_polar.decoders.base import Trial
from onn_polar.evaluation.tally import Tally
from onn_polar.workflows.predict import predict

RELEASE = Path(__file__).parent / "released/f99196f"
SMALL = {"model": {"width": 32}, "data": {"val_size": 200}}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(cli):
    pass


def weights(path):
    return load_decoder(path).bank.weight


def test_fit_equals_the_command(cli, capsys):
    path = fit("configs/smoke.yaml", **SMALL, trainer={"max_steps": np.int64(9)}, seed_everything=3)
    err = capsys.readouterr().err
    assert path == Path("runs/smoke/version_0/last.ckpt")
    assert err.startswith("Training 8 nets of width 32")
    assert "step 9/9" in err
    cli("fit", *TINY, "--trainer.max_steps", 9, "--seed_everything", 3)
    other = Path("runs/smoke/version_1/last.ckpt")
    assert torch.equal(weights(path), weights(other))
    assert path.with_name("config.yaml").read_text() == other.with_name("config.yaml").read_text()


def test_fit_takes_objects_and_saves_on_ctrl_c():
    class Plain(Features):
        def inputs(self, y, prefix):
            return y

    class Interrupt(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 2:
                os.kill(os.getpid(), signal.SIGINT)

    settings = {
        "model": {"width": 8, "features": Plain},
        "data": {"val_size": 10, "ebno_db": (0, 2), "val_ebno_db": np.arange(2)},
        "optimizer": lambda weights: torch.optim.SGD(weights, 0.5, momentum=0.9),
    }
    trainer = {"max_steps": 5, "default_root_dir": Path("out")}
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit(**settings, trainer=trainer | {"callbacks+": [Interrupt()]})
    assert signal.getsignal(signal.SIGINT) is before
    assert torch.load("out/version_0/last.ckpt")["global_step"] == 3
    paths = fit(ckpt_path="out/version_0/last.ckpt", **settings), fit(**settings, trainer=trainer)
    assert torch.equal(*(load_decoder(path, features=Plain).bank.weight for path in paths))
    assert "Python objects: model.features" in Path("out/version_0/config.yaml").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": {"widht": 8}}, "widht"),
        ({"trainer": {"loger": object()}}, "trainer.loger is no setting"),
        ({"model": dict}, "your own subclass"),
        ({"optimizer": {"class_path": "SGD", "init_args": {"lr": -1}}}, "learning rate"),
    ],
)
def test_fit_refuses_before_it_writes(settings, cause):
    with pytest.raises(InputError, match=cause):
        fit("configs/smoke.yaml", **settings)
    assert not list(Path().iterdir())


def test_read_frames_and_predict(code):
    y, messages, _ = (part.numpy() for part in frames(code, 40, 2.0))
    np.savetxt("y.csv", y, delimiter=";", header="capture")
    np.savez("both.npz", logits=np.where(y > 2, -np.inf, -y).T, m=messages)
    assert np.array_equal(read_frames("y.csv", n=16), y)
    assert np.array_equal(read_frames(Path("both.npz"), 8, input_type="bits"), messages)
    assert np.array_equal(
        read_frames("both.npz", 16, input_type="logits"), np.where(y > 2, np.inf, y)
    )
    for options, cause in [({}, "only LLRs may be infinite"), ({"layout": "row"}, "rows, columns")]:
        with pytest.raises(InputError, match=cause) as caught:
            read_frames("both.npz", 16, **options)
        assert "--" not in str(caught.value)
    # A notebook's standard output takes text alone.
    with contextlib.redirect_stdout(io.StringIO()) as out:
        found = predict("y.csv", decoder="ml", n=16, reference="both.npz")
    bits = np.loadtxt(out.getvalue().splitlines(), delimiter=",")
    assert np.array_equal(bits, MLDecoder(code)(y))
    assert found.rates["bit_errors"] == (bits != messages).sum()


@pytest.mark.parametrize("name", ["r.csv", "r.json"])
def test_read_results_gives_back_the_rows_of_simulate(cli, code, checkpoint, name):
    Path("=1.ckpt").write_bytes(checkpoint.read_bytes())
    decoders = ["sc", "=1.ckpt", "ml-bound"]
    cli("simulate", "--decoders", *decoders, "--ebno_db", -1, 2, "--output", name, "--plot")
    named = {"sc": SCDecoder(code), "=1.ckpt": load_decoder(checkpoint)}
    rows = read_results(name)
    # A file also says what each label stands for, so that it can be resumed.
    assert [row.pop("source") for row in rows] == decoders * 2
    assert len({row.pop("identity") for row in rows}) == len(decoders)
    assert rows == simulate(code, named, [-1, 2], ml_bound=True)
    assert (rows.about["seed"], rows.about["code"]["info_set"]) == (0, code.info_set)


def test_released_result_files_open_whole():
    for name, key in [("simulate", "rows"), ("validate", "rows"), ("certify", "points")]:
        rows = read_results(RELEASE / f"{name}.json")
        assert rows.about | {key: rows} == json.loads((RELEASE / f"{name}.json").read_text())
    for name in ("simulate.csv", "test.csv"):
        header, *lines = (RELEASE / name).read_text().splitlines()
        rows = read_results(RELEASE / name)
        assert {*rows[0], *rows.about, *rows.about["code"]} - {"code"} == set(header.split(","))
        assert [row["block_errors"] / row["frames"] for row in rows] == [r["bler"] for r in rows]
        assert len(rows) == len(lines)


def test_read_results_of_resaved_and_wrong_files():
    text = (RELEASE / "test.csv").read_text()
    Path("excel.csv").write_text(text.replace(",", ";").replace(".", ",") + ";;\n", "utf-8-sig")
    assert read_results("excel.csv") == read_results(RELEASE / "test.csv")
    cases = {
        "cut.csv": (text[: text.rindex(",")], "line 4"),
        "count.csv": (text.replace(",500,", ",many,", 1), "line 2: frames cannot be 'many'"),
        "other.csv": ("1,2\n", "no result file"),
        "newer.json": ('{"format_version": 9, "rows": []}', "Upgrade"),
        "cut.json": ('{"format_version": 1, "ro', "cannot read"),
    }
    for name, (contents, cause) in cases.items():
        Path(name).write_text(contents)
        with pytest.raises(InputError, match=cause):
            read_results(name)


def test_run_study_returns_what_it_writes():
    Path("tiny.yaml").write_text(TINY_STUDY.replace("  tuned:\n", ""))
    study = run_study("tiny.yaml", output=Path("out"), widths=[8], seeds=range(1))
    assert study == json.loads(Path("out/study.json").read_text())
    assert [run["width"] for run in read_results("out/study.json")] == [8]


def test_a_subclass_of_decoder_gets_llrs():
    class Threshold(Decoder):
        def decide(self, llr):
            return llr.sum(dim=1, keepdim=True) < 3

    decoder = Threshold(PolarCode(2, [1]))
    assert decoder(np.array([[0.5, 0.5], [0.5, 0.5]]), [1.0, 0.5]).tolist() == [[1], [0]]
    assert decoder.decode_llr(torch.tensor([np.inf, -9.0])).tolist() == [0]


def test_tallies_of_parts_add_up_to_the_whole(code):
    y, messages, noise_var = frames(code, 900, 0.0)
    decoders = {"sc": SCDecoder(code), "ml": MLDecoder(code)}
    whole, first, second = (Tally(code, systematic=True) for _ in range(3))
    for tally, rows in [(whole, slice(None)), (first, slice(1)), (second, slice(1, None))]:
        for name, decoder in decoders.items():
            tally.decode(name, decoder, Trial(y[rows], messages[rows], noise_var[rows]))
    merged = first + second
    for name in decoders:
        assert merged.rates(name) == whole.rates(name)
        assert merged.errors_per_bit(name) == whole.errors_per_bit(name)
    assert merged.rates("ml")["block_errors"] == (MLDecoder(code)(y) != messages).any(dim=1).sum()
    with pytest.raises(InputError, match="do not add up"):
        whole + Tally(code)


def test_fit_refuses_what_is_already_built():
    built = {"model": BitwiseONNModule(width=8), "data": PolarDataModule(), "trainer": Trainer()}
    for section, value in [*built.items(), ("model", [("width", 8)])]:
        with pytest.raises(InputError, match=f"{section} must be a dict"):
            fit("configs/smoke.yaml", **{section: value})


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


def test_arguments_in_the_wrong_place_are_refused(code):
    with pytest.raises(InputError, match="min_sum must be"):
        SCDecoder(code, 8)
    found = SCLDecoder(code, 4).candidates(torch.ones(3, 16))
    with pytest.raises(InputError, match="allowed="):
        found.select(found.messages[..., 0] == 0)
