"""`cobble-build` and `cobble publish`."""

import shutil
from pathlib import Path

from programs import build, cobble, dump, load, publish, run
from samples import flip_byte, random_rows, segment_files


def test_batches_make_one_commit_in_which_the_later_wins(store):
    rows = random_rows(100, 10)
    build("first", rows | {b"gone": b"1"}, "--partitions", 8)
    Path("second.csv").write_text("id,name\nkey-0,later\n")
    run("cobble-build", "second", "second.csv", "--key", "id", "--value", "name")
    build("third", {b"gone": None})
    assert publish("first", "second", "third").commit == 1
    for directory in "first", "second", "third":
        shutil.rmtree(directory)
    assert dump() == rows | {b"key-0": b"later"}


def test_a_retry_after_a_later_commit_changes_nothing(store):
    build("first", {b"a": b"1"})
    build("second", {b"a": b"2"})
    assert [publish(name).commit for name in ("first", "second", "first")] == [1, 2, 1]
    assert dump() == {b"a": b"2"}


def test_a_retried_replace_keeps_the_version_for_rollback(store):
    load({b"old": b"1"})
    build("out", {b"new": b"2"})
    assert publish("out", "--replace").commit == publish("out", "--replace").commit == 2
    assert dump() == {b"new": b"2"}
    cobble("rollback", store, "t")
    assert dump() == {b"old": b"1"}


def test_a_damaged_or_unfinished_batch_is_not_published(store):
    load({})
    build("sound", {b"a": b"1"})
    build("damaged", {b"b": b"2"})
    [segment] = segment_files("damaged")
    flip_byte(segment, 12)
    run("cobble-build", "unfinished", "-", send=b"not JSON", status=1)
    assert segment.name in publish("sound", "damaged", status=1).err
    assert "not a finished batch" in publish("sound", "unfinished", status=1).err
    assert dump() == {}


def test_a_batch_is_not_built_over_another():
    build("out", {b"a": b"1"})
    assert "empty" in build("out", {b"a": b"2"}, status=1).err
    publish("out")
    assert dump() == {b"a": b"1"}
