"""docs/formats.md is enough to read what the programs write."""

import time

import pytest
from xxhash import xxh3_64_intdigest as xxh3

from programs import build, cobble, dump, load, status
from samples import AWKWARD_ROWS, random_rows
from second_reader import Reader, Segment, read_batch, read_manifest


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_second_reader_agrees_on_scans_and_lookups(compression):
    changes = [
        random_rows(3000, 200) | AWKWARD_ROWS,
        random_rows(10, 9000, seed=1),
        dict.fromkeys([b"key-3", b"key-2000", b"never stored"]),
    ]
    table = {}
    for rows in changes:
        load(rows, "--compress", compression)
        table |= rows
    cobble("split", "store", "t", "--partitions", 4)

    stored = read_manifest("store")["t"]
    assert (stored.kind, stored.compression, stored.commit) == (1, compression == "zstd", 4)
    assert list(stored.live.partitions) == [0, 1, 2, 3] and len(stored.live.partitions[0]) > 1
    reader = Reader("store", stored, stored.live)
    assert reader.scan() == dump() == {key: v for key, v in table.items() if v is not None}
    assert {key: reader.get(key) for key in table} == table

    before = reader.blocks_read()
    assert not any(reader.get(b"absent-%d" % n) for n in range(2000))
    assert reader.blocks_read() - before < 100


def test_the_manifest_holds_each_table_and_the_version_kept_for_rollback():
    load({b"a": b"old", b"b": b"old"})
    load({b"a": b"new"}, "--replace")
    load({}, table="empty")
    tables = read_manifest("store")
    assert list(tables) == ["empty", "t"]
    empty, t = tables.values()
    assert Reader("store", empty, empty.live).scan() == {}
    assert empty.previous is t.building is None
    assert [(v.number, Reader("store", t, v).scan()) for v in (t.live, t.previous)] == [
        (2, {b"a": b"new"}),
        (1, {b"a": b"old", b"b": b"old"}),
    ]


def test_a_batch_is_cut_at_its_partitions_and_leaves_a_receipt():
    rows = random_rows(500, 50)
    [printed] = build("out", rows, "--partitions", 4).lines
    batch = read_batch("out")
    assert printed == {
        "batch": batch.id.hex(),
        "records": 500,
        "segments": 4,
        "bytes": sum(summary.size for summary in batch.summaries),
    }
    assert abs(batch.built_at / 1000 - time.time()) < 3600
    for prefix, summary in enumerate(batch.summaries):
        expected = {key: value for key, value in rows.items() if xxh3(key) >> 62 == prefix}
        assert Segment("out", summary).records() == expected

    cobble("publish", "store", "t", "out")
    [receipt] = read_manifest("store")["t"].receipts
    assert receipt[:3] == (batch.id, batch.built_at, status()["commit"])
