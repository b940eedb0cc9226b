"""Writers that have to wait for another."""

import contextlib
import fcntl
import os
import re
from pathlib import Path

import pytest
import xxhash

from programs import (
    Daemon,
    cobble,
    dump,
    encode_rows,
    load,
    run,
    start_replace,
    status,
    wait_until,
)

MOST_RUNS = 12


def start_waiting_replace(command, store, rows):
    Path("rows.jsonl").write_bytes(encode_rows(rows))
    if command == "publish":
        run("cobble-build", "batch", "rows.jsonl")
    source = "batch" if command == "publish" else "rows.jsonl"
    waiting = Daemon(command, store, "t", source, "--replace")
    waiting.await_log("waiting")
    return waiting


@pytest.mark.parametrize("command", ["load", "publish"])
def test_a_replace_that_waits_fails_rather_than_undo_a_delete(store, command):
    load({b"a": b"old"})
    first = start_replace({b"a": b"first", b"b": b"first"})
    second = start_waiting_replace(command, store, {b"a": b"second"})
    cobble("delete", store, "t", "a")
    first.finish()
    assert "while this --replace waited to begin" in second.finish(status=1).err
    assert dump() == {b"b": b"first"}


@pytest.mark.parametrize("ending", ["goes live", "is killed"])
def test_a_replace_that_waits_goes_on_if_nothing_else_was_written(ending):
    load({b"a": b"old"})
    first = start_replace({b"a": b"first"})
    second = start_waiting_replace("load", "store", {b"a": b"second"})
    first.finish() if ending == "goes live" else first.kill()
    second.finish()
    assert dump() == {b"a": b"second"}


@contextlib.contextmanager
def stalled_merge(table):
    """Holds the table's turn as docs/formats.md says that a merge does."""
    with open(f"store/work/turn-{xxhash.xxh3_64_hexdigest(table)}", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield


def test_a_stalled_merge_holds_up_only_its_own_table_and_only_once_runs_pile_up():
    load({b"key-0": b"0"})
    with stalled_merge("t"):
        for n in range(1, MOST_RUNS):
            load({b"key-%d" % n: b"0"})
        assert status()["runs"] == MOST_RUNS
        Path("rows.jsonl").write_bytes(encode_rows({b"last": b"0"}))
        held_up = Daemon("load", "store", "t", "rows.jsonl")
        held_up.await_log('waiting to merge: another writer is merging table "t"')

        for _ in range(2):
            load({b"a": b"1"}, table="other")
        assert runs() == {"t": MOST_RUNS + 1, "other": 1}
    assert held_up.finish().commit == MOST_RUNS + 1
    assert runs() == {"t": 1, "other": 1}
    assert os.listdir("store/work") == []


def test_a_backup_that_waits_for_another_takes_the_store_as_it_is_afterwards():
    load({b"a": b"1"})
    cobble("backup", "store", "backup")
    other_backup = os.open("backup/segments", os.O_RDONLY)
    fcntl.flock(other_backup, fcntl.LOCK_EX)
    waiting = Daemon("backup", "store", "backup")
    is_blocked = re.compile(rf"-> FLOCK +\w+ +WRITE +{waiting.popen.pid} ").search
    wait_until(lambda: is_blocked(Path("/proc/locks").read_text()))
    with waiting.paused():
        os.close(other_backup)
        load({b"a": b"2"})
        cobble("backup", "store", "backup")
        load({b"a": b"3"})
    waiting.finish()
    assert dump("backup") == {b"a": b"3"}


def runs():
    return {line["table"]: line["runs"] for line in cobble("status", "store", "--json").lines}
