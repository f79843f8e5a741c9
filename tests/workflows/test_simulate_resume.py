"""`simulate --resume` ends as one uninterrupted run does."""

import shutil
from pathlib import Path

import pytest

from onn_polar import MLDecoder, __version__, read_results
from onn_polar.files.results.rows import write_rows

WHOLE = "--decoders sc ml --ebno_db 2 4 6 --max_frames 9000 --target_errors 150"


def run(cli, options, output="r.csv", status=0):
    return cli("simulate", "--n", 16, *options.split(), "--output", output, "--plot", status=status)


@pytest.fixture
def decoded(monkeypatch):
    """The sizes of ML's batches. One past `stop_at` is interrupted."""
    sizes, decide = type("Sizes", (list,), {"stop_at": None})(), MLDecoder.decide

    def counting(self, llr):
        if len(sizes) == sizes.stop_at:
            raise KeyboardInterrupt
        sizes.append(len(llr))
        return decide(self, llr)

    monkeypatch.setattr(MLDecoder, "decide", counting)
    return sizes


@pytest.mark.parametrize("output", ["r.csv", "r.json"])
@pytest.mark.parametrize(
    ("first", "then"),
    [
        (f"{WHOLE} --ebno_db 4", WHOLE),
        (f"{WHOLE} --ebno_db 2 6", f"{WHOLE} --ebno_db 4"),
        (WHOLE.replace("sc ml", "ml"), WHOLE),
        (WHOLE.replace("sc ml", "sc"), WHOLE.replace("sc ml", "ml")),
        (f"{WHOLE} --max_frames 2500", WHOLE),
        (f"{WHOLE} --target_errors 10", WHOLE),
        (WHOLE.replace("sc ml", "ml") + " --max_frames 100", WHOLE),
        (WHOLE, f"{WHOLE} --max_frames 100"),
    ],
)
def test_levels_decoders_and_frames_are_added_and_none_redone(cli, decoded, first, then, output):
    run(cli, first, output)
    run(cli, f"{then} --resume", output)
    work = sum(decoded)
    run(cli, WHOLE, f"whole_{output}")
    assert read_results(output) == read_results(f"whole_{output}")
    assert 2 * work == sum(decoded)
    assert {path.name for path in Path().iterdir()} == {output, f"whole_{output}"}


@pytest.mark.parametrize("extra", ["", "ml-bound"])
@pytest.mark.parametrize("blocks", [1, 4, 7])
def test_an_interruption_inside_a_level_loses_no_block(cli, decoded, blocks, extra):
    options = WHOLE.replace("sc ml", f"sc ml {extra}")
    decoded.stop_at = blocks
    assert "--resume" in run(cli, options, status=130).out
    assert Path("r.csv.unfinished.json").exists()
    decoded.stop_at = None
    run(cli, f"{options} --resume")
    work = sum(decoded)
    run(cli, options, "whole.csv")
    assert read_results("r.csv") == read_results("whole.csv")
    assert 2 * work == sum(decoded)
    assert not Path("r.csv.unfinished.json").exists()


def test_the_ml_bound_is_counted_again_over_a_new_decoder(cli):
    options = "--ebno_db 1 --max_frames 3000 --n 32 --construction rm --decoders"
    run(cli, f"{options} sc ml-bound --labels SC bound")
    run(cli, f"{options} scl4 --resume")
    run(cli, f"{options} sc scl4 ml-bound --labels SC scl4 bound", "whole.csv")
    assert read_results("r.csv") == read_results("whole.csv")


def test_a_file_without_the_squares_is_counted_again(cli):
    run(cli, f"{WHOLE} --max_frames 2000")
    new = ("bit_squares", "codeword_bit_squares", "method", "source", "identity")
    rows = read_results("r.csv")
    write_rows("r.csv", [{c: v for c, v in r.items() if c not in new} for r in rows], rows.about)
    run(cli, f"{WHOLE} --resume")
    run(cli, WHOLE, "whole.csv")
    assert read_results("r.csv") == read_results("whole.csv")


def test_estimates_join_counts_and_are_not_redone(cli, decoded):
    rare = "--decoders ml --ebno_db 8 --method rare --max_frames 60000 --resume"
    run(cli, "--decoders ml union-bound --labels ML UB --ebno_db 2")
    run(cli, rare)
    before, work = read_results("r.csv"), sum(decoded)
    assert [(row["decoder"], row["method"]) for row in before] == [
        ("ML", "count"),
        ("UB", "bound"),
        ("ML", "rare"),
        ("UB", "bound"),
    ]
    run(cli, rare)
    assert (read_results("r.csv"), sum(decoded)) == (before, work)
    run(cli, f"{rare} --max_frames 90000 --labels best")
    assert [row["decoder"] for row in read_results("r.csv")] == ["best", "UB"] * 2
    assert read_results("r.csv")[2]["frames"] > 60000
    run(cli, f"{rare} --precision 0.01")
    finer = read_results("r.csv")[2]
    assert (finer["precision"], finer["max_frames"]) == (0.01, 90000)
    assert finer["frames"] > 60000
    assert "not by the method rare" in run(cli, f"{rare} --ebno_db 2", status=2).err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("--seed 1", "seed 0"),
        ("--k 9", "code"),
        ("--channel dicode", "channel awgn"),
        ("--systematic", "systematic"),
        ("--labels ml sc", "another label"),
        ("--labels a", "2 different names"),
        ("--labels a a", "2 different names"),
    ],
)
def test_other_frames_or_decoders_are_refused(cli, change, cause):
    run(cli, WHOLE)
    before = Path("r.csv").read_bytes()
    assert cause in run(cli, f"{WHOLE} --resume {change}", status=2).err
    assert Path("r.csv").read_bytes() == before


def test_a_checkpoint_may_move_but_not_change(cli, checkpoint):
    for name in ("a.ckpt", "b.ckpt"):
        shutil.copy(checkpoint, name)
    run(cli, "--decoders a.ckpt --labels net --ebno_db 1")
    run(cli, "--decoders b.ckpt --labels net --ebno_db 2 --resume")
    assert [row["decoder"] for row in read_results("r.csv")] == ["net", "net"]
    again = "--decoders b.ckpt --ebno_db 3 --resume"
    assert "another list" in run(cli, f"{again} --list_size 2", status=2).err
    cli(
        "fit", "--ckpt_path", checkpoint, "--trainer.max_steps=401", "--trainer.default_root_dir=on"
    )
    shutil.copy(next(Path("on").rglob("last.ckpt")), "b.ckpt")
    assert "other weights" in run(cli, again, status=2).err


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: f"My run\n{text}",
        lambda text: f"{text}Total,,,,100\n",
        lambda text: text.replace("\n", ",remark\n"),
    ],
)
def test_a_file_with_the_users_notes_is_resumed_and_kept(cli, edit):
    options = "--decoders ml --max_frames 100 --ebno_db 1"
    run(cli, options)
    Path("r.csv").write_text(edited := edit(Path("r.csv").read_text()))
    run(cli, f"{options} 2 --resume")
    run(cli, f"{options} 2", "whole.csv")
    assert read_results("r.csv") == read_results("whole.csv")
    assert Path("r.1.csv").read_text() == edited


def test_joined_files_of_two_channels_are_not_resumed_as_one(cli):
    options = "--decoders ml --max_frames 100"
    run(cli, f"{options} --ebno_db 1", "a.csv")
    run(cli, f"{options} --ebno_db 2 --channel dicode", "b.csv")
    Path("r.csv").write_text(Path("a.csv").read_text() + Path("b.csv").read_text())
    assert "channel dicode" in run(cli, f"{options} --ebno_db 2 --resume", status=2).err


def test_another_releases_file_is_kept_and_its_other_frames_are_pointed_out(cli):
    options = "--ebno_db 2 --max_frames 2000 --target_errors 9999 --resume --decoders sc"
    run(cli, options)
    earlier = Path("r.csv").read_text().replace(f",{__version__},", ",0.1.0,")
    Path("r.csv").write_text(earlier)
    assert "another release" not in run(cli, options).err
    assert Path("r.1.csv").read_text() == earlier
    run(cli, options)
    assert not Path("r.2.csv").exists()
    assert "another release" in run(cli, f"{options} ml-bound").err
    assert read_results("r.csv").about["onn_polar_version"] == f"0.1.0; {__version__}"
    assert {row["decoder"] for row in read_results("r.2.csv")} == {"sc"}
