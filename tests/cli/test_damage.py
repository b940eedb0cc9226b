"""How damage looks from the command line."""

from pathlib import Path

import pytest

from programs import Server, build, cobble, decode_field, get, load, run
from samples import damage, flip_byte, random_rows, segment_files
from second_reader import Reader, read_manifest

ROWS = random_rows(20, 5000)  # A block for each.


def block_offsets():
    table = read_manifest("store")["t"]
    [segment] = Reader("store", table, table.live).partitions[0]
    return [entry.offset for entry in segment.index]


def test_verify_accepts_a_store_a_batch_and_a_segment():
    load(ROWS)
    build("out", ROWS)
    paths = ["store", "out", str(*segment_files())]
    verified = run("cobble-verify", *paths)
    assert verified.lines == [{"path": path, "ok": True} for path in paths]
    assert "3 segments, 60 records" in verified.err


def test_verify_names_the_file_and_offset_of_each_fault_and_goes_on():
    load(ROWS)
    load(ROWS, store="sound")
    [segment] = segment_files()
    offsets = block_offsets()[3:5]
    for offset in offsets:
        flip_byte(segment, offset + 100)

    *faults, absent, sound = run("cobble-verify", "store", "absent", "sound", status=1).lines
    for fault, offset in zip(faults, offsets, strict=True):
        assert f'{segment}" is damaged at offset {offset}:' in fault["error"]
    assert absent["path"] == "absent" and "No such file" in absent["error"]
    assert sound == {"path": "sound", "ok": True}


@pytest.mark.parametrize("source", ["directory", "server"], indirect=True)
def test_a_damaged_value_fails_only_its_key_and_the_command(source):
    load(ROWS)
    [segment] = segment_files()
    damage(segment, ROWS[b"key-7"])
    got = cobble("get", source, "t", *map(bytes.decode, ROWS), status=1)
    lines = got.lines
    failed = lines.pop(7)
    assert failed.keys() == {"key", "error"} and segment.name in failed["error"]
    assert [decode_field(line, "value") for line in lines] == [
        value for key, value in ROWS.items() if key != b"key-7"
    ]
    assert "1 key got an error" in got.err
    assert segment.name in cobble("dump", "store", "t", status=1).err


@pytest.mark.parametrize("store", ["store", "not-utf-8-\udcff"], ids=["plain", "odd path"])
def test_a_lost_segment_is_an_error_and_never_a_missing_key(store):
    load(ROWS, store=store)
    [segment] = segment_files(store)
    segment.unlink()
    [answer] = cobble("get", store, "t", "key-0", status=1).lines
    [table] = cobble("status", store, "--json", status=1).lines
    [fault] = run("cobble-verify", store, status=1).lines
    assert table["keys"] is None
    for line in answer, table, fault:
        assert segment.name in line["error"]


def test_every_command_names_a_damaged_manifest_and_leaves_the_segments():
    load(ROWS)
    before = segment_files()
    flip_byte(Path("store/MANIFEST"), 20)
    for command in [
        "get store t a",
        "dump store t",
        "status store",
        "load store t /dev/null",
        "merge store t",
        "serve store --listen 127.0.0.1:0",
    ]:
        assert 'MANIFEST" is damaged' in cobble(*command.split(), status=1).err
    assert segment_files() == before


def test_a_segment_that_will_not_open_fails_only_its_keys_and_only_until_it_is_back():
    load({b"a": b"1"}, table="other")
    [segment] = segment_files()
    load({b"a": b"2"})
    segment.rename("aside")
    segment.symlink_to(segment.name)  # A loop, which not even root can open.

    server = Server()
    assert get(server.source, [b"a"]) == [b"2"]
    assert segment.name in cobble("get", server.source, "other", "a", status=1).lines[0]["error"]
    Path("aside").rename(segment)
    server.await_log("every segment opens again")
    assert get(server.source, [b"a"], "--min-commit", 1, table="other") == [b"1"]


def test_runs_after_a_damaged_one_are_still_merged():
    load({b"old": b"x" * 100})
    [segment] = segment_files()
    flip_byte(segment, 0)
    for number in range(20):
        loaded = load({b"new": b"%d" % number})
    assert segment.name in loaded.err
    assert len(segment_files()) <= 13
    assert get("store", [b"new"]) == [b"19"]
