"""`delete`, `--replace`, `rollback` and `merge`, and what `status` says of them."""

from pathlib import Path

from programs import cobble, dump, load, start_replace, status
from samples import random_rows, segment_files


def test_delete_takes_keys_as_arguments_from_a_file_and_in_base64(store):
    load(dict.fromkeys([b"a", b"b", b"c", b"\xff"], b"1"))
    Path("keys").write_text("b\nnever stored\n")
    assert cobble("delete", store, "t", "a", "--keys", "keys").commit == 2
    assert cobble("delete", store, "t", "/w==", "--base64").commit == 3
    assert dump() == {b"c": b"1"}


def test_rollback_returns_to_the_version_before_but_brings_back_no_deleted_key(store):
    load({b"a": b"old", b"b": b"old"})
    assert load({b"a": b"new", b"c": b"new"}, "--replace").commit == 2
    assert dump() == {b"a": b"new", b"c": b"new"}
    cobble("delete", store, "t", "b")
    assert cobble("rollback", store, "t").commit == 4
    assert dump() == {b"a": b"old"}
    assert "no earlier version" in cobble("rollback", store, "t", status=1).err


def test_replacing_with_no_values_needs_force(store):
    load({b"a": b"1"})
    for nothing in {}, {b"a": None}:
        assert "--force" in load(nothing, "--replace", status=1).err
    assert dump() == {b"a": b"1"}
    assert load({}, "--replace", "--force").commit == 2
    assert dump() == {}


def test_a_replace_keeps_what_was_loaded_and_deleted_while_it_ran(store):
    load({b"page": b"old", b"changed": b"old", b"dropped": b"old"})
    replacing = start_replace(dict.fromkeys([b"page", b"changed", b"added"], b"bulk"))
    load({b"page": None, b"changed": b"meanwhile"})
    cobble("merge", store, "t")
    assert replacing.finish().commit == 3
    assert dump() == {b"changed": b"meanwhile", b"added": b"bulk"}
    cobble("rollback", store, "t")
    assert dump() == {b"changed": b"meanwhile", b"dropped": b"old"}


def test_an_aborted_replace_fails_and_changes_nothing(store):
    load({b"a": b"old"})
    replacing = start_replace({b"a": b"new"})
    assert cobble("abort", store, "t").commit == 1
    assert "aborted" in replacing.finish(status=1).err
    assert "no --replace" in cobble("abort", store, "t", status=1).err
    assert dump() == {b"a": b"old"}


def test_a_split_changes_no_answer_in_either_version(store):
    old, new = random_rows(200, 10), random_rows(100, 10, seed=1)
    load(old, "--partitions", 2)
    load(new, "--replace")
    assert cobble("split", store, "t", "--partitions", 8).commit == 3
    assert "makes more" in cobble("split", store, "t", "--partitions", 8, status=1).err
    assert (status()["partitions"], status()["keys"], dump()) == (8, 100, new)
    cobble("rollback", store, "t")
    assert dump() == old


def test_merge_takes_deleted_values_off_the_disk():
    rows = random_rows(1000, 100)
    load(rows | {b"secret": b"take me down"})
    cobble("delete", "store", "t", "secret")
    assert cobble("merge", "store", "t").commit == 2
    assert dump() == rows
    assert not any(b"take me down" in path.read_bytes() for path in segment_files())
    assert (status()["runs"], status()["tombstones"]) == (1, 0)


def test_status_describes_both_versions():
    load(random_rows(10, 100))
    old_files = segment_files()
    load(random_rows(2000, 100), "--replace")
    load({b"key-0": b"changed"})
    new_files = set(segment_files()) - set(old_files)

    [live] = cobble("status", "store", "--json", "--exact").lines
    previous = live.pop("previous")
    assert 0 < previous.pop("index_bytes") < live.pop("index_bytes") <= 2 * 2001
    common = {"keys_exact": True, "tombstones": 0}
    assert live == common | {
        "table": "t",
        "kind": "bytes",
        "compression": "none",
        "commit": 3,
        "partitions": 1,
        "replicas": 3,
        "building": None,
        "version": 2,
        "keys": 2000,
        "records": 2001,
        "bytes": sum(path.stat().st_size for path in new_files),
        "runs": 2,
        "segments": len(new_files),
    }
    assert previous == common | {
        "version": 1,
        "keys": 10,
        "records": 10,
        "bytes": old_files[0].stat().st_size,
        "runs": 1,
        "segments": 1,
    }
    assert [line.split()[:6] for line in cobble("status", "store").out.decode().splitlines()] == [
        ["TABLE", "KIND", "COMMIT", "VERSION", "STATE", "KEYS"],
        ["t", "bytes", "3", "2", "live", "2,000"],
        ["t", "bytes", "3", "1", "previous", "10"],
    ]


def test_a_delete_warns_of_keys_that_may_not_be_the_ones_meant():
    load({b"a": b"1"})
    warned = cobble("delete", "store", "t", "--keys", "-", send=b'a \n"a"\n')
    assert "2 keys had a space or a quote" in warned.err
    assert dump() == {b"a": b"1"}
    assert "quote" not in cobble("delete", "store", "t", "a").err
