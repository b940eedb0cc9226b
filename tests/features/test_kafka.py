"""The tiler on a topic, whose offsets are committed with its tiles."""

import json
import random
import re
import time
from pathlib import Path

import pytest

import programs
from feature_model import HOUR, time_of
from feature_tables import (
    END,
    SIMPLE,
    assert_holds,
    await_count,
    define,
    defining,
    event,
    feature,
    get,
    ingest,
    random_events,
    saved,
    set_aside,
    start_tiler,
)
from mock_kafka import Kafka
from programs import MIB, PRINTING_PEAK_KIB, cobble, status, wait_until
from second_reader import read_manifest

EVENTS = random_events(600)


@pytest.fixture
def kafka():
    with Kafka() as made:
        yield made
        programs.end_leftovers()


def offsets():
    checkpoints = read_manifest("store")["t"].live.feed.checkpoints
    return {stream: at[0] for stream, at in checkpoints.items() if stream.startswith("kafka:")}


def test_each_run_goes_on_from_the_offsets_of_the_last(kafka):
    define(SIMPLE)
    assert ingest(kafka.url, "--once").commit == 1
    for batch in EVENTS[:300], EVENTS[300:]:
        kafka.send(batch)
        assert "counted 300 events" in ingest(kafka.url, "--once").err
    assert offsets() == {f"kafka:events/{partition}": 200 for partition in range(3)}
    assert_holds(EVENTS)


def test_a_checkpoint_passes_the_marker_that_ends_a_transaction(kafka):
    """Or else, once the topic had dropped the marker, messages would seem to have been missed."""
    define(SIMPLE)
    kafka.send([event()], 0)
    kafka.end_transaction(0)
    ingest(kafka.url, "--once")
    assert offsets() == {"kafka:events/0": 2}
    start_tiler(kafka.url)
    kafka.send([event("b")], 0)
    wait_until(lambda: offsets() == {"kafka:events/0": 3})
    kafka.end_transaction(0)
    wait_until(lambda: offsets() == {"kafka:events/0": 4})
    assert_holds([event(), event("b")])


@pytest.mark.plain
def test_a_rebuild_does_not_hoard_bad_messages():
    count = 800
    with Kafka(partitions=4) as kafka:
        kafka.send([event(), *[b"\1" * 10_000] * count])
        options = "--memory", 32 * MIB, "--rejects", "rejects.jsonl"
        arguments = "--replace", kafka.url, *options
        _, peak_kib = define(SIMPLE, *arguments, under=PRINTING_PEAK_KIB).lines
    assert set_aside() == Path("rejects.jsonl").read_bytes().count(b"\n") == count
    assert 1024 * peak_kib < Path("rejects.jsonl").stat().st_size


# Not marked `threads`: librdkafka starts its own with thrd_create(), which ThreadSanitizer misses.
def test_each_message_lands_once_though_two_tilers_race_and_are_killed(kafka, store):
    define(SIMPLE)
    source = random.Random(0)
    tilers = [start_tiler(kafka.url), start_tiler(kafka.url)]
    for start in range(0, 600, 100):
        before = status()["commit"]
        kafka.send(EVENTS[start : start + 50])
        wait_until(lambda: status()["commit"] > before)  # noqa: B023
        kafka.send(EVENTS[start + 50 : start + 100])
        time.sleep(source.uniform(0, 0.1))
        source.choice(tilers).kill().start()
    ingest(kafka.url, "--once")
    for tiler in tilers:
        tiler.kill()
    cobble("backup", store, "backup")
    assert_holds(EVENTS, "backup")


@pytest.mark.parametrize("command", ["ingest", "define"])
def test_bad_messages_are_set_aside_with_their_offsets(kafka, command):
    define(SIMPLE)
    future = event(time=int(time.time()) + 3650 * 86400)
    kafka.send(
        [event(), b"a,1,2", future, b"\xff", None, b"", b'{"post":\n"b","time":1709294400}'], 1
    )
    done = (
        ingest(kafka.url, "--once")
        if command == "ingest"
        else define(SIMPLE, "--replace", kafka.url)
    )
    logged = list(map(json.loads, re.findall(r"(?m)^\d{4}-\S+Z set aside: (.*)", done.err)))
    assert [(line["file"], line["line"]) for line in logged] == [
        ("kafka:events/1", offset) for offset in (1, 2, 3)
    ]
    assert "--format" not in done.err and "--encoding" not in done.err
    assert (set_aside(), offsets()) == (3, {"kafka:events/1": 7})
    assert_holds([event(), event("b", value=None)])


def test_a_rebuild_and_a_rollback_skip_nothing_and_repeat_nothing(kafka):
    define(SIMPLE)
    start_tiler(kafka.url)
    changes = [
        lambda: define(SIMPLE, "--replace", kafka.url),
        lambda: cobble("rollback", "store", "t"),
        lambda: None,
    ]
    for sent, change in zip((200, 400, 600), changes, strict=True):
        kafka.send(EVENTS[sent - 200 : sent])
        await_count(EVENTS[:sent])
        assert_holds(EVENTS[:sent])
        change()


def test_a_column_that_no_event_has_fails_a_rebuild_unless_it_is_forced(kafka):
    misspelt = defining(feature("total", "sum", ["1h"], column="valeu"), since=0)
    define(SIMPLE)
    kafka.send(EVENTS)
    ingest(kafka.url, "--once")
    assert 'field "valeu"' in define(misspelt, "--replace", kafka.url, status=1).err
    assert_holds(EVENTS)
    define(misspelt, "--replace", kafka.url, "--force")
    kafka.send([event()])
    assert 'field "valeu"' in ingest(kafka.url, "--once").err
    assert get(["a"]).lines[0]["partial"] == ["total_1h"]


def test_a_restored_table_goes_on_from_its_backup(kafka):
    define(SIMPLE)
    known = saved(EVENTS[:200])
    ingest(known)
    kafka.send(EVENTS[200:400])
    ingest(kafka.url, "--once")
    cobble("backup", "store", "backup")
    kafka.send(EVENTS[400:])
    ingest(kafka.url, "--once")

    programs.default_store = "restored"
    cobble("restore", "backup", "restored")
    assert_holds(EVENTS[:400])
    ingest(known)
    ingest(kafka.url, "--once")
    assert_holds(EVENTS)


def test_files_until_a_time_and_the_topic_from_it_meet_exactly(kafka):
    cut = END - HOUR
    events = sorted([*EVENTS, event(time=cut)], key=lambda event: time_of(event["time"]))
    kafka.send(events)
    define(SIMPLE)
    ingest(events, "--until", cut)
    ingest(kafka.url, "--from", cut, "--until", cut + 1)
    assert_holds([event for event in events if time_of(event["time"]) <= cut])
    ingest(kafka.url, "--from", cut, "--once")
    assert_holds(events)


def test_the_tiler_waits_through_an_outage(kafka):
    define(SIMPLE)
    kafka.send(EVENTS[:300])
    tiler = start_tiler(kafka.url)
    await_count(EVENTS[:300])
    kafka.go_down()
    tiler.await_log("reading from Kafka")
    kafka.come_up()
    kafka.send(EVENTS[300:])
    await_count(EVENTS)
    assert "counted 600 events" in tiler.stop().err
    assert_holds(EVENTS)


def test_the_tiler_stops_rather_than_miss_messages(kafka):
    define(SIMPLE)
    kafka.send([event()], 0)
    ingest(kafka.url, "--once")
    with Kafka() as other:
        assert "another Kafka cluster" in ingest(other.url, "--once", status=1).err
    kafka.send([event() | {"padding": "x" * 900_000}] * 8, 0)  # The mock keeps 5 MiB.
    assert "would be missed" in ingest(kafka.url, status=1).err
    assert_holds([event()])


def test_settings_cannot_undo_the_guarantees_and_are_never_echoed(kafka):
    define(SIMPLE)
    kafka.send(EVENTS)
    wrong = saved(b"# comment\nsecurity.protocol=hunter2\n")
    refused = ingest(kafka.url, "--kafka-settings", wrong, status=1).err
    assert f"{wrong} line 2" in refused and "hunter2" not in refused
    assert "hunter2" not in ingest(f"kafka://me:hunter2@{kafka.brokers}/events", status=1).err
    loose = saved(b"auto.offset.reset = latest\r\nenable.partition.eof=false\r\n")
    ingest(kafka.url, "--once", "--kafka-settings", loose)
    assert_holds(EVENTS)


def test_a_topics_name_has_a_limit(kafka):
    define(SIMPLE)
    refused = ingest(f"kafka://{kafka.brokers}/{'a' * 225}", "--once", status=1).err
    assert "name is 225 bytes, over the limit of 224" in refused
