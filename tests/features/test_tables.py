"""Defining, changing, deleting from and reading tables of features."""

import json
import os

import pytest

import programs
from feature_model import DAY, HOUR, MINUTE, Model
from feature_tables import (
    END,
    NEVER_SEEN,
    SIMPLE,
    THOROUGH,
    assert_holds,
    define,
    defining,
    event,
    expected_lines,
    feature,
    get,
    ingest,
    random_events,
    read,
    saved,
    words,
)
from programs import Process, Server, cobble, json_lines, load, status, wait_until
from protocol import (
    AT,
    INVALID,
    ROW,
    UNSEEN_ROW,
    Connection,
    decode_row,
    features_ask,
    values_of,
)
from samples import flip_byte, segment_files
from second_reader import Reader, read_manifest

EVENTS = random_events(300)
COUNT, TOTAL = SIMPLE["features"]


def partial(at):
    return get(["a"], at=at).lines[0]["partial"]


def test_bad_definitions_name_their_file_and_make_no_store():
    refused = define(defining(feature("n", were={"a": 1})), status=1).err
    assert '.json: feature "n": there is no setting "were"' in refused
    assert not os.path.exists("store")


def test_an_added_feature_is_partial_until_its_window_has_passed_what_it_missed():
    define(SIMPLE)
    assert partial("latest") == ["n_1h", "n_30d", "total_1h", "total_30d"]
    ingest([event(time=END - 99 * DAY), event(value=7)])
    more = defining(feature("top", "max", ["1h"], column="value"), TOTAL, COUNT)
    assert define(more).commit == define(more).commit == 3
    ingest([event(time=END - 2 * DAY, value=9), event(time=END + 2 * MINUTE, value=3)])
    assert (read("top_1h"), read("total_1h")) == (3, 10)
    assert [partial(END + HOUR + late) for late in (MINUTE - 1, MINUTE)] == [["top_1h"], []]


def test_since_can_be_changed_without_a_rebuild():
    define(SIMPLE)
    ingest([event()])
    define(SIMPLE | {"since": END - DAY})
    assert partial("latest") == ["n_30d", "total_30d"]


def test_any_other_change_is_refused_and_points_to_a_rebuild():
    define(SIMPLE)
    changes = {
        "left out": defining(COUNT),
        "another aggregate": defining(COUNT, TOTAL | {"aggregate": "avg"}),
        "another column": defining(COUNT, TOTAL | {"column": "stars"}),
        'another "where"': defining(COUNT | {"where": {"stars": 3}}, TOTAL),
        "other windows": defining(COUNT | {"hop": "5m"}, TOTAL),
        '"entity" or "time"': SIMPLE | {"entity": "action"},
    }
    for cause, definitions in changes.items():
        refused = define(definitions, status=1).err
        assert cause in refused and "--replace" in refused
    assert status()["commit"] == 1


@pytest.mark.parametrize("source", ["server", "router"], indirect=True)
def test_a_rebuild_has_its_own_checkpoints_and_can_be_rolled_back(source):
    early, late, options = saved(EVENTS[:200]), saved(EVENTS[200:]), {"table": "f"}
    define(SIMPLE, "--replicas", 1, **options)
    ingest(early, **options)
    assert_holds(EVENTS[:200], source, **options)
    by_stars = defining(feature("n", where={"stars": 4}), TOTAL | {"aggregate": "min"})
    define(by_stars, "--replace", late, **options)
    ingest(early, late, **options)
    assert_holds(EVENTS, source, definitions=by_stars, **options)
    cobble("rollback", programs.default_store, "f")
    assert_holds(EVENTS[:200], source, **options)
    ingest(early, late, **options)
    assert_holds(EVENTS, source, **options)


def start_rebuild(*arguments):
    rebuild = Process("cobble", *words("define", "t"), saved(SIMPLE), "--replace", "-", *arguments)
    wait_until(lambda: status()["building"])
    return rebuild


def test_a_rebuild_fails_rather_than_lose_a_file_that_came_meanwhile():
    define(SIMPLE)
    rebuild = start_rebuild()
    ingest(EVENTS[:100])
    assert "--force" in rebuild.finish(1, json_lines(EVENTS[200:])).err
    assert_holds(EVENTS[:100])

    rebuild = start_rebuild("--force")
    ingest(EVENTS[100:200])
    rebuild.finish(send=json_lines(EVENTS[200:]))
    ingest(saved(EVENTS[:100]), saved(EVENTS[100:200]))
    assert_holds(EVENTS)


def test_a_rebuild_with_no_events_needs_force():
    define(SIMPLE)
    ingest(EVENTS)
    assert "--force" in define(SIMPLE, "--replace", status=1).err
    assert_holds(EVENTS)


def test_a_delete_erases_history_from_every_version(store):
    def entities_on_disk():
        cobble("merge", store, "t")
        cobble("backup", store, "backup")
        return b"".join(path.read_bytes() for path in segment_files("backup"))

    events = [event("erased"), event("erased", END - DAY), event("kept")]
    define(SIMPLE)
    ingest(events)
    define(SIMPLE, "--replace", saved(events))
    assert b"erased" in entities_on_disk()
    cobble("delete", store, "t", "erased")
    assert b"erased" not in entities_on_disk()
    cobble("rollback", store, "t")
    ingest(events)
    ingest([event("erased", value=5)])
    entities_on_disk()
    assert [read("total_30d", post, source="backup") for post in ("erased", "kept")] == [5, 1]


def test_a_delete_during_a_rebuild_reaches_the_new_version():
    define(SIMPLE)
    rebuild = start_rebuild()
    cobble("delete", "store", "t", "a")
    rebuild.finish(send=json_lines([event("a"), event("b")]))
    assert [read("n_1h", post) for post in "ab"] == [0, 1]


def test_tiles_grow_coarser_with_age_and_then_leave_the_disk():
    def tile_counts():
        cobble("merge", "store", "t")
        table = read_manifest("store")["t"]
        [tracks] = Reader("store", table, table.live).tiles(b"a")
        return [len(tiles) for tiles in tracks.values()]

    define(SIMPLE)
    ingest([event(time=END - n * MINUTE) for n in range(2000)])
    assert tile_counts() == [61 + 2] * 2  # The hour's minutes, and two days.
    ingest([event("b", END + DAY)])
    assert tile_counts() == [2, 2] and read("n_30d") == 2000
    ingest([event("b", END + 31 * DAY)])
    assert tile_counts() == []
    assert "never seen" not in get(["a"]).err


def test_tables_work_side_by_side_and_each_takes_only_its_own_commands():
    by_pair = SIMPLE | {"entity": ["stars", "post"]}
    path = saved(EVENTS)
    for table, definitions in ("t", SIMPLE), ("pairs", by_pair):
        define(definitions, table=table)
        ingest(path, table=table)
    load({b"a": b"b"}, table="plain")
    server = Server()
    assert_holds(EVENTS, server.source)
    assert_holds(EVENTS, server.source, definitions=by_pair, table="pairs")

    assert "features" in load({b"a": b"b"}, status=1).err
    assert "features" in cobble("get", server.source, "t", "a", status=1).err
    assert "backup" in cobble("dump", "store", "t", status=1).err
    assert "no features" in get(["a"], table="plain", status=1).err
    assert "not features" in ingest(path, table="plain", status=1).err
    assert "bytes" in define(SIMPLE, table="plain", status=1).err
    assert "features define" in ingest(path, table="absent", status=1).err


def test_get_explains_what_may_surprise():
    define(SIMPLE)
    assert "no events yet" in get(["a"]).err
    ingest([event("007")])
    now = get(["007", "7"], at=None)
    assert "1 of the 2 asked for was never seen" in now.err and "older than every window" in now.err
    assert "history" in get(["007"], at=END, status=1).err
    assert "it has n_1h,n_30d," in get(["007"], "--features", "n_2h", status=1).err
    [line] = get(["007"], "--features", "total_1h,n_30d").lines
    assert list(line["features"].items()) == [("total_1h", 1), ("n_30d", 1)]


def test_damage_is_an_error_and_never_a_smaller_count():
    define(SIMPLE)
    ingest([event(f"p{n}") for n in range(20)])
    [older] = segment_files()
    ingest([event("p1", END + 1), event("new")])
    flip_byte(older, 30)
    damaged, sound = get(["p1", "new"], status=1).lines
    assert damaged.keys() == {"entity", "error"} and sound["features"]["n_1h"] == 1


@pytest.mark.parametrize("f32", [False, True])
def test_a_client_that_follows_the_protocol_gets_the_same_rows(f32):
    define(THOROUGH)
    commit, model = ingest(EVENTS).commit, Model(THOROUGH, EVENTS)
    names, expected = list(model.columns()), expected_lines(model, HOUR)
    keys = [line["entity"].encode() for line in expected]
    with Connection(Server().address) as client:
        assert values_of(client.get([b"a"], ask=features_ask([]))) == [",".join(names).encode()]
        assert client.get(keys, ask=features_ask(names, AT, model.newest)).code == INVALID
        assert client.get(keys, ask=features_ask(names)[:-1]).code == INVALID
        answers = client.get(keys, ask=features_ask(names, AT, model.newest + HOUR, f32))
    for answer, line in zip(answers, expected, strict=True):
        form = UNSEEN_ROW if line["entity"] == NEVER_SEEN else ROW
        assert (answer.form, answer.commit) == (form, commit)
        numbers = pytest.approx(line["features"], rel=2**-23 if f32 else 1e-9)
        assert decode_row(answer.value, names, f32) == (
            numbers,
            model.newest,
            True,
            line["partial"],
        )


def test_an_entity_that_no_event_could_have_is_refused():
    parts = ['caf\u00e9 "/\\\x1f\n', "13"]
    define(defining(feature("n"), entity=["post", "value"]))
    ingest([event(parts[0], value=parts[1])])
    right = json.dumps(parts, separators=(",", ":"), ensure_ascii=False)
    spaced, escaped = json.dumps(parts, ensure_ascii=False), json.dumps(parts, separators=",:")
    wrong = [spaced, escaped, right.replace("/", "\\/"), '["a",13]', '["a"]', right + "]", "a"]
    wrong += [right.replace("1f", "1F"), right.replace("\\n", "\\u000a"), '["\\q","13"]']
    lines = get([right, *wrong], status=1).lines
    assert lines[0]["features"]["n_1h"] == 1
    assert ["no spaces" in line["error"] for line in lines[1:]] == [True] * len(wrong)
    assert "is no entity" in cobble("delete", "store", "t", right, spaced, status=1).err
    assert read("n_1h", right) == 1
