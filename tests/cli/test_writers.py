"""Writers that die, meet each other, or run out of disk."""

import os
import subprocess
from pathlib import Path

import pytest

from programs import (
    MIB,
    Process,
    Server,
    cobble,
    dump,
    encode_rows,
    get,
    load,
    run,
    start_load,
    status,
    wait_until,
)
from samples import random_rows, segment_files

LEAST_MEMORY = ["--memory", "16M"]


def start_load_that_has_spilled(rows):
    """Its standard input is still open, so it cannot have committed."""
    loading = start_load(rows, *LEAST_MEMORY)
    assert list(Path().glob("*/**/" + "[0-9a-f]" * 32 + "/*.seg"))
    return loading


def test_a_killed_load_changes_nothing_and_the_next_clears_up_after_it():
    load({b"key-0": b"before"})
    start_load_that_has_spilled(random_rows(240, 100_000)).kill()
    assert dump() == {b"key-0": b"before"}
    run("cobble-verify", "store")
    assert load({b"a": b"after"}).commit == 2
    assert len(segment_files()) == status()["segments"]


def test_a_slow_load_neither_holds_up_another_nor_loses_its_files_to_it(store):
    rows = random_rows(240, 100_000)
    slow = start_load_that_has_spilled(rows)
    assert load({b"key-0": b"overtaken", b"quick": b"1"}).commit == 1
    assert slow.finish().commit == 2
    assert dump() == rows | {b"quick": b"1"}


def test_loads_that_race_to_create_a_table_all_land(store):
    for n in range(8):
        Path(f"{n}.jsonl").write_bytes(encode_rows({b"own-%d" % n: b"", b"last": b"%d" % n}))
    racing = [Process("cobble", "load", store, "t", f"{n}.jsonl") for n in range(8)]
    commits = [process.finish().commit for process in racing]
    assert sorted(commits) == list(range(1, 9))
    assert dump() == {b"own-%d" % n: b"" for n in range(8)} | {b"last": b"%d" % commits.index(8)}


def test_a_limit_on_file_size_fails_the_load_and_leaves_nothing():
    load({b"a": b"1"})
    before = segment_files()
    failed = load(random_rows(10, 100_000), under=["prlimit", "--fsize=100000"], status=1)
    assert "File too large" in failed.err
    assert segment_files() == before


@pytest.fixture
def small_disk():
    """A tmpfs of 4 MiB, mounted in a namespace of its own and reached through /proc."""
    os.mkdir("disk")
    script = "mount -t tmpfs -o size=4m tmpfs disk && echo mounted && exec cat"
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot mount a tmpfs in a mount namespace")
        yield Path(f"/proc/{holder.pid}/cwd/disk")


def test_a_full_disk_fails_loads_but_not_reads_and_is_over_once_space_is_freed(small_disk):
    store, filler = small_disk / "store", small_disk / "filler"
    load({b"a": b"before"}, store=store)
    server = Server(store=store)
    assert "No space left" in load(random_rows(5, MIB), store=store, status=1).err

    space = os.statvfs(small_disk)  # Leave one page, which holds the segment but not the manifest.
    filler.write_bytes(bytes((space.f_bavail - 1) * space.f_frsize))
    failed = load({b"a": b"lost"}, store=store, status=1)
    assert "No space left" in failed.err and "MANIFEST" in failed.err
    assert get(server.source, [b"a"]) == [b"before"]

    filler.unlink()
    assert load({b"a": b"after"}, store=store).commit == 2
    assert get(server.source, [b"a"]) == [b"after"]
    cobble("merge", store, "t")
    assert len(segment_files(store)) == 1


def test_abort_clears_a_rebuild_whose_writer_died():
    load({b"a": b"1"})
    writer = Process("cobble", "load", "store", "t", "-", "--replace")
    wait_until(lambda: status()["building"])
    writer.kill()
    assert cobble("abort", "store", "t").commit == 1
    assert status()["building"] is None
