"""Events from files: each counts once, and a bad one fails them all."""

import gzip
import json
import time
from pathlib import Path

import pytest

from feature_model import DAY, HOUR, MINUTE, time_of, time_text
from feature_tables import (
    END,
    SIMPLE,
    as_csv,
    assert_holds,
    define,
    defining,
    event,
    feature,
    get,
    history,
    ingest,
    random_events,
    read,
    saved,
)
from programs import MIB, PRINTING_PEAK_KIB, json_lines, status
from second_reader import read_manifest

EVENTS = random_events(300)


@pytest.fixture(autouse=True)
def table(scratch_directory):
    define(SIMPLE)


def test_a_file_is_known_whatever_its_name_compression_or_line_endings():
    text = as_csv(EVENTS)
    copies = saved(text.replace(b"\n", b"\r\n"), ".csv"), saved(gzip.compress(text), ".csv.gz")
    first = ingest(saved(text, ".csv"), copies[0])
    again = ingest(*copies, saved(b"\xef\xbb\xbf" + text.rstrip(), ".csv"))
    assert again.commit == first.commit and "skipped 900 events counted before" in again.err
    assert_holds(EVENTS)


def test_a_file_that_grows_adds_only_its_new_rows():
    for size in 1, 2, 7, 8, 9, *range(30, 301, 45):
        ingest(EVENTS[:size])
    ingest(EVENTS[:120])
    assert_holds(EVENTS)


NUMBERED = [event(time=END - n, value=1000 + n) for n in range(20)]


@pytest.mark.parametrize("as_text, name", [(as_csv, "log.csv"), (json_lines, "log.jsonl")])
def test_a_row_that_is_being_written_waits_and_a_finished_one_needs_no_line_break(as_text, name):
    text = as_text(NUMBERED).rstrip()
    cut = text.index(b"1010") + 2
    with open(name, "wb", buffering=0) as log:
        log.write(text[:cut])
        assert "left for next time" in ingest(name).err
        assert_holds(NUMBERED[:10])
        log.write(text[cut:])
    ingest(name)
    assert_holds(NUMBERED)


@pytest.mark.parametrize("row", [2, 10])
def test_a_file_goes_on_after_a_copy_that_was_cut_within_a_row(row):
    text = as_csv(NUMBERED)
    ingest(saved(text[: text.index(b",%d" % (1000 + row)) + 3], ".csv"))
    assert f"line {row + 2} was counted when" in ingest(saved(text, ".csv")).err
    assert_holds([*NUMBERED[:row], NUMBERED[row] | {"value": 10}, *NUMBERED[row + 1 :]])


def test_a_row_that_was_set_aside_half_written_counts_once_it_is_whole():
    text = json_lines(NUMBERED)
    assert "set aside 1" in ingest("-", send=text[: text.index(b"1010")]).err
    for _ in range(2):
        ingest("-", send=text)
    assert_holds(NUMBERED)


def test_events_that_are_alike_all_count():
    ingest([event()] * 20)
    ingest([event()] * 25)
    assert read("n_1h") == 25


@pytest.mark.parametrize("other", [EVENTS[:50], EVENTS[:50] + EVENTS[51:]], ids=["cut", "edited"])
def test_a_file_that_only_begins_like_a_known_one_needs_force(other):
    ingest(EVENTS[:100])
    assert "--force" in ingest(other, status=1).err
    assert_holds(EVENTS[:100])
    ingest(other, "--force")
    ingest(other)
    assert_holds(EVENTS[:100] + other)


OVERLAPPING = {
    "first row edited": [event(), *EVENTS[1:100]],
    "third row edited": [*EVENTS[:2], event()],
    "newest first, and grown": EVENTS[200:] + EVENTS[:50],
    "a later excerpt": EVENTS[90:150],
}


def test_a_file_with_part_of_another_is_refused_wherever_that_is():
    known = saved(EVENTS[:100])
    for other in OVERLAPPING.values():
        assert "count twice" in ingest(known, saved(other), status=1).err
    ingest(known)
    for other in OVERLAPPING.values():
        assert "count twice" in ingest(other, status=1).err
    excerpt = OVERLAPPING["a later excerpt"]
    assert "input line 10: " in ingest("-", send=json_lines(excerpt), status=1).err
    assert_holds(EVENTS[:100])
    ingest(excerpt, "--force")
    ingest(EVENTS[90:160])
    assert_holds(EVENTS[:100] + EVENTS[90:160])


def test_files_may_share_rows_that_repeat_or_that_are_taken_for_other_times():
    busy = [[event(post), *[event("x"), event("y")] * 9] for post in "cd"]
    ingest(*map(saved, busy))
    ingest(EVENTS, "--until", END - HOUR)
    ingest([event(), *EVENTS], "--from", END - HOUR)
    assert_holds([*busy[0], *busy[1], event(), *EVENTS])


def test_periods_of_one_file_add_up_even_where_they_overlap():
    cut, later = END - HOUR, END - 2 * MINUTE
    events = [*EVENTS, event(time=cut), event(time=later)]
    path = saved(events)
    ingest(path, "--from", time_text(cut), "--until", later)
    assert_holds([event for event in events if cut <= time_of(event["time"]) < later])
    ingest(path, "--until", cut + MINUTE)
    assert_holds([event for event in events if time_of(event["time"]) < later])
    ingest([*events, event()])
    assert_holds([*events, event()])


def test_a_file_is_forgotten_once_no_window_can_reach_it():
    old, new = [event(time=END - 40 * DAY)], [event()]
    for events in old, new:
        ingest(events)
    assert len(read_manifest("store")["t"].live.feed.checkpoints) == 1
    ingest(old)
    assert_holds(old + new)


BAD_EVENTS = [
    (b'{"time":1709294400}', 'no field "post"'),
    (b'{"post":"","time":1709294400}', "empty"),
    (b'{"post":"a","time":null}', '"time"'),
    (b'{"post":"a","time":"01/02/2024"}', "01/02/2024"),
    (b'{"post":"a","time":%d}' % (time.time() + 86400), "ahead of the clock"),
    (b'{"post":"a","time":1709294400,"value":"1,5"}', "not a number"),
    (b'{"post":"a","time":1709294400,"value":"NaN"}', "not a number"),
    (b'{"post":"a","time":1709294400,"value":true}', "not a number"),
    (b'{"post":"a","time":1709294400,"value":1e101}', "1e100"),
    (b'{"post":"a","time":1709294400', "JSON"),
]


def test_a_bad_event_fails_all_the_files_unless_it_is_collected():
    good = saved(EVENTS)
    bad = saved(saved([event()]).read_bytes() + b"\n".join(row for row, _ in BAD_EVENTS))
    assert f"{bad} line 2: " in ingest(good, bad, status=1).err
    assert f"{bad} line 2: " in history(SIMPLE, [good, bad], good, status=1).err
    assert status()["commit"] == 1

    ingest(good, bad, "--rejects", "rejects.jsonl")
    rejects = list(map(json.loads, Path("rejects.jsonl").read_text().splitlines()))
    for line, (reject, (row, cause)) in enumerate(zip(rejects, BAD_EVENTS, strict=True), 2):
        assert (reject["line"], reject["row"]) == (line, row.decode()) and cause in reject["error"]
    assert_holds([*EVENTS, event()])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_column_that_a_file_lacks_is_an_error(suffix):
    assert '"value"' in ingest(saved([{"post": "a", "time": END}], suffix), status=1).err


def test_history_does_not_take_its_rows_from_the_pipe_of_its_events():
    assert "cannot both" in history(SIMPLE, ["-"], "-", status=2).err


def test_every_way_to_write_a_time_is_the_same_instant():
    times = [END, END // 1000, END // 10**6, "2024-03-01 12:00:00", "2024-03-01T17:30:00+05:30"]
    ingest([event(time=time) for time in times])
    assert time_of(status()["newest_event"]) == END
    assert [read("n_1h", at=END + after) for after in (61 * MINUTE - 1, 61 * MINUTE)] == [5, 0]


def test_long_ids_in_a_condition_are_compared_exactly():
    wanted = 2**60 + 1
    define(defining(feature("n", where={"value": wanted})), table="ids")
    ingest([event(value=value) for value in (wanted, wanted + 1, str(wanted), "x")], table="ids")
    assert read("n_1h", table="ids") == 2


@pytest.mark.plain
def test_memory_is_bounded_however_many_entities_there_are():
    memory, count = 32 * MIB, 2_000_000
    with open("many.csv", "w") as out:
        out.write("post,time,value\n")
        out.writelines(f"p{n},{END - n},{n}\n" for n in range(count))
        out.writelines(f"busy,{END - n},1\n" for n in range(count // 2))
    options = "--memory", memory
    _, peak_kib = ingest("many.csv", *options, under=PRINTING_PEAK_KIB).lines
    assert 1024 * peak_kib <= memory
    assert status()["keys"] == count + 1
    totals = {f"p{n}": n for n in range(0, count, 9973)} | {"busy": count // 2}
    assert {line["entity"]: line["features"]["total_1h"] for line in get(totals).lines} == totals

    rows = saved([event(post, END + 1) for post in totals])
    *lines, peak_kib = history(SIMPLE, ["many.csv"], rows, *options, under=PRINTING_PEAK_KIB).lines
    assert 1024 * peak_kib <= memory
    assert {line["entity"]: line["features"]["total_1h"] for line in lines} == totals
