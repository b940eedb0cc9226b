"""A version that was behind in the topic at a delete must not bring the entity back."""

import pytest

import programs
from feature_tables import (
    END,
    SIMPLE,
    assert_holds,
    define,
    event,
    ingest,
    read,
    saved,
    words,
)
from mock_kafka import Kafka
from programs import Process, cobble, json_lines, status, wait_until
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
    cobble("delete", programs.default_store, "t", "--keys", "-", send="\n".join(posts).encode())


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
    delete("unnoted", *map(str, range(MOST_NOTES)))
    cobble("rollback", "store", "t")
    assert "--once --force" in ingest(kafka.url, status=1).err
    assert read("n_1h", "unnoted") == 0

    ingest(kafka.url, "--once", "--force")
    delete("unnoted")
    kept += count(kafka, "new")
    assert_holds([event("old"), *kept])
    assert [read("n_1h", post) for post in ("noted", "unnoted")] == [0, 0]
