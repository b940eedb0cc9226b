"""A pipe that stays open, and what can befall the tiler that reads it."""

import json
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

from feature_model import DAY, SECOND, time_of
from feature_tables import (
    END,
    SIMPLE,
    as_csv,
    assert_holds,
    await_count,
    define,
    defining,
    event,
    feature,
    get,
    ingest,
    random_events,
    read,
    saved,
    set_aside,
    start_tiler,
    words,
)
from programs import Process, cobble, json_lines, run, status, wait_until

EVENTS = random_events(600)


def catches_sigterm(process):
    blocked = re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{process.popen.pid}/status").read_text())
    return int(blocked[1], 16) >> signal.SIGTERM - 1 & 1


def test_events_are_served_while_the_pipe_is_open_and_a_half_written_row_waits():
    define(SIMPLE)
    os.mkfifo("events.csv")
    tiler = start_tiler("events.csv")
    text = as_csv([event(time=END - n, value=100) for n in range(3)])
    with open("events.csv", "wb", buffering=0) as pipe:
        pipe.write(text[:-2])
        wait_until(lambda: read("n_1h") == 2)
        pipe.write(text[-2:])
        wait_until(lambda: read("n_1h") == 3)
        assert "counted 3 events" in tiler.stop().err
    assert read("total_1h") == 300


def test_bad_events_are_set_aside_and_counted_and_move_no_window():
    define(SIMPLE)
    ten_years_ahead = event(time=int(time.time() * SECOND) + 3650 * DAY)
    text = (
        json_lines([*EVENTS[:300], ten_years_ahead]) + b"{broken\n\xff\n" + json_lines(EVENTS[300:])
    )
    tiler = start_tiler().feed(text)
    await_count(EVENTS)
    wait_until(lambda: set_aside() == 3)
    logged = re.findall(r"Z set aside: (.*)", tiler.end_input().finish().err)
    assert [json.loads(line)["line"] for line in logged] == [301, 302, 303]
    assert_holds(EVENTS)

    ingest("-", "--rejects", "rejects.jsonl", send=text + b"{another\n")
    assert json.loads(Path("rejects.jsonl").read_text())["row"] == "{another"
    assert set_aside() == 4
    assert_holds(EVENTS)


def test_a_column_that_no_event_has_is_named_and_leaves_its_features_partial_until_one_does():
    def partial_after(**fields):
        events.append(event(time=END + len(events)) | fields)
        tiler.feed(json_lines(events[-1:]))
        await_count(events)
        return get(["a"]).lines[0]["partial"]

    rare = feature("rare", "sum", ["1h"], column="price", where={"coupon": None})
    definitions = defining(*SIMPLE["features"], rare, since="2020-01-01")
    define(definitions)
    tiler, events = start_tiler(), []
    assert partial_after() == partial_after(price=5) == ["rare_1h"]
    assert partial_after(coupon=None) == partial_after() == []
    named = re.findall(r'field "(\w+)", so feature "rare"', tiler.end_input().finish().err)
    assert named == ["price", "coupon"]
    assert_holds(events, definitions=definitions)


def test_a_bad_first_event_does_not_end_the_stream():
    define(SIMPLE)
    start_tiler().feed(b'me":1709294400}\n' + json_lines(EVENTS))
    await_count(EVENTS)
    assert set_aside() == 1
    assert_holds(EVENTS)


def test_streams_that_open_with_the_same_greeting_are_not_taken_for_one():
    greeting = b'{"status":"connected"}\n'
    define(SIMPLE)
    ingest("-", send=greeting + json_lines(EVENTS[:300]))
    tiler = start_tiler().feed(greeting)
    wait_until(lambda: catches_sigterm(tiler))  # Which it does once it has read its first rows.
    time.sleep(0.1)
    tiler.finish(send=json_lines(EVENTS[300:]))
    assert_holds(EVENTS)


@pytest.mark.threads
def test_each_event_lands_once_though_two_tilers_race_and_are_killed(store):
    define(SIMPLE)
    source = random.Random(0)
    for sent in 100, 250, 400:
        before = status()["commit"]
        tilers = [start_tiler(), start_tiler()]
        for start in range(0, sent, 25):
            for tiler in tilers:
                tiler.feed(json_lines(EVENTS[start : start + 25]))
            time.sleep(source.uniform(0, 0.02))
        wait_until(lambda: status()["commit"] > before)  # noqa: B023
        for tiler in tilers:
            tiler.kill()
    for tiler in [start_tiler().feed(json_lines(EVENTS)).end_input() for _ in range(2)]:
        tiler.finish()
    cobble("backup", store, "backup")
    assert_holds(EVENTS, "backup")
    run("cobble-verify", store)


def test_files_land_once_though_their_tilers_race_and_are_killed():
    define(SIMPLE)
    source = random.Random(0)
    files = [saved(EVENTS[start : start + 200]) for start in range(0, 600, 200)]
    for path in files:
        doomed, *others = [Process("cobble", *words("ingest", "t"), path) for _ in range(3)]
        time.sleep(source.uniform(0, 0.1))
        doomed.popen.kill()
        doomed.finish(status=doomed.popen.wait())
        assert doomed.popen.returncode in (0, -signal.SIGKILL)
        for tiler in others:
            tiler.finish()
    assert_holds(EVENTS)


def test_a_running_tiler_takes_up_new_features():
    define(SIMPLE)
    tiler = start_tiler("-", "--format", "csv").feed(b"post,time,value,age\na,%d,1,50\n" % END)
    wait_until(lambda: read("n_1h") == 1)
    define(defining(feature("oldest", "max", column="age"), *SIMPLE["features"]))
    tiler.finish(send=b"a,%d,1,20\n" % (END + 1))
    assert (read("n_1h"), read("oldest_1h")) == (2, 20)


def test_a_pipe_sent_again_fills_in_what_a_rollback_dropped():
    define(SIMPLE)
    tiler = start_tiler().feed(json_lines(EVENTS[:200]))
    await_count(EVENTS[:200])
    define(SIMPLE, "--replace", saved(EVENTS[:200]))
    tiler.feed(json_lines(EVENTS[200:400]))
    await_count(EVENTS[:400])
    cobble("rollback", "store", "t")
    tiler.finish(send=json_lines(EVENTS[400:]))
    assert_holds(EVENTS[:200] + EVENTS[400:])
    ingest("-", send=json_lines(EVENTS))
    assert_holds(EVENTS)


def test_a_pipe_that_outlives_a_rebuild_from_its_own_rows_counts_once_when_sent_again():
    define(SIMPLE)
    tiler = start_tiler().feed(json_lines(EVENTS[:200]))
    await_count(EVENTS[:200])
    define(SIMPLE, "--replace", saved(EVENTS[:200]))
    tiler.finish(send=json_lines(EVENTS[200:]))
    assert "counted 0 events" in ingest("-", send=json_lines(EVENTS)).err
    assert_holds(EVENTS)


def test_an_event_just_ahead_of_the_clock_is_in_a_read_of_now():
    define(SIMPLE)
    soon = int(time.time() + 240) * SECOND
    ingest("-", send=json_lines([event(time=soon)]))
    assert time_of(status()["newest_event"]) == soon
    assert get(["a"], at=None).lines[0]["features"]["n_1h"] == 1


@pytest.mark.parametrize("command", ["ingest", "define", "history"])
def test_an_event_is_judged_by_the_clock_when_it_is_read(command):
    define(SIMPLE)
    os.mkfifo("log.jsonl")
    arguments = {
        "ingest": (*words("ingest", "t"), saved([event()])),
        "define": (*words("define", "t"), saved(SIMPLE), "--replace"),
        "history": ("features", "history", saved(SIMPLE), "--rows", saved([event()])),
    }
    reader = Process("cobble", *arguments[command], "log.jsonl")
    with open("log.jsonl", "wb") as pipe:
        time.sleep(0.01)  # So the event is over five minutes ahead of the command's start.
        pipe.write(json_lines([event(time=time.time_ns() // 10**6 + 300_000)]))
    assert "set aside" not in reader.finish().err
