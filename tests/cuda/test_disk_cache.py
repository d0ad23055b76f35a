import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dnnl.engines.cuda.driver.disk_cache import DiskCache, cache_folder, content_key

KEY, OTHER = content_key("a"), content_key("b")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DNNL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_another_process_reads_what_was_written():
    DiskCache().write(KEY, b"machine code")
    assert DiskCache().read(KEY) == b"machine code"
    assert DiskCache().read(OTHER) is None


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b + b"\0", lambda b: b[:-1] + b"?"]
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    DiskCache().write(KEY, b"machine code")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert DiskCache().read(KEY) is None


def test_an_entry_under_another_name_is_a_miss(folder):
    DiskCache().write(KEY, b"machine code")
    (folder / f"{KEY}.kernel").rename(folder / f"{OTHER}.kernel")
    assert DiskCache().read(OTHER) is None


def test_a_failed_write_leaves_nothing_behind(folder):
    (folder / f"{KEY}.kernel").mkdir(parents=True)
    DiskCache().write(KEY, b"machine code")
    assert DiskCache().read(KEY) is None
    assert len(list(folder.iterdir())) == 1


def test_the_least_recently_used_go_first_and_other_files_stay(folder):
    folder.mkdir()
    (folder / "notes.kernel").write_bytes(bytes(10_000))
    cache, keys = DiskCache(max_bytes=3500), [content_key(str(i)) for i in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.write(key, bytes(1000))
        os.utime(folder / f"{key}.kernel", (age, age))
    cache.read(keys[0])
    cache.write(keys[3], bytes(1000))
    assert [cache.read(key) is not None for key in keys] == [True, False, True, True]
    assert (folder / "notes.kernel").exists()


def test_a_reader_never_sees_half_an_entry():
    def write_then_read(number):
        DiskCache().write(KEY, bytes([number]) * 200_000)
        return DiskCache().read(KEY)

    with ThreadPoolExecutor(8) as pool:
        assert all(len(data) == 200_000 for data in pool.map(write_then_read, range(100)))


def test_the_default_folder_is_the_users_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("DNNL_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "dnnl"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache_folder() == Path.home() / ".cache" / "dnnl"
