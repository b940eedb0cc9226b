"""POST /get, /select and /get-online-features."""

import base64
import json
import random
import socket
import subprocess
from pathlib import Path

import pytest

import programs
from fronts import connect_http, either_front_and_guard, fetch, open_front, server_only
from pages import load_pages, random_page, random_vectors, select, selection_of
from programs import MIB, PATIENCE, cobble, decode_field, json_lines, load, wait_until
from samples import damage, random_rows, segment_files

FEAST = "/get-online-features"
NO_TIME, NEWEST, NEWEST_TEXT = "1970-01-01T00:00:00Z", 1_700_000_000, "2023-11-14T22:13:20Z"
FEATURES = [
    {"name": "n", "aggregate": "count", "windows": ["1h", "7d"], "hop": "1m"},
    {"name": "top", "aggregate": "max", "column": "stars", "windows": ["1h"], "hop": "1m"},
]


def post(front, path, status=200, token="everything", **body):
    response = fetch(front, path, body, front.tokens and front.tokens.get(token))
    assert response.status == status, response.body[:1000]
    return json.loads(response.body)


def connect(front):
    made = connect_http(front)
    made.connect()
    return made


def begin_get(connection, front, keys):
    headers = {"Authorization": f"Bearer {front.tokens['reader']}"} if front.tokens else {}
    connection.request("POST", "/get", json.dumps({"table": "t", "keys": keys}), headers)
    return connection.getresponse()


def values_of(reply):
    return [None if "missing" in line else decode_field(line, "value") for line in reply["answers"]]


def make_features(table, entity, events, *options):
    Path("features.json").write_text(
        json.dumps({"entity": entity, "time": "time", "features": FEATURES})
    )
    cobble("features", "define", programs.default_store, table, "features.json", *options)
    Path("events.jsonl").write_bytes(json_lines(events))
    cobble("features", "ingest", programs.default_store, table, "events.jsonl")


def random_events(count):
    draw = random.Random(1)
    return [
        {
            "post": draw.randrange(30),
            "user": draw.choice(['a "b"', "\u00e9", "007"]),
            "time": NEWEST - n * 67,
            "stars": draw.randrange(100) / 7,
        }
        for n in range(count)
    ]


def test_get_and_select_answer_as_the_commands_do(make_front):
    front = make_front()
    rows = {b"a": b'"\0\n', b"7": b"", b'["men","13"]': b"\xff", b"\xfe": "\u00e9".encode()}
    rows |= {
        b"byte %d" % n: b"." * (n % 17) + bytes([n]) + "\u00e9".encode() * 8 for n in range(128)
    }
    rows |= {b"%d." % n: b"%d" % n for n in range(16384 - len(rows) - 1)}
    commit = load(rows).commit
    reply = post(front, "/get", table="t", keys=["a", 7, ["men", 13], "b"], min_commit=commit)
    printed = cobble("get", front.source, "t", "a", "7", '["men","13"]', "b").lines
    assert reply == {"answers": printed, "commit": commit}
    keys = [*rows, b"absent"]
    reply = post(front, "/get", table="t", keys_base64=[base64.b64encode(k).decode() for k in keys])
    assert values_of(reply) == [rows.get(key) for key in keys]
    assert [decode_field(line, "key") for line in reply["answers"]] == keys
    assert post(front, "/get", table="t", keys=[]) == {"answers": [], "commit": None}
    post(front, "/get", 404, table="absent", keys=["a"])

    pages = [random_page(f"https://{n}/", 5 + n, small=4, large=9) for n in range(3)]
    load_pages(pages)
    urls, vector = [page["url"] for page in pages], random_vectors(1, 9).tolist()
    reply = post(front, "/get", table="p", keys=urls)
    assert [line["value"] for line in reply["answers"]] == pages
    reply = post(front, "/get", table="p", keys=urls, only=["text", "embeddings"], model="small")
    options = "--only", "text,embeddings", "--model", "small"
    assert reply["answers"] == cobble("get", front.source, "p", *urls, *options).lines

    asked = {"table": "p", "keys": urls, "vector": vector, "model": "large"}
    reply = post(front, "/select", **asked, top=2, metric="cosine")
    assert reply["answers"] == [selection_of(page, vector, 2, "cosine", "large") for page in pages]
    printed = select(front.source, urls, vector, "--model", "large").lines
    assert post(front, "/select", **asked)["answers"] == printed
    assert "dimension" in post(front, "/select", 400, **asked | {"model": "small"})["error"]


def test_features_agree_with_a_count_of_the_events(make_front):
    front, events = make_front(), random_events(300)
    make_features("posts", "post", events)
    make_features("pairs", ["user", "post"], events)
    draw = random.Random(2)
    posts = [draw.randrange(33) for _ in range(2100)]
    users = [draw.choice(['a "b"', "\u00e9", "007", "7"]) for _ in posts]
    names = ["posts:n_1h", "pairs:top_1h", "posts:top_1h", "pairs:n_7d"]
    asked = {"features": names, "entities": {"post": posts, "user": users}, "at": "latest"}
    reply = post(front, FEAST, **asked, full_feature_names=True, include_partial=True)
    full_names = [name.replace(":", "__") for name in names]
    assert reply["metadata"] == {
        "feature_names": ["post", "user", *full_names],
        "partial": ["pairs__n_7d"],
    }

    def cell(name, its_events):
        start = (NEWEST - (3600 if name.endswith("1h") else 7 * 86400)) // 60 * 60
        stars = [event["stars"] for event in its_events if event["time"] >= start]
        value = len(stars) if ":n_" in name else max(stars, default=None)
        if not its_events:
            return value, "NOT_FOUND", NO_TIME
        return value, "NULL_VALUE" if value is None else "PRESENT", NEWEST_TEXT

    by_entity = {}
    for event in events:
        for entity in event["post"], (event["post"], event["user"]):
            by_entity.setdefault(entity, []).append(event)
    entities = {"posts": posts, "pairs": list(zip(posts, users, strict=True))}
    expected = [[(value, "PRESENT", NO_TIME) for value in column] for column in (posts, users)]
    expected += [[cell(n, by_entity.get(e, [])) for e in entities[n[:5]]] for n in names]
    assert {status for _, status, _ in expected[3]} == {"PRESENT", "NULL_VALUE", "NOT_FOUND"}
    assert [
        list(zip(column["values"], column["statuses"], column["event_timestamps"], strict=True))
        for column in reply["results"]
    ] == expected

    later = NEWEST + 1800
    printed = cobble("features", "get", front.source, "posts", 1, 2, "--at", later).lines
    short = {"features": ["posts:n_1h"], "entities": {"post": ["1", 2]}, "feature_service": None}
    reply = post(front, FEAST, **short, at=later)
    assert reply["metadata"] == {"feature_names": ["post", "n_1h"]}
    assert reply["results"][1]["values"] == [line["features"]["n_1h"] for line in printed]
    assert post(front, FEAST, **short)["results"][1]["values"] == [0, 0]

    for change, status, cause in [
        ({"features": ["pairs:n_1h"]}, 400, 'needs the column "user"'),
        ({"entities": {"posts": [1]}}, 400, 'needs the column "post"'),
        ({"features": ["posts:n_2h"]}, 400, 'no feature "n_2h"'),
        ({"features": ["t:n_1h"]}, 400, "holds no features"),
        ({"features": ["absent:n_1h"]}, 404, '"absent"'),
        ({"entities": {"post": [1, None]}}, 400, "item 2: the key is null"),
        ({"at": NEWEST}, 400, "not after the newest event"),
    ]:
        assert cause in post(front, FEAST, status, **short | change)["error"]


def test_damage_is_never_a_missing_key_or_entity():
    rows = random_rows(3, 5000)
    load(rows)
    [segment] = segment_files()
    damage(segment, rows[b"key-1"])
    make_features("posts", "post", [{"post": "the-post", "time": NEWEST, "stars": 1}])
    [tiles] = set(segment_files()) - {segment}
    damage(tiles, b"the-post")

    front = open_front(None)
    good, bad = post(front, "/get", table="t", keys=["key-0", "key-1"])["answers"]
    assert decode_field(good, "value") == rows[b"key-0"] and "is damaged" in bad["error"]
    asked = {"features": ["posts:n_1h"], "entities": {"post": ["other", "the-post"]}}
    said = post(front, FEAST, 500, **asked)["error"]
    assert "entity 2" in said and "is damaged" in said


def test_a_lost_node_fails_its_own_entities_and_no_others(cluster):
    cluster.start(nodes=2, router=False)
    events = [{"post": n, "time": NEWEST, "stars": 1} for n in range(8)]
    make_features("posts", "post", events, "--replicas", 1, "--partitions", 4)
    front = open_front(cluster)

    def is_answered(entity):
        asked = {"features": ["posts:n_1h"], "entities": {"post": [entity]}, "at": "latest"}
        response = fetch(front, FEAST, asked)
        if response.status == 200:
            assert json.loads(response.body)["results"][1]["values"] == [1]
        assert response.status in (200, 503)
        return response.status == 200

    answered = []
    for node in cluster.nodes:
        wait_until(lambda: all(map(is_answered, range(8))))
        node.kill()
        answered += filter(is_answered, range(8))
        node.start().await_serving()
    assert sorted(answered) == list(range(8))


def test_bad_bodies_are_explained():
    load({b"a": b"1"})
    front = open_front(None)
    get = {"table": "t", "keys": ["a"]}
    feast = {"features": ["t:n"], "entities": {"post": [1]}}
    for path, body, status, cause in [
        ("/get", b"", 400, "a JSON object"),
        ("/get", b"[]", 400, "a JSON object"),
        ("/get", b'{"table":"\xff"}', 400, "UTF-8"),
        ("/get", b'{"table":"t","keys":["a"]', 400, "invalid JSON"),
        ("/get", b'{"table":"t","table":"u"}', 400, '"table" is given twice'),
        ("/get", b'{"keys":' + b"[" * 2000 + b"]" * 2000 + b"}", 413, "nested deeper"),
        ("/get", b'{"keys":[' + b"1," * MIB + b"1]}", 413, "ask for less"),
        ("/get", {"table": "t"}, 400, 'needs "keys"'),
        ("/get", get | {"key": "a"}, 400, 'no field "key"'),
        ("/get", get | {"table": 1}, 400, "a number where a string should be"),
        ("/get", get | {"table": "t\0u"}, 400, "NUL"),
        ("/get", get | {"table": "../t"}, 400, "a table's name"),
        ("/get", get | {"keys": "a"}, 400, "a string where an array should be"),
        ("/get", get | {"keys": ["a", {}]}, 400, "item 2: the key is an object"),
        ("/get", get | {"keys": [""]}, 400, "empty"),
        ("/get", get | {"keys": ["k" * 16385]}, 413, "16 KiB"),
        ("/get", get | {"keys": ["a"] * 16385}, 413, "limit of 16384"),
        ("/get", get | {"keys_base64": []}, 400, "not both"),
        ("/get", {"table": "t", "keys_base64": ["!"]}, 400, "not base64"),
        ("/get", get | {"min_commit": -1}, 400, "whole number"),
        ("/get", get | {"timeout_ms": 1.5}, 400, "whole number"),
        ("/get", get | {"min_commit": 9, "timeout_ms": 20}, 503, "commit"),
        ("/get", get | {"only": ["title"]}, 400, 'not "title"'),
        ("/select", get, 400, 'needs "vector"'),
        ("/select", get | {"vector": "[1]"}, 400, "array of numbers"),
        ("/select", get | {"vector": [1, "2"]}, 400, '"vector": '),
        ("/select", get | {"vector": [1], "top": 0}, 400, '"top"'),
        ("/select", get | {"vector": [1], "metric": "l2"}, 400, "dot or cosine"),
        (FEAST, feast | {"feature_service": "s"}, 400, "no feature services"),
        (FEAST, feast | {"features": []}, 400, "is empty"),
        (FEAST, feast | {"features": ["n"]}, 400, "posts:likes_1h"),
        (FEAST, feast | {"features": ["t:n", "t:n"]}, 400, "twice"),
        (FEAST, feast | {"features": ["t:n", "u:n"]}, 400, "full_feature_names"),
        (FEAST, feast | {"entities": {"a": [1], "b": []}}, 400, "differ in length"),
        (FEAST, feast | {"entities": [{"post": 1}]}, 400, "an object should be"),
        (FEAST, feast | {"at": "soon"}, 400, '"at"'),
    ]:
        response = fetch(front, path, body)
        assert (response.status, cause in json.loads(response.body)["error"]) == (status, True), (
            response.body
        )
    assert fetch(front, "/get", b"", headers={"Content-Length": str(25 * MIB)}).status == 413
    marked = b"\xef\xbb\xbf\r\n" + json.dumps(get, indent=2).encode() + b"\r\n"
    assert values_of(json.loads(fetch(front, "/get", marked).body)) == [b"1"]


@server_only
def test_curl_with_tls_and_tokens(make_front):
    front = make_front(secured=True)
    load({b"a": b"1"})
    bodies = {
        "/get": {"table": "u", "keys": ["a"]},
        "/select": {"table": "u", "keys": ["a"], "vector": [1]},
        FEAST: {"features": ["u:n"], "entities": {"post": [1]}},
    }
    for path, body in bodies.items():
        post(front, path, 401, token=None, **body)
        assert "may not read" in post(front, path, 403, token="reader", **body)["error"]

    curl = "curl", "-sSf", "--cacert", front.authority.file, "-d", '{"table":"t","keys":["a"]}'
    token = front.tokens["reader"]
    spaced = f"Authorization: bearer  {token} "
    for proof in ("-u", f"me:{token}"), ("--oauth2-bearer", token), ("-H", spaced):
        printed = subprocess.check_output([*curl, *proof, front.url + "/get"], timeout=PATIENCE)
        assert values_of(json.loads(printed)) == [b"1"]


@pytest.mark.threads
@either_front_and_guard
def test_large_replies_outlast_other_clients_and_a_stop(make_front, secured):
    front, value = make_front(secured=secured), random.Random(3).randbytes(MIB // 2).hex().encode()
    load({b"a": value, b"b": b"small"})
    gone, kept = connect(front), connect(front)
    response = begin_get(gone, front, ["a"] * 10)
    assert response.read(1) == b"{"
    response.close()
    gone.close()

    first_socket = kept.sock
    for keys in ["b"], ["a", "a", "b"], ["b"] * 9000:
        values = values_of(json.load(begin_get(kept, front, keys)))
        whole = values == [value if key == "a" else b"small" for key in keys]
        assert whole and kept.sock is first_socket

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(front.address) != 0

    response = begin_get(kept, front, ["a"] * 10)
    front.popen.terminate()
    wait_until(is_closed)
    whole = values_of(json.load(response)) == [value] * 10
    assert whole
    front.finish()
    kept.close()


@pytest.mark.plain
def test_replies_keep_to_the_buffers(make_front):
    front = make_front("--buffers", "192M")
    load({b"a": b"x" * MIB, b"escapes": b"\0" * (20 * MIB)})
    for keys in ["a"] * 200, ["escapes"]:
        assert "--buffers" in post(front, "/get", 413, table="t", keys=keys)["error"]

    greedy = [connect(front) for _ in range(16)]
    responses = [begin_get(connection, front, ["a"] * 20) for connection in greedy]
    assert {response.status for response in responses} == {200, 503}
    assert values_of(post(front, "/get", table="t", keys=["b"])) == [None]
    assert front.peak_memory() < (192 + 64) * MIB
    for each in responses + greedy:
        each.close()

    asked = {"table": "t", "keys": ["a"] * 40}  # So it is read in parts.
    reply = wait_until(lambda: (got := fetch(front, "/get", asked)).status == 200 and got.body)
    whole = values_of(json.loads(reply)) == [b"x" * MIB] * 40
    assert whole
