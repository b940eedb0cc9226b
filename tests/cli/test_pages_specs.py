"""docs/formats.md and docs/protocol.md are enough to read pages."""

import json
import math

import numpy as np
import pytest

import protocol
from pages import load_pages, matrix_of, random_page, random_vectors, selection_of
from programs import Server, cobble, json_lines, run
from protocol import Connection, decode_selection, parts_ask, selection_ask
from second_reader import (
    EMBEDDINGS,
    METADATA,
    PAGES,
    TEXT,
    Reader,
    decode_page,
    read_batch,
    read_manifest,
)

PAGE = random_page("a", 40, text_size=1000, mini=3, large=20)
VECTOR = random_vectors(0, 3)


def passages_of(page):
    return [
        (passage["text"], {"span": passage["span"]} if "span" in passage else {})
        for passage in page["passages"]
    ]


def parsed(passages):
    return [(text.decode(), json.loads(fields or "{}")) for *_, text, fields in passages]


@pytest.mark.parametrize(
    ("precision", "compression"), [("f32", "none"), ("f16", "zstd"), ("i8", "none")]
)
def test_a_second_reader_agrees_on_stored_pages(precision, compression):
    pages = [PAGE, random_page("empty", 0), random_page("long", 500, 3000, mini=3)]
    options = "--kind", "pages", "--precision", precision, "--compress", compression
    run("cobble-build", "out", "-", *options, send=json_lines(pages))
    cobble("publish", "store", "p", "out")
    batch, table = read_batch("out"), read_manifest("store")["p"]
    assert (batch.kind, batch.precision) == (table.kind, table.precision) == (PAGES, precision)
    assert batch.models == table.live.models == {"large": 20, "mini": 3}

    values = Reader("store", table, table.live).scan()
    assert (sum(map(len, values.values())) < 200_000) == (compression == "zstd")
    for page in pages:
        key = page["url"].encode()
        stored = decode_page(key, values[key])
        assert json.loads(stored.metadata) == {"title": page["title"]}
        assert parsed(stored.passages) == passages_of(page)
        assert stored.packed == (compression == "zstd")
        assert stored.embeddings.keys() == {m for p in page["passages"] for m in p["embeddings"]}
        for model, rows in stored.embeddings.items():
            assert np.abs(rows - matrix_of(page, model)).max() <= (precision == "i8") / 250


@pytest.fixture(params=["server", "router"])
def client(request):
    cluster = request.param == "router" and request.getfixturevalue("cluster").start(nodes=1)
    load_pages([PAGE], "--compress", "zstd")
    with Connection((cluster.router if cluster else Server()).address) as connection:
        yield connection


def test_a_second_client_is_answered_and_its_bad_asks_are_refused_by_name(client):
    def ask(tail):
        return client.get([b"a"], table=b"p", ask=tail)

    good = selection_ask(VECTOR, top=5, metric=protocol.COSINE, model=b"mini")
    for tail, code, words in [
        *((good[:cut], protocol.INVALID, "fill its frame") for cut in range(1, len(good))),
        (good + b"\0", protocol.INVALID, "fill its frame"),
        (parts_ask(16), protocol.INVALID, "unknown part"),
        (parts_ask(TEXT, b"a\0"), protocol.INVALID, "a model's name"),
        (parts_ask(TEXT, b"m" * 255), protocol.INVALID, "a model's name"),
        (selection_ask(VECTOR, top=0), protocol.INVALID, "0 passages"),
        (selection_ask(VECTOR, metric=2), protocol.INVALID, "metric"),
        (selection_ask([]), protocol.INVALID, "0 dimensions"),
        (selection_ask([0] * 16385), protocol.LIMIT, "16385 dimensions"),
        (selection_ask([0, math.nan]), protocol.INVALID, "index 1 is NaN"),
        (selection_ask([-math.inf]), protocol.INVALID, "index 0 is infinity"),
        (selection_ask(VECTOR), protocol.INVALID, "several models"),
        (selection_ask(VECTOR, model=b"large"), protocol.INVALID, "has 3 dimensions"),
    ]:
        refusal = ask(tail)
        assert refusal.code == code and words in refusal.message

    [answer] = ask(good)
    chosen = decode_selection(answer.value)
    best = selection_of(PAGE, VECTOR, 5, "cosine", "mini")["passages"]
    assert answer.form == protocol.SELECTION and len(answer.value) < 1000  # Still compressed.
    assert [passage[:2] for passage in chosen] == [(p["index"], p["score"]) for p in best]
    assert parsed(chosen) == [passages_of(PAGE)[p["index"]] for p in best]
    [answer] = ask(selection_ask(VECTOR, top=2**32 - 1, model=b"mini"))
    assert len(decode_selection(answer.value)) == 40

    for parts in range(1, 8):
        [answer] = ask(parts_ask(parts, b"mini"))
        page = decode_page(b"a", answer.value)
        assert answer.form == protocol.PAGE and bool(page.metadata) == bool(parts & METADATA)
        assert parsed(page.passages) == (passages_of(PAGE) if parts & TEXT else [])
        mini = {"mini": matrix_of(PAGE, "mini").tolist()}
        assert page.embeddings == (mini if parts & EMBEDDINGS else {})
