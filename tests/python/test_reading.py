"""Values, pages and features, against what was loaded and against NumPy."""

import asyncio
import gc
import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import cobbledb
from cobbledb import Source
from pages import dump_pages, load_pages, matrix_of, random_page, random_vectors, selection_of
from programs import ROOT, address_text, cobble, load, reserve_port
from samples import AWKWARD_ROWS, damage, random_rows, segment_files

NOON = datetime(2024, 5, 1, 12, tzinfo=timezone.utc)


def both_ways(source, method, *arguments, **options):
    yield getattr(source, method)(*arguments, **options)
    yield asyncio.run(getattr(source, f"{method}_async")(*arguments, **options))


def address_of(view):
    return np.frombuffer(view, np.uint8).ctypes.data


def load_events(minutes_ago):
    """For each entity, the ages of its events at noon. An event's value is its age."""
    features = [
        {"name": "n", "aggregate": "count", "windows": ["1h", "1d"]},
        {"name": "top", "aggregate": "max", "column": "v", "windows": ["1h"]},
    ]
    Path("f.json").write_text(json.dumps({"entity": "e", "time": "t", "features": features}))
    events = [
        json.dumps({"e": entity, "t": (NOON - timedelta(minutes=age)).isoformat(), "v": age})
        for entity, ages in minutes_ago.items()
        for age in ages
    ]
    Path("events.jsonl").write_text("\n".join(events))
    cobble("features", "define", "store", "f", "f.json")
    return cobble("features", "ingest", "store", "f", "events.jsonl").commit


@pytest.mark.parametrize("source", ["directory", "server", "node"], indirect=True)
def test_get_gives_each_value_in_order(source):
    rows = AWKWARD_ROWS | random_rows(12, 50_000)
    commit = load(rows, "--compress", "zstd").commit
    keys = ["absent", *rows, "caf\u00e9 \U0001f600"]
    expected = [None, *rows.values(), "\u2028\ufeff".encode()]
    with Source(source) as opened:
        for values in both_ways(opened, "get", "t", keys, min_commit=commit):
            assert list(values) == expected and len(values) == len(keys)
            assert values[-1] == expected[-1] and values[1:3] == expected[1:3]
            assert values.commits == [commit] * len(keys) and not values.errors
        assert list(opened.get("t", iter([]))) == []
        commit = load({b"a": b"1"}, "--replace").commit
        assert (values.version, opened.get("t", ["a"], min_commit=commit).version) == (1, 2)


@pytest.mark.parametrize("precision", ["f32", "f16", "i8"])
def test_pages_have_their_embeddings_as_arrays(precision):
    page = random_page("a", 5, small=3, large=40)
    load_pages([page, {"url": "bare"}], "--precision", precision)
    source, stored = Source("store"), dump_pages()["a"]
    for answers in both_ways(source, "pages", "p", ["a", "absent", "bare"]):
        got, absent, bare = answers
        assert absent is None and (bare.passages, bare.embeddings, bare.metadata) == ([], {}, {})
        assert got.metadata == {"title": "A"} and got.embeddings.keys() == {"small", "large"}
        assert [(p.index, p.text, p.fields.get("span")) for p in got.passages] == [
            (n, p["text"], p.get("span")) for n, p in enumerate(page["passages"])
        ]
        for model, matrix in got.embeddings.items():
            np.testing.assert_array_equal(matrix, matrix_of(stored, model))
            np.testing.assert_allclose(matrix, matrix_of(page, model), atol=1 / 250)
            assert np.shares_memory(matrix, answers[0].embeddings[model]) == (precision != "i8")

    [part] = source.pages("p", ["a"], only=["embeddings"], model="small")
    assert (part.metadata, part.passages, list(part.embeddings)) == ({}, [], ["small"])


def test_select_agrees_with_numpy_and_a_page_without_the_model_is_an_error():
    page, vector = random_page("a", 20, mini=8), random_vectors(1, 8)
    load_pages([page, random_page("other", 2, maxi=9)])
    options = {"top": 4, "metric": "cosine", "model": "mini"}
    expected = selection_of(page, vector, **options)["passages"]
    urls = ["a", "absent", "other"]
    for best in both_ways(Source("store"), "select", "p", urls, vector, **options):
        assert [(p.index, p.score, p.text, p.fields) for p in best[0]] == [
            (p["index"], p["score"], p["text"], p.get("fields", {})) for p in expected
        ]
        assert best[1] is None and list(best.errors) == [2]
        with pytest.raises(cobbledb.Error, match="mini"):
            best[2]


def test_features_are_one_matrix():
    commit = load_events({"a": [1, 30, 200], "b": [90]})
    source, entities = Source("store"), ["a", "unseen", "b"]
    expected = np.array([[2, 3, 30], [0, 0, np.nan], [0, 1, np.nan]])
    for got in both_ways(source, "features", "f", entities, at=NOON):
        np.testing.assert_array_equal(got.matrix, expected)
        assert got.names == ("n_1h", "n_1d", "top_1h") and got.partial == ("n_1d",)
        assert got.missing.tolist() == [False, True, False] and not got.failed.any()
        assert got.newest_event == NOON - timedelta(minutes=1) and got.windows_reach_it
        assert got.commits == [commit] * 3

    narrow = source.features("f", entities, ["top_1h", "n_1d"], at="latest", dtype="float32").matrix
    assert narrow.dtype == np.float32 and not narrow.flags.owndata and not narrow.flags.writeable
    np.testing.assert_array_equal(narrow, expected[:, [2, 1]])
    assert not source.features("f", entities).windows_reach_it
    assert source.features("f", []).matrix.shape == (0, 3)


def test_an_entity_that_failed_is_not_a_row_of_nulls():
    load_events({"damaged": [1]})
    [segment] = segment_files()
    damage(segment, b"damaged")
    got = Source("store").features("f", ["unseen", "damaged"], ["n_1h"], at=NOON)
    with pytest.raises(cobbledb.CorruptError, match="key 1: "):
        _ = got.matrix
    assert (got.failed.tolist(), got.missing.tolist()) == ([False, True], [True, False])
    np.testing.assert_array_equal(got.unchecked_matrix, [[0], [np.nan]])


def test_a_key_that_failed_is_never_missing():
    load(rows := random_rows(3, 5000))
    [segment] = segment_files()
    damage(segment, rows[b"key-1"])
    for values in both_ways(Source("store"), "get", "t", rows):
        assert values[0] == rows[b"key-0"] and values[2] == rows[b"key-2"]
        assert {n: type(error) for n, error in values.errors.items()} == {1: cobbledb.CorruptError}
        for reach in list, lambda v: v[1], lambda v: v[:], lambda v: None in v:
            with pytest.raises(cobbledb.CorruptError, match=segment.name):
                reach(values)


def test_a_view_is_the_caches_memory_and_keeps_the_source_until_it_goes():
    def is_open():
        links = Path("/proc/self/fd").iterdir()
        return any(link.resolve().is_relative_to(Path("store").resolve()) for link in links)

    load(rows := random_rows(2, 50_000))
    with Source("store") as source:
        first, second = (answers[0] for answers in both_ways(source, "get", "t", rows))
    assert address_of(first) == address_of(second) and first.readonly
    with pytest.raises(cobbledb.InvalidError, match="closed"):
        source.get("t", rows)

    array = np.frombuffer(first, np.uint8)[10:]
    del source, first, second
    gc.collect()
    assert is_open() and array.tobytes() == rows[b"key-0"][10:]
    del array
    assert not is_open()


def test_each_failure_has_its_exception():
    load({b"a": b"1"})
    load_pages([random_page("a", 1)])
    source = Source("store")
    failures = [
        (cobbledb.NotFoundError, "no store", lambda: Source("localhost:7400")),
        (cobbledb.NotFoundError, "no table", lambda: source.get("other", ["a"])),
        (cobbledb.NotFoundError, "no table", lambda: asyncio.run(source.get_async("x", ["a"]))),
        (cobbledb.LimitError, "16", lambda: source.get("t", ["a"] * 16385)),
        (cobbledb.BehindError, "9", lambda: source.get("t", ["a"], min_commit=9, timeout=0.01)),
        (cobbledb.InvalidError, "pages", lambda: source.get("p", ["a"])[0]),
        (cobbledb.InvalidError, "bytes", lambda: source.pages("t", ["a"])[0]),
        (cobbledb.InvalidError, "timeout", lambda: source.get("t", ["a"], timeout=0)),
        (cobbledb.InvalidError, "min_commit", lambda: source.get("t", ["a"], min_commit=-1)),
        (cobbledb.InvalidError, "dimension", lambda: source.select("p", ["a"], [1, 2])),
        (cobbledb.InvalidError, "shape", lambda: source.select("p", ["a"], np.ones((3, 4)))),
        (cobbledb.InvalidError, "top", lambda: source.select("p", ["a"], [1], top=0)),
        (cobbledb.InvalidError, "'text'", lambda: source.pages("p", ["a"], only=["title"])),
        (cobbledb.InvalidError, "zone", lambda: source.features("t", [], ["n"], at=datetime.now())),
        (TypeError, "in a list", lambda: source.get("t", "abc")),
        (TypeError, "key 1", lambda: source.get("t", ["a", 7])),
        (ValueError, "null", lambda: source.get("t\0", ["a"])),
        (ValueError, "null", lambda: Source("store", token="a\0b")),
        (IndexError, "range", lambda: source.get("t", ["a"])[1]),
    ]
    for kind, words, attempt in failures:
        with pytest.raises(kind, match=words):
            attempt()
    with reserve_port() as unheard, pytest.raises(cobbledb.UnavailableError):
        Source(f"cobble://{address_text(unheard.getsockname())}").get("t", ["a"], timeout=1)


def test_every_code_that_a_reader_can_get_has_an_exception():
    codes = (ROOT / "include/cobble.h").read_text().partition("enum cobble_code {")[2]
    lines = codes.partition("}")[0].strip().splitlines()[2:]
    for_readers = {int(re.search(r"= (\d+)", line)[1]) for line in lines if " only:" not in line}
    assert {kind.code for kind in cobbledb.Error.__subclasses__()} == {*for_readers, None}


def test_tls_and_tokens(make_front):
    front = make_front(secured=True)
    load({b"a": b"1"})
    trust, token = {"ca_file": front.authority.file}, {"token": front.tokens["reader"]}
    with Source(front.source, **trust, **token) as source:
        assert [bytes(values[0]) for values in both_ways(source, "get", "t", ["a"])] == [b"1"] * 2
        with pytest.raises(cobbledb.DeniedError, match="may not read"):
            source.get("other", ["a"])
    for options, cause in (trust, "a token is needed"), (token, "not trusted"):
        with (
            Source(front.source, **options) as source,
            pytest.raises(cobbledb.DeniedError) as denial,
        ):
            source.get("t", ["a"])
        assert cause in str(denial.value)
