import errno
import os
import stat
import subprocess
import sys

import pytest

import forestry
from forestry import ForestryError
from forestry.runtime.files import replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes")


@pytest.fixture(scope="module", params=["save", "write_report"])
def write(request, heart):
    selection = forestry.select("disease ~ age + sex", heart, trees=20)
    return selection.save if request.param == "save" else lambda path: forestry.write_report(selection, path)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_mode_is_kept(write, old, mode):
    old.chmod(mode)
    write(old)
    assert old.stat().st_size > 1000 and mode_of(old) == mode
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_leaves_the_old_file_whole(write, old, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(ForestryError, match="No space left"):
        write(old)
    assert old.read_bytes() == b"old" and list(old.parent.iterdir()) == [old]


def test_a_killed_writers_draft_is_private_and_goes_with_the_next_write(old):
    old.chmod(0o600)
    code = (
        "import os, sys\nfrom forestry.runtime.files import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(b'half'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, old]).returncode == 9
    assert old.read_bytes() == b"old"
    assert [mode_of(path) for path in old.parent.iterdir()] == [0o600, 0o600]
    with replacing(old) as file:
        file.write(b"new")
    assert list(old.parent.iterdir()) == [old]


def test_two_writers_at_once_both_finish(old):
    with replacing(old) as slow:
        slow.write(b"slow")
        with replacing(old) as quick:
            quick.write(b"quick")
        assert old.read_bytes() == b"quick"
    assert old.read_bytes() == b"slow"


def test_a_link_is_followed_and_a_new_file_has_the_usual_mode(old):
    link, new = old.with_name("link"), old.with_name("n" * 255)
    link.symlink_to(new)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and new.read_bytes() == b"new" and mode_of(new) == mode_of(old)


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with replacing(tmp_path / "pipe") as file:
        file.write(b"new")
    assert os.read(reader, 9) == b"new" and (tmp_path / "pipe").is_fifo()
    os.close(reader)


@pytest.mark.parametrize("path", [None, 3, ".", "absent/file"])
def test_what_cannot_be_a_file_is_refused(write, path):
    with pytest.raises(ForestryError, match=r"path must be|Cannot write"):
        write(path)
