import errno
import gc
import os
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pytest

from fastgbdt.data import space
from fastgbdt.data.space import Space
from fastgbdt.parallel import memory

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_arrays_are_in_memory_up_to_the_limit():
    room = Space(1000)
    arrays = [room.empty((size,), np.uint8) for size in (600, 600, 400, 1, 0)]
    assert [array.flags.owndata for array in arrays] == [True, False, True, False, True]
    assert not Space(1000).empty((600,), np.uint8, headroom=600).flags.owndata


def test_shortening_gives_memory_back():
    room = Space(1000)
    assert room.shorten(room.keep(np.arange(100).reshape(10, 10)), 1).tolist() == [list(range(10))]
    assert room.empty((900,), np.uint8).flags.owndata


@pytest.mark.parametrize("platform", [sys.platform, "elsewhere"])
def test_mapped_arrays_do_not_overlap_and_share_files(monkeypatch, platform):
    room, files = Space(0), []
    opener = tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: files.append(1) or opener(**options))
    monkeypatch.setattr(sys, "platform", platform)
    arrays = [room.keep(np.full(1001, i, np.uint8 if i % 2 else np.float64)) for i in range(250)]
    assert all((array == i).all() and array.flags.aligned for i, array in enumerate(arrays))
    assert len(files) < 60


def test_no_limit_means_a_share_of_what_is_free(monkeypatch):
    monkeypatch.setattr(space, "free_memory", lambda: 100 << 20)
    room = Space()
    assert [room.empty((20 << 20,), np.uint8).flags.owndata for _ in range(3)] == [True, True, False]


@on_linux
def test_the_file_closes_with_its_last_array():
    gc.collect()
    before = psutil.Process().num_fds()
    array = Space(0).empty((10,), np.uint8)
    assert psutil.Process().num_fds() == before + 1
    del array
    assert psutil.Process().num_fds() == before


@on_linux
def test_a_full_disk_is_an_error_that_names_the_folder(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with pytest.raises(OSError, match=f"{space.temporary_folder()}: No space left.*TMPDIR") as caught:
        Space(0).empty((10,), np.uint8)
    assert caught.value.errno == errno.ENOSPC


def test_a_killed_process_leaves_no_file(tmp_path):
    code = (
        "from fastgbdt.data.space import *; array = Space(0).empty((1 << 20,), 'u1'); "
        "print(temporary_folder(), flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **options) as child:
        assert child.stdout.readline().strip() == str(tmp_path)
        child.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "folder", "limit", "stat"),
    [
        ("0::/jobs/one", "jobs", "memory.max", "anon 300\nfile 600\n"),
        ("4:memory:/elsewhere", "memory", "memory.limit_in_bytes", "total_cache 600\ntotal_rss 300\n"),
    ],
)
def test_a_container_limits_what_is_free(monkeypatch, tmp_path, line, folder, limit, stat):
    (tmp_path / folder).mkdir()
    (tmp_path / "groups").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / folder / "memory.stat").write_text(stat)
    monkeypatch.setattr(memory, "GROUPS", tmp_path / "groups")
    monkeypatch.setattr(memory, "GROUP_FOLDER", tmp_path)
    (tmp_path / folder / limit).write_text("1000\n")
    assert memory.free_memory() == 700
    (tmp_path / folder / limit).write_text("max\n")
    assert memory.free_memory() > 1 << 20
