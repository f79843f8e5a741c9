"""`design`: its codes against known ones, and its predictions against counts on other frames."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support.channels import through_channel
from support.commands import QUICK_RECEIVER

from onn_polar import InputError, PolarCode, design, load_decoder, read_code, read_results, simulate
from onn_polar.channels.registry import as_channel
from onn_polar.cli.main import main
from onn_polar.code_design import designer, frames, ranking
from onn_polar.link.margins import centre
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import channel_baseline

EPR4 = {"channel": "epr4", "esno_db": 1.0}


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(frames, "_RANKED_BITS", 2**17)
    monkeypatch.setattr(frames, "_UNSEEN_BITS", 2**16)
    monkeypatch.setattr(ranking, "_TRIED_BITS", 2**14)
    monkeypatch.setattr(designer, "_WORK", 2e8)


def counted(code, data, count, list_size=8):
    link = Link(code, as_channel(data["channel"]))
    decoders = {"it": channel_baseline("true-search", link, list_size)}
    options = {"axis": "esno", "channel": link.channel, "max_frames": count, "seed": 9}
    return simulate(code, decoders, data["esno_db"], **options)[0]["bler"]


def test_on_awgn_it_finds_the_gaussian_approximations_code_and_needs_no_stages():
    found = design(data={"channel": "awgn", "ebno_db": 2}, n=64, k=32, list_size=1)
    assert found.code == PolarCode.construct(64, 32, design_ebno_db=2, scrambled=True)
    assert found.levels["ebno_db"] == pytest.approx(2)


def test_the_prediction_is_the_count_and_beats_the_5g_order():
    data = {"channel": "ising", "esno_db": 0}
    found = design(data=data, n=256, k=88, stages=4, max_frames=2000)
    bler = counted(found.code, data, 2000)
    assert found.is_counted
    assert found.predicted_bler == pytest.approx(bler, rel=0.3)
    assert bler < 0.5 * counted(PolarCode.construct(256, 88, "5g"), data, 2000)


@pytest.mark.parametrize("crc", [None, "crc11"])
@pytest.mark.parametrize(("bler", "is_counted"), [(0.05, True), (1e-3, False)])
def test_the_largest_code_for_a_bler_meets_it(bler, is_counted, crc):
    found = design(data=EPR4, n=128, bler=bler, crc=crc, stages=4, max_frames=1000)
    assert (found.is_counted, found.code.crc) == (is_counted, crc)
    assert found.predicted_bler <= bler
    assert counted(found.code, EPR4, 10_000) <= bler
    larger = design(data=EPR4, n=128, k=found.code.k + (6 if is_counted else 30), crc=crc, stages=4)
    assert larger.counted["bler"] > bler


def test_the_bound_is_above_scs_errors_at_every_size():
    found = design(data=EPR4, n=64, k=32, stages=2, list_size=1)
    for k in (16, 24, 32):
        code = design(data=EPR4, n=64, k=k, stages=2, list_size=1, max_frames=1).code
        assert found.bounds[k - 1] / 12 < counted(code, EPR4, 30_000, 1) < found.bounds[k - 1]


def test_the_file_holds_the_whole_code(cli):
    options = "--data.channel ising --n 64 --k 20 --crc crc6 --convolution 133 --output out/c.yaml"
    said = cli(f"design {options}").out
    code, notes = read_code("out/c.yaml"), yaml.safe_load(Path("out/c.yaml").read_text())
    found = design(data={"channel": "ising"}, n=64, k=20, crc="crc6", convolution="133")
    assert (code, code.stages > 2) == (found.code, True)
    assert (notes["modulation"], notes["format_version"]) == ("bpsk", 1)
    assert notes["information_rate"] == found.information_rate == pytest.approx(0.445, abs=0.015)
    assert notes["predicted_bler"] == pytest.approx(found.predicted_bler, rel=0.01)
    assert f"{found.information_rate:.4f}" in said
    assert Path("out/c.png").stat().st_size > 10_000
    run = "simulate --code out/c.yaml --channel ising --ebno_db 0 --decoders true-search8 --plot"
    assert "adds no noise" in cli(f"{run} --output r.csv").err
    rows = read_results("r.csv")
    assert rows[0]["bler"] == pytest.approx(found.predicted_bler, rel=0.3)
    assert (rows.about["code"]["stages"], rows.about["code"]["scrambled"]) == (code.stages, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("format_version: 2", "newer format version"),
        ("modulation: 8psk", "modulation must be one of"),
        ("ebno_db: 3", "has the key 'ebno_db'"),
    ],
)
def test_a_file_that_cannot_be_obeyed_is_refused(line, cause):
    Path("c.yaml").write_text(f"n: 16\n{line}\n")
    with pytest.raises(InputError, match=cause):
        read_code("c.yaml")


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A receiver that was trained on the first 1,200 of 3,000 recorded frames of 32 bits."""
    folder, uncoded = tmp_path_factory.mktemp("learned"), PolarCode(1024, range(1024))
    y, messages, _ = through_channel(uncoded, 94, "nonlinear", 3.0)
    data = {"received": folder / "y.npy", "sent": folder / "bits.npy"}
    np.save(data["received"], y.numpy().ravel()[:96_000])
    np.save(data["sent"], uncoded.encode(messages).numpy().ravel()[:96_000])
    flags = [f"--data.{name}={value}" for name, value in (data | {"frames": 1200}).items()]
    flags += ["--model.n=32", "--trainer.max_steps=30", f"--trainer.default_root_dir={folder}"]
    assert main(["fit", *map(str, QUICK_RECEIVER), *flags]) == 0
    return folder / "version_0/last.ckpt", data


@pytest.mark.parametrize(("frames", "unseen"), [(1200, 60), (None, 750)])
def test_no_counted_frame_was_trained_on_or_ranked(learned, frames, unseen, monkeypatch):
    (path, data), seen = learned, {"ranked": [], "counted": []}
    numbers = {row.tobytes(): i for i, row in enumerate(np.load(data["received"]).reshape(-1, 64))}

    def spy(kind, function, y_of):
        def call(*args):
            seen[kind] += [numbers[row.tobytes()] for row in centre(y_of(*args), 64).numpy()]
            return function(*args)

        return call

    monkeypatch.setattr(designer, "_WORK", 1e10)
    monkeypatch.setattr(ranking, "risks", spy("ranked", ranking.risks, lambda d, f, s: f.y))
    decode = designer.Tally.decode
    monkeypatch.setattr(designer.Tally, "decode", spy("counted", decode, lambda *a: a[3].y))
    design(path, data=data | {"frames": frames}, n=64, k=32)
    assert len(set(seen["counted"])) == unseen
    assert min(seen["counted"]) >= 540
    # The bound takes its risks from the counted frames, once the order is settled.
    assert seen["ranked"][-unseen:] == seen["counted"]
    assert sorted(seen["ranked"]) == list(range(len(seen["ranked"])))


def test_a_short_recording_gives_a_bound_that_holds_on_the_real_link(learned, cli):
    path, data = learned
    flags = [f"--data.{name}={value}" for name, value in data.items()]
    said = cli("design --n 128 --bler 2e-3 --output c.yaml --plot --ckpt_path", path, *flags).out
    assert "This is a bound" in said
    assert yaml.safe_load(Path("c.yaml").read_text())["predicted_by"] == "bound"
    code = read_code("c.yaml")
    y, sent, _ = through_channel(code, 4000, "nonlinear", 3.0 - 10 * np.log10(code.rate))
    assert code.k > 30
    assert (load_decoder(path, code=code)(y) != sent).any(dim=1).float().mean() < 2e-3


def test_test_reports_the_rates_that_design_does_and_at_any_gain(learned, cli):
    path, data = learned
    loud = data | {"received": 5 * np.load(data["received"])}
    found = design(path, data=loud, k=16, stages=4)
    flags = [f"--data.{name}={value}" for name, value in data.items()]
    assert "in 4 stages" in cli("test --output r.csv --ckpt_path", path, *flags).out
    rows = {row["decoder"]: row for row in read_results("r.csv")}
    for name, row in zip(
        ("equaliser-scl8", "linear-search8", "volterra-search8", "receiver"),
        found.rates,
        strict=True,
    ):
        for column in ("information_rate", "gmi"):
            assert rows[name][f"{column}_low"] < rows[name][column] < rows[name][f"{column}_high"]
            assert rows[name][column] == pytest.approx(row[column], abs=0.015)
    assert rows["net-scl8"]["information_rate"] is None
    assert found.information_rate > 1.05 * found.rates[-1]["gmi"]


def test_a_link_that_changes_is_predicted_as_a_whole_or_refused(learned):
    path, data = learned
    y, noise = np.load(data["received"]), np.random.default_rng(0).normal(0, 0.5, 96_000)
    changing = data | {
        "received": np.where(np.arange(96_000) < 48_000, y + noise, y + 1e-3 * noise)
    }
    found = design(path, data=changing, k=16, stages=2)
    messages, scrambler = found.code.split(torch.from_numpy(np.load(data["sent"])).view(-1, 32))
    bits = load_decoder(path, code=found.code)(
        changing["received"].reshape(-1, 32), None, scrambler
    )
    assert found.predicted_bler == pytest.approx((bits != messages.numpy()).any(axis=1).mean(), 0.3)
    # Training's fingerprints are in the first of these frames.
    spoiled = np.where(
        (np.arange(96_000) // 1000 % 48 > 0) & (np.arange(96_000) < 34_000), y + noise, y
    )
    with pytest.raises(InputError, match="the link changes"):
        design(path, data=data | {"received": spoiled}, k=16)


def test_the_designed_list_is_the_default_everywhere(learned, cli):
    path, data = learned
    found = design(path, data=data, k=16, list_size=3, output="c.yaml", plot=[])
    sizes = [load_decoder(path, code=code).list_size for code in (found.code, read_code("c.yaml"))]
    assert (sizes, load_decoder(path, 5, code=found.code).list_size) == ([3, 3], 5)
    flags = ["--ckpt_path", path, *(f"--data.{name}={value}" for name, value in data.items())]
    assert "net-scl3" in cli("test --model.code c.yaml", *flags).out
    assert "net-scl2" in cli("test --model.code c.yaml --model.list_size 2", *flags).out
    run = "simulate --code c.yaml --channel nonlinear --ebno_db 6 --max_frames 9 --output r.csv"
    cli(f"{run} --plot --decoders", path)
    assert read_results("r.csv")[0]["identity"].endswith("@list3")


def test_a_designed_file_that_is_cut_or_stretched_is_refused(cli):
    design(data={"channel": "ising"}, n=32, k=8, max_frames=9, output="c.yaml", plot=[])
    run = "transmit --ebno_db 0 --frames 1 --output y.npy --code"
    assert "for a shorter code" in cli(f"{run} c.yaml --n 64", status=2).err
    lines = Path("c.yaml").read_text().splitlines()
    for count in range(len(lines)):
        Path("cut.yaml").write_text("\n".join(lines[:count]))
        cli(f"{run} cut.yaml", status=2)


def test_each_baseline_gets_its_own_code(learned):
    path, data = learned
    flat, full = (design(path, data=data, k=16, detector=name) for name in ("equaliser", "linear"))
    assert flat.code.stages == 1 < full.code.stages
    assert flat.counted["bler"] > full.counted["bler"]
    assert torch.equal(load_decoder(path, code=flat.code)(torch.zeros(0, 32)), torch.zeros(0, 16))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--data.channel ising --n 16", "give one of --k"),
        ("--data.channel ising --n 16 --k 4 --bler 0.1", "give one of --k"),
        ("--data.channel ising --k 4", "block length"),
        ("--data.channel ising --n 16 --k 8 --crc crc11", "do not fit"),
        ("--data.channel ising --n 16 --k 4 --stages 3", "power of two"),
        ("--data.channel ising --n 16 --k 4 --detector net", "net needs a receiver"),
        ("--data.channel ising --n 16 --bler 1e-9", "no code of 16 bits"),
        ("--data.channel epr4 --n 16 --k 4", "give the noise"),
        ("--data.channel epr4 --n 16 --bler 0.1 --data.ebno_db 4", "yours is 0.9897 dB"),
        ("--n 16 --k 4", "name what to design for"),
        ("--ckpt_path RECEIVER --k 4", "name what to design for"),
        ("--ckpt_path RECEIVER --k 4 --data.channel rayleigh --data.esno_db 1", "takes 1 real"),
        ("--ckpt_path BANK --k 4", "holds a bank"),
        ("--ckpt_path RECEIVER --k 4 RECORDING --data.esno_db 1", "is for simulated frames"),
        ("--ckpt_path RECEIVER --k 4 RECORDING --data.frames 1000", "has 0 such frames"),
        ("--ckpt_path RECEIVER --k 4 RECORDING --data.frames 1200 --n 1024", "Record more"),
    ],
)
def test_refusals(cli, learned, checkpoint, options, cause):
    path, data = learned
    recording = " ".join(f"--data.{name} {value}" for name, value in data.items())
    for name, text in {"RECEIVER": path, "BANK": checkpoint, "RECORDING": recording}.items():
        options = options.replace(name, str(text))
    assert cause in cli(f"design {options} --output c.yaml", status=2).err
    assert not list(Path().iterdir())


def test_the_levels_of_pam4_are_stages():
    data = {"channel": "awgn", "modulation": "pam4", "esno_db": -2}
    found = design(data=data, n=64, k=16, stages=2, max_frames=10)
    variance, y = 10**0.2 / 2, np.linspace(-10, 10, 4001)
    density = np.exp(-((y[:, None] - np.array([-3, -1, 1, 3]) / 5**0.5) ** 2) / 2 / variance).mean(
        1
    )
    density /= (2 * np.pi * variance) ** 0.5
    entropy = -(density * np.log2(density)).sum() * (y[1] - y[0])
    capacity = entropy - np.log2(2 * np.pi * np.e * variance) / 2
    assert found.information_rate == pytest.approx(capacity, abs=0.005)
    assert found.rates[-1]["gmi"] < capacity - 0.03
