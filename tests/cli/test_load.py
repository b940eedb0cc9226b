"""`cobble load`: what it reads, and that it is all or nothing."""

import gzip
import json
from pathlib import Path

import pytest
import zstandard

from programs import cobble, dump, encode_rows, get, load, status
from samples import random_rows

COMPRESSORS = {
    "gz": gzip.compress,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
}


@pytest.mark.parametrize(
    ("name", "text", "options", "table"),
    [
        ("a.jsonl", '{"key":"a","value":"1"}', "--kind bytes", {"a": "1"}),
        ("a.jsonl", '{"key":1.50,"value":[1e999, 10]}', "", {"1.50": "[1e999, 10]"}),
        ("a.jsonl", '{"id": 7, "n": 1.50}', "--key id", {"7": '{"id": 7, "n": 1.50}'}),
        ("a.jsonl", '{"c":"men","n":13}', "--key c --key n --value n", {'["men","13"]': "13"}),
        ("a.csv", "id,name\n007,Bond", "--key id", {"007": '{"id":"007","name":"Bond"}'}),
        ("a.tsv", "id\tname\n007\tBond, J", "--key id --value name", {"007": "Bond, J"}),
        ("a.csv", '{"key":"a","value":"1"}', "--format jsonl", {"a": "1"}),
        ("a.txt", "key\tvalue\na\t1", "--format tsv", {"a": "1"}),
        ("a.txt", "key:value\na:1,2", "--format csv --delimiter :", {"a": "1,2"}),
        ("a.csv", "key,value\na,\xe9", "--encoding cp1252", {"a": "\xe9"}),
    ],
)
def test_options_choose_the_key_and_the_value(name, text, options, table):
    Path(name).write_text(text, encoding="cp1252")
    assert cobble("load", "new/store", "t", name, *options.split()).commit == 1
    assert dump("new/store") == {key.encode(): value.encode() for key, value in table.items()}


def test_the_later_row_wins_across_files_and_the_summary_counts_it():
    Path("first.csv").write_text("key,value\nb,1\na,2\nc,4\n")
    later = encode_rows({b"b": b"3", b"c": None})
    loaded = cobble("load", "store", "t", "first.csv", "-", send=later)
    assert "5 rows: 2 values, 1 delete, 2 duplicates" in loaded.err
    assert get("store", [b"b", b"a", b"b", b"c"]) == [b"3", b"2", b"3", None]


def test_a_bad_row_fails_the_load_unless_rejects_collects_it(store):
    load({b"a": b"before"})
    rows = ['{"key":"a","value":"1"}', '{"key":"b","value":"2","unused":[1,]}', '{"value":"3"}']
    Path("rows.jsonl").write_text("\n".join(rows))
    failed = cobble("load", store, "t", "rows.jsonl", status=1)
    assert "rows.jsonl line 2: " in failed.err and not failed.out
    assert dump() == {b"a": b"before"}

    loaded = cobble("load", store, "t", "rows.jsonl", "--rejects", "bad")
    assert loaded.commit == 2 and "rejected 2 bad rows" in loaded.err
    assert dump() == {b"a": b"1"}
    rejects = [json.loads(line) for line in Path("bad").read_text().splitlines()]
    assert [(r["file"], r["line"], r["row"]) for r in rejects] == [
        ("rows.jsonl", 2, rows[1]),
        ("rows.jsonl", 3, rows[2]),
    ]
    assert "JSON" in rejects[0]["error"] and "key" in rejects[1]["error"]


def test_rejects_never_overwrites_the_input():
    Path("rows").write_text("precious")
    with open("rows") as rows:
        for name in "./rows", "-":
            failed = cobble("load", "store", "t", name, "--rejects", "rows", stdin=rows, status=1)
            assert "overwrite" in failed.err
    assert Path("rows").read_text() == "precious"


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_input_loads_only_if_it_is_whole(suffix):
    rows = random_rows(2000, 300)
    whole = COMPRESSORS[suffix](encode_rows(rows))
    checksum_at = -8 if suffix == "gz" else -4
    wrong_checksum = bytearray(whole)
    wrong_checksum[checksum_at] ^= 1
    path = Path(f"rows.jsonl.{suffix}")

    load({})
    for damaged in whole[: len(whole) // 2], whole[:-1], wrong_checksum:
        path.write_bytes(damaged)
        assert path.name in cobble("load", "store", "t", path, "--rejects", "bad", status=1).err
    assert dump() == {}
    assert cobble("load", "store", "t", "-", send=whole).commit == 2
    assert dump() == rows


def test_a_key_over_the_limit_is_refused_by_name():
    assert "16 KiB" in load({b"k" * 16385: b""}, status=1).err


def test_a_table_remembers_its_compression(store):
    rows = random_rows(100, 2000)
    load({}, "--compress", "zstd")
    load(rows)
    assert status()["compression"] == "zstd" and status()["bytes"] < 150_000
    load(rows, "--replace", "--compress", "none")
    assert status()["compression"] == "none" and status()["bytes"] > 200_000


def test_a_directory_of_other_files_is_not_made_a_store():
    Path("notes").write_text("mine")
    assert "new or empty directory" in load({}, store=".", status=1).err
    assert list(Path().iterdir()) == [Path("notes")]


def test_rejects_with_its_name_forgotten_overwrites_nothing():
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("id\n1\n")
    failed = cobble("load", "store", "t", "--key", "id", "--rejects", "a.csv", "b.csv", status=1)
    assert "not a file of rejects" in failed.err
    assert Path("a.csv").read_text() == "id\n1\n"


def test_rejects_do_not_hide_a_mistyped_key():
    arguments = ("load", "store", "t", "-", "--rejects", "bad", "--key")
    rows = b'{"url":"a"}\n' * 10
    assert "every row is bad" in cobble(*arguments, "URL", send=rows, status=1).err
    assert cobble(*arguments, "url", send=rows).commit == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tag\nred\nprice; tag\n", "line 1: either this or line 3"),
        ("tag\nred\nname, tag\nblue\n", "line 1: either this or line 3"),
        ("tag,name\n1,a\nname,tag\nb,2\n", "line 3: this is the header again"),
        ("tag,name\n1,a\nTag,Name\n2,b\n", "line 3: this is the header again"),
    ],
)
def test_a_doubtful_header_fails_the_load_even_with_rejects(text, cause):
    Path("rows.csv").write_text(text)
    failed = cobble("load", "store", "t", "rows.csv", "--key", "tag", "--rejects", "bad", status=1)
    assert cause in failed.err
