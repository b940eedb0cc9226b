"""`cobble get` and `cobble dump`."""

import json
import socket
from pathlib import Path

import pytest
from xxhash import xxh3_64_intdigest as xxh3

from programs import MIB, Process, Server, cobble, decode_rows, dump, get, load
from samples import AWKWARD_ROWS, random_rows, segment_files


def test_each_key_gets_a_line_in_the_order_asked(source):
    load({b"text": "\u00e9".encode(), b"binary": b"\xff", b"empty": b"", b"-40": b"cold"})
    Path("keys").write_text("empty\r\ntext\n")
    assert cobble(
        "get", source, "t", "--keys", "keys", "text", "binary", "no", "--", "-40"
    ).lines == [
        {"key": "text", "value": "\u00e9"},
        {"key": "binary", "value_base64": "/w=="},
        {"key": "no", "missing": True},
        {"key": "-40", "value": "cold"},
        {"key": "empty", "value": ""},
        {"key": "text", "value": "\u00e9"},
    ]


def test_any_bytes_come_back(source):
    load(AWKWARD_ROWS)
    assert get(source, AWKWARD_ROWS) == list(AWKWARD_ROWS.values())


def test_an_unknown_table_is_an_error_even_with_no_keys(source):
    assert get(source, []) == []
    for keys in ["a"], ["--keys", "/dev/null"]:
        failed = cobble("get", source, "other", *keys, status=1)
        assert '"other"' in failed.err and not failed.out


def test_the_limits_on_keys_are_refused_by_name():
    load({})
    assert get("store", [b"k"] * 16384) == [None] * 16384
    too_many = cobble("get", "store", "t", "--keys", "-", send=b"k\n" * 16385, status=1)
    assert "16,384 keys" in too_many.err and not too_many.out
    assert "16 KiB" in cobble("get", "store", "t", "k" * 16385, status=1).err


@pytest.mark.parametrize("source", ["directory", "router"], indirect=True)
def test_more_key_bytes_than_one_request_holds_are_asked_in_parts(source):
    keys = [(b"%d" % n).ljust(16384, b".") for n in range(1026)]
    load({keys[0]: b"first", keys[-1]: b"last"})
    assert get(source, keys) == [b"first", *[None] * 1024, b"last"]


def test_min_commit_waits_for_the_commit_or_the_timeout(source):
    for timeout in 1000, 4000, 16000:  # On a slow machine, a short one is refused as overloaded.
        late = cobble("get", source, "t", "a", "--min-commit", 2, "--timeout", timeout, status=1)
        if is_behind := "has not reached commit 2" in late.err:
            break
    assert is_behind and not late.out

    waiting = Process("cobble", "get", source, "t", "a", "--min-commit", 2, "--timeout", 100000)
    assert get(source, [b"a"]) == [None] and waiting.popen.poll() is None
    load({b"a": b"1"})
    assert waiting.finish().lines == [{"key": "a", "value": "1"}]


def test_a_dead_address_is_named_or_passed_over():
    load({b"a": b"1"})
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{dead.getsockname()[1]}"
        failed = cobble("get", f"cobble://{address}", "t", "a", status=1)
        assert address in failed.err and "refused" in failed.err
        assert get(Server().source.replace("//", f"//{address},"), [b"a"]) == [b"1"]


def test_dump_then_load_gives_the_same_table(store):
    rows = random_rows(500, 300) | AWKWARD_ROWS
    load(rows | {b"gone": b"1"}, "--compress", "zstd")
    load({b"gone": None})
    dumped = cobble("dump", store, "t")
    assert list(decode_rows(dumped.lines).items()) == sorted(rows.items(), key=lambda r: xxh3(r[0]))
    cobble("load", "copy", "t", "-", send=dumped.out)
    assert cobble("dump", "copy", "t").out == dumped.out


def test_dump_finishes_on_its_commit_while_its_files_are_merged_away():
    rows = random_rows(8, MIB)
    load(rows)
    old_files = segment_files()
    dumping = Process("cobble", "dump", "store", "t", bufsize=0)
    first_byte = dumping.popen.stdout.read(1)  # It now waits on a full pipe.

    load(random_rows(8, 10))
    cobble("merge", "store", "t")
    assert not any(path.exists() for path in old_files)
    printed = first_byte + dumping.finish().out
    assert decode_rows([json.loads(line) for line in printed.splitlines()]) == rows
    assert dump() == random_rows(8, 10)
