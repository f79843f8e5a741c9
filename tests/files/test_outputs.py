"""The one rule for outputs: whole or not at all, together, and no earlier file lost."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.signals import posix

from onn_polar import InputError
from onn_polar.files import locks
from onn_polar.files.outputs import claiming, remove, replacing, together, write_text


def folder(path="."):
    return {each.name: each.read_text() for each in Path(path).iterdir() if each.is_file()}


def lay(**files):
    for name, text in files.items():
        Path(name.replace("_", ".")).write_text(text)


def elsewhere(function, *args):
    """Another thread shares no claim with this one, as another process does not."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def write_both(a="new a", b="new b"):
    with together():
        write_text("a.txt", a)
        write_text("b.txt", b)


def test_each_different_file_is_kept_once():
    lay(a_txt="")
    for text in ("one", "two", "two", "three"):
        write_text("a.txt", text)
    assert folder() == {"a.1.txt": "one", "a.2.txt": "two", "a.txt": "three"}


def test_files_that_belong_together_get_one_number_even_if_one_is_unchanged():
    lay(a_txt="a", b_txt="b", b_1_txt="older")
    write_both(b="b")
    kept = {"a.2.txt": "a", "b.2.txt": "b", "b.1.txt": "older"}
    assert folder() == kept | {"a.txt": "new a", "b.txt": "b"}


def test_many_kept_files_are_announced_in_one_line(caplog):
    for text in ("old", "new"):
        with caplog.at_level("INFO"), together():
            for name in "abcdef":
                write_text(f"{name}.txt", text)
    assert caplog.messages == [
        "The earlier a.txt is kept as a.1.txt, and 5 other files under the same number"
    ]
    assert folder()["f.1.txt"] == "old"


def test_a_number_that_is_another_output_is_passed_over():
    lay(a_txt="old")
    with claiming(["a.1.txt"]):
        elsewhere(write_text, "a.txt", "new")
        write_text("a.1.txt", "mine")
    assert folder() == {"a.txt": "new", "a.1.txt": "mine", "a.2.txt": "old"}


@posix
def test_links_and_modes_survive_and_nothing_is_copied():
    Path("store").mkdir()
    Path("store/real.txt").write_text("old")
    Path("store/real.txt").chmod(0o600)
    Path("link.txt").symlink_to("store/real.txt")
    Path("twin.txt").hardlink_to("store/real.txt")
    write_text("link.txt", "new")
    assert folder("store") == {"real.txt": "new", "real.1.txt": "old"}
    assert Path("link.txt").is_symlink()
    assert Path("twin.txt").samefile("store/real.1.txt")
    assert Path("store/real.txt").stat().st_mode & 0o777 == 0o600


def test_a_claim_rewrites_its_own_file_and_keeps_a_strangers():
    lay(a_txt="old")
    with claiming(["a.txt"]):
        write_text("a.txt", "level 1")
        write_text("a.txt", "level 2")
        lay(a_txt="edited by hand")
        write_text("a.txt", "level 3")
        with pytest.raises(InputError, match=r"another command is writing a\.txt"):
            elsewhere(write_text, "a.txt", "intruder")
        remove("a.txt")
    assert folder() == {"a.1.txt": "old", "a.2.txt": "edited by hand"}


@pytest.mark.parametrize("earlier", [{}, {"a.txt": "a"}, {"a.txt": "a", "b.txt": "b"}])
@pytest.mark.parametrize("error", [OSError(errno.EACCES, "in use"), KeyboardInterrupt()])
def test_a_failure_at_the_last_rename_undoes_the_others(monkeypatch, earlier, error):
    lay(**earlier)
    replace = Path.replace

    def failing(source, target):
        if source.name.startswith(".b.txt"):
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(type(error)) as raised:
        write_both()
    assert getattr(raised.value, "filename", "b.txt") == "b.txt"
    assert folder() == earlier


def test_a_failure_leaves_no_new_folder():
    with pytest.raises(ZeroDivisionError), replacing("new/deep/a.txt") as stream:
        stream.write(bytes(1 // 0))
    assert not list(Path().iterdir())


def test_a_file_system_without_locks_still_loses_nothing(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks.FileLock, "acquire", refuse)
    with claiming(["a.txt"]):
        write_text("a.txt", "first")
        elsewhere(write_text, "a.txt", "second")
        write_text("a.txt", "first again")
    assert sorted(folder().values()) == ["first", "first again", "second"]


def test_a_file_that_is_being_written_is_no_leftover():
    with replacing("a.txt") as stream:
        stream.write(b"slow")
        elsewhere(write_text, "b.txt", "quick")
    assert folder() == {"a.txt": "slow", "b.txt": "quick"}


KILLED = """
import os
from onn_polar.files.outputs import replacing
with replacing("a[1].txt"), replacing("b.txt"):
    os.kill(os.getpid(), 9)
"""


@posix
def test_the_next_write_clears_what_a_killed_process_left(monkeypatch):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", KILLED], env=environment).returncode == -9
    assert len(folder()) == 4
    with monkeypatch.context() as patch:
        patch.setattr(locks, "_HOST", "away")
        write_text("b.txt", "b")
    assert len(folder()) == 3
    write_text("c.txt", "c")
    assert folder() == {"b.txt": "b", "c.txt": "c"}
