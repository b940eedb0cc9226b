"""A version that was behind in the topic at a delete must not bring the entity back."""

import pytest

import programs
from feature_model import DAY
from feature_tables import (
    END,
    SIMPLE,
    assert_holds,
    define,
    defining,
    event,
    feature,
    ingest,
    read,
    saved,
    words,
)
from mock_kafka import Kafka
from programs import Process, cobble, json_lines, status, wait_until
from scripted_kafka import FETCH, Partition, ScriptedKafka
from second_reader import read_manifest

MOST_NOTES = 65536


@pytest.fixture
def kafka():
    with Kafka() as made:
        define(SIMPLE)
        made.send([event("old")])
        ingest(made.url, "--once")
        yield made
        programs.end_leftovers()


def count(kafka, *posts, value=1):
    """An event of each in every partition."""
    events = [event(post, END - n, value) for post in posts for n in range(kafka.partitions)]
    kafka.send(events)
    ingest(kafka.url, "--once")
    return events


def delete(*posts):
    keys = "\n".join(posts).encode()
    return cobble("delete", programs.default_store, "t", "--keys", "-", send=keys)


def fences():
    """The live version's checkpoints for deletes, with their notes."""
    checkpoints = read_manifest("store")["t"].live.feed.checkpoints
    return {stream: at[2] for stream, at in checkpoints.items() if stream.startswith("deleted:")}


def test_a_replay_after_a_rollback_skips_what_each_delete_erased_and_no_more(store, kafka):
    define(SIMPLE, "--replace", kafka.url)
    count(kafka, "gone", "back", "twice")
    delete("gone", "back", "twice")
    kept = count(kafka, "back", "kept", value=10)
    count(kafka, "twice", "later", value=10)
    delete("twice", "later")
    kept += count(kafka, "twice", value=100)
    cobble("rollback", store, "t")
    ingest(kafka.url, "--once")
    cobble("backup", store, "backup")
    assert_holds([event("old"), *kept], "backup")
    assert [read("n_1h", post, source="backup") for post in ("gone", "later")] == [0, 0]
    streams = read_manifest("backup")["t"].live.feed.checkpoints
    assert all(stream.startswith("kafka:") for stream in streams)


def test_a_rebuild_that_goes_live_behind_a_delete_skips_what_that_erased(kafka):
    rebuild = Process("cobble", *words("define", "t"), saved(SIMPLE), "--replace", "-")
    wait_until(lambda: status()["building"])
    count(kafka, "gone")
    delete("gone")
    kept = count(kafka, "gone", value=10)
    rebuild.finish(send=json_lines([event("filed")]))
    ingest(kafka.url, "--once")
    assert_holds([event("old"), event("filed"), *kept])


def test_the_tiler_stops_at_a_delete_too_large_to_note_and_can_be_made_to_go_on(kafka):
    define(SIMPLE, "--replace", kafka.url)
    kept = count(kafka, "kept")
    count(kafka, "noted", "unnoted")
    delete("noted")
    said = delete("unnoted", *map(str, range(MOST_NOTES))).err
    assert "kept for rollback is behind in Kafka, and could not note" in said
    cobble("rollback", "store", "t")
    assert "--once --force" in ingest(kafka.url, status=1).err
    assert read("n_1h", "unnoted") == 0

    ingest(kafka.url, "--once", "--force")
    delete("unnoted")
    kept += count(kafka, "new")
    assert_holds([event("old"), *kept])
    assert [read("n_1h", post) for post in ("noted", "unnoted")] == [0, 0]


@pytest.mark.parametrize("cause", ["a rollback", "a rebuild from files", "two of those"])
def test_a_delete_holds_while_the_live_version_is_behind(kafka, cause):
    if cause == "a rollback":
        define(SIMPLE, "--replace", kafka.url)
    count(kafka, "gone")
    if cause == "a rollback":
        cobble("rollback", "store", "t")
    for _ in range({"a rebuild from files": 1, "two of those": 2}.get(cause, 0)):
        define(SIMPLE, "--replace", saved([event("filed")]))
    assert "could not note" not in delete("gone").err
    kafka.send([event("gone", value=10)])
    assert "skipped 3 events of deleted entities" in ingest(kafka.url, "--once").err
    assert [read("total_1h", post) for post in ("old", "gone")] == [1, 10]
    assert not fences()


def test_notes_go_when_the_table_moves_to_another_cluster(kafka):
    define(SIMPLE, "--replace", saved([event("filed")]))
    delete("old")
    assert any(fences().values())
    with Kafka() as other:
        events = count(other, "old")
        delete("absent")
    assert_holds([event("filed"), *events])
    assert list(fences().values()) == [b""]


def test_the_commits_of_a_cluster_leave_its_notes_where_they_lie(cluster, kafka):
    define(SIMPLE, "--replace", saved([event("filed")]))
    delete(*map(str, range(4000)))
    assert cluster.sql("SELECT max(length(bytes)) FROM fragments")[0][0] > 4000 * 16
    ingest([event("new")])
    rewritten = "SELECT sum(length(bytes)) FROM fragments JOIN tables USING (revision)"
    assert cluster.sql(rewritten)[0][0] < 4000


def test_a_table_that_is_detached_from_a_topic_notes_no_more_deletes_for_it(kafka):
    detach, topic = ("detach", "store", "t"), kafka.url.rpartition("/")[2]
    define(SIMPLE, "--replace", saved([event("filed")]))
    assert "cobble detach" in delete("old", *map(str, range(MOST_NOTES))).err
    for wrong in [], [topic[:-1]]:
        assert f'"{topic}"' in cobble(*detach, *wrong, status=1).err
    cobble(*detach, topic)
    assert "could not note" not in delete("other").err and not fences()

    assert "detached" in ingest(kafka.url, "--once", status=1).err
    cobble("rollback", "store", "t")
    assert "detached" in ingest(kafka.url, "--once", status=1).err
    define(SIMPLE, "--replace", saved([event("filed")]))
    assert not fences()
    events = count(kafka, "new")
    assert_holds([event("filed"), event("old"), *events])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_delete_holds_for_a_longer_window_that_is_added_later(kafka, when):
    short, late = defining(feature("n", windows=["1h"])), [event("filed", END + DAY)]
    count(kafka, "gone")
    define(short, "--replace", saved([event("filed")]))
    if when == "before":
        delete("gone")
    ingest(late)
    if when == "after":
        delete("gone")
    define(defining(*short["features"], feature("long", windows=["30d"])))
    ingest(kafka.url, "--once")
    assert [read("long_30d", post) for post in ("old", "gone")] == [1, 0]


def test_a_delete_holds_for_a_version_that_goes_by_another_time(kafka):
    def seen_late(post):
        return event(post) | {"seen": END + 40 * DAY}

    kafka.send([seen_late("gone"), seen_late("kept")])
    ingest(kafka.url, "--once")
    define(SIMPLE | {"time": "seen"}, "--replace", saved([seen_late("filed")]))
    delete("gone")
    ingest(kafka.url, "--once")
    assert [read("n_1h", post) for post in ("kept", "gone")] == [1, 0]


@pytest.fixture
def remade():
    """Its table has read more than it now holds, and a partition that it no longer has."""
    define(SIMPLE)
    with ScriptedKafka(Partition([event("old")] * 5), Partition([event("old")])) as made:
        ingest(made.url, "--once")
        made.partitions = [Partition([event("new")])]
        yield made
        programs.end_leftovers()


@pytest.mark.parametrize("others", [0, MOST_NOTES])
def test_a_rebuild_voids_the_offsets_of_a_topic_that_was_made_again(remade, others):
    def delete_at_the_first_fetch(kind):
        if kind == FETCH:
            remade.on_request = lambda _: None
            delete("new", *map(str, range(others)))

    remade.on_request = delete_at_the_first_fetch
    define(SIMPLE, "--replace", remade.url)
    assert read("n_1h", "new") == 0 and not fences()
    delete("later")
    events = [event("new", value=10), event("later")]
    remade.partitions[0].send(events)
    ingest(remade.url, "--once")
    assert_holds(events)


@pytest.mark.parametrize("has_notes", [False, True])
def test_so_does_a_tiler_but_it_stops_if_deletes_were_noted_by_them(remade, has_notes):
    define(SIMPLE, "--replace", saved([event("filed")]))
    if has_notes:
        delete("new")
        assert "made again" in ingest(remade.url, "--once", status=1).err
    ingest(remade.url, "--once", *["--force"] * has_notes)
    assert_holds([event("filed"), event("new")])
    assert not fences()


def test_old_offsets_stay_void_when_the_new_topic_outgrows_them(remade):
    define(SIMPLE, "--replace", saved([event("filed")]))
    delete("back")
    assert "made again" in ingest(remade.url, "--once", status=1).err
    events = [event("back", END - n) for n in range(6)]
    remade.partitions[0].send(events)
    remade.partitions.append(Partition(events[:1]))
    assert "made again" in ingest(remade.url, "--once", status=1).err
    ingest(remade.url, "--once", "--force")
    assert_holds([event("filed"), event("new"), *events, events[0]])


def test_a_tiler_whose_own_checkpoint_is_beyond_the_topic_has_nothing_to_void():
    define(SIMPLE)
    with ScriptedKafka(Partition(), Partition([event("old")])) as remade:
        ingest(remade.url, "--once")
        remade.partitions = [Partition()]
        before = status()["commit"]
        ingest(remade.url, "--once")
        assert status()["commit"] == before
