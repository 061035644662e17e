import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from vmem import VMemError
from vmem.exports.target import earlier_export
from vmem.formats.output import check_writable, replacing, replacing_folder
from vmem.store.folder import check_target


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_is_replaced_only_on_success(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.txt": "old"}
    with replacing(path) as draft:
        draft.write_text("new")
        assert (draft.suffix, path.read_text()) == (".txt", "old")
    assert contents(tmp_path) == {"a.txt": "new"}


def test_a_link_and_a_private_mode_survive(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert contents(tmp_path) == {"real": "new", "link": "new"}
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"), [("no/a", "no folder"), (".", "a folder"), ("pipe", "not a file"), ("a" * 300, "long")]
)
def test_a_bad_path_is_refused_on_entry(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(VMemError, match=cause), replacing(tmp_path / name):
        pytest.fail("the work began")


def test_a_folder_loses_only_earlier_output_and_only_on_success(tmp_path):
    before = {"1.ours": "old", "2.ours": "old", ".hidden": "kept", "video": "kept"}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    arguments = tmp_path, lambda path: path.suffix == ".ours", tmp_path / "video"
    with pytest.raises(RuntimeError), replacing_folder(*arguments) as draft:
        (draft / "1.ours").write_text("half")
        raise RuntimeError
    assert contents(tmp_path) == before
    with replacing_folder(*arguments) as draft:
        (draft / "1.ours").write_text("new")
    assert contents(tmp_path) == {"1.ours": "new", ".hidden": "kept", "video": "kept"}


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(VMemError, match="such as notes"), replacing_folder(tmp_path):
        pytest.fail("the work began")
    assert contents(tmp_path) == {"notes": "mine"}


def test_a_failed_run_leaves_no_new_folder(tmp_path):
    with pytest.raises(RuntimeError), replacing_folder(tmp_path / "new"):
        raise RuntimeError
    assert not contents(tmp_path)


def test_a_full_disk_is_blamed_on_the_output_but_another_files_error_is_not(tmp_path):
    with pytest.raises(VMemError, match=r"cannot write .*a\.txt: No space"), replacing(tmp_path / "a.txt"):
        raise OSError(28, "No space left on device")
    with pytest.raises(FileNotFoundError), replacing(tmp_path / "a.txt"):
        (tmp_path / "input").read_text()


def test_a_file_gets_the_usual_mode_whatever_its_writer_does(tmp_path):
    (tmp_path / "plain").touch()
    with replacing(tmp_path / "weights") as draft:
        draft.chmod(0o600)
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_the_draft_of_a_killed_run_is_cleared_but_not_that_of_a_running_one(tmp_path):
    code = "import sys, vmem.formats.output as o\nwith o.replacing(sys.argv[1]): input('.')"
    command = [sys.executable, "-c", code, tmp_path / "a.mp4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.read(1)
        drafts = contents(tmp_path)
        check_writable(tmp_path / "b.mp4")
        assert drafts and contents(tmp_path) == drafts
        writer.kill()
    (tmp_path / ".vmem-partial-0123abcd/views").mkdir(parents=True)
    check_writable(tmp_path / "b.mp4")
    assert not contents(tmp_path)


def test_litter_does_not_make_a_folder_foreign(tmp_path):
    for name in "Thumbs.db", "desktop.ini", ".vmem-partial-0123abcd.png":
        (tmp_path / name).write_text("old")
    with replacing_folder(tmp_path) as draft:
        (draft / "a").write_text("new")
    assert contents(tmp_path) == {"Thumbs.db": "old", "desktop.ini": "old", "a": "new"}


@pytest.mark.parametrize(("refusals", "left"), [(3, "new"), (99, "old")])
def test_a_reader_on_windows_is_waited_for(refusals, left, tmp_path, monkeypatch):
    replace, tries = Path.replace, iter(range(99))

    def refusing(source, target):
        if next(tries) < refusals:
            error = PermissionError(13, "Access is denied", str(source))
            error.winerror = 5
            raise error
        replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    (tmp_path / "a").write_text("old")
    outcome = pytest.raises(VMemError, match="has it open") if left == "old" else nullcontext()
    with outcome, replacing(tmp_path / "a") as draft:
        draft.write_text("new")
    assert contents(tmp_path) == {"a": left}


def test_a_folder_whose_name_is_too_long_is_refused_before_any_work(tmp_path):
    for check in check_target, earlier_export:
        with pytest.raises(OSError, match="too long"):
            check(tmp_path / ("a" * 300))
