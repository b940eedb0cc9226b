"""Every aggregate and window of every entity, however the events arrive and are read."""

import csv
import random
import subprocess

import pytest

from feature_model import DAY, HOUR, MINUTE, Model, assert_lines_agree, time_of, time_text
from feature_tables import (
    END,
    NEVER_SEEN,
    THOROUGH,
    assert_serves,
    define,
    defining,
    event,
    every_aggregate,
    expected_lines,
    feature,
    get,
    history,
    ingest,
    random_events,
    saved,
    start_tiler,
)
from programs import Server, cobble, json_lines, run, status, wait_until
from samples import real_file
from second_reader import Reader, read_manifest

LATER = 1, MINUTE, 29 * MINUTE, 23 * HOUR, 6 * DAY, 31 * DAY

# The longest windows reach back to the first event.
REAL = {
    "ratings.csv.zst": defining(
        *every_aggregate("rating", ["400d"]),
        feature("ratings", windows=["1h", "1d", "7d", "30d"]),
        feature("tens", windows=["30d"], where={"rating": 10}, hop="1m"),
        entity="movie_id",
        time="timestamp",
    ),
    "impressions.csv.zst": defining(
        *every_aggregate("propensity_score", ["1h", "1d", "7d"]),
        feature("clicks", "sum", ["3d"], column="click", where={"policy": "bts", "position": 2}),
        entity=["campaign", "item_id"],
        time="timestamp",
    ),
}


def pieces_of(events, count, seed=0):
    """Shuffled, and of uneven sizes."""
    source = random.Random(seed)
    events = source.sample(events, len(events))
    cuts = sorted(source.sample(range(1, len(events)), count - 1))
    return [events[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def send_after_a_crash(events):
    """A tiler is killed when it has committed some, and is then sent them all."""
    before = status()["commit"]
    tiler = start_tiler().feed(json_lines(events[: len(events) // 3]))
    wait_until(lambda: status()["commit"] > before)
    tiler.feed(json_lines(events[len(events) // 3 : len(events) // 2])).kill()
    assert "counted before" in ingest("-", send=json_lines(events)).err


def assert_history_agrees(model, files, rows, *arguments):
    time = model.definitions["time"]
    lines = history(model.definitions, files, saved(rows), *arguments).lines
    assert [line["row"] for line in lines] == rows
    assert_lines_agree(lines, model.lines([(model.entity_of(r), time_of(r[time])) for r in rows]))


@pytest.mark.parametrize("order", ["shuffled", "oldest first", "newest first"])
def test_a_directory_and_a_server_agree_with_sqlite_before_and_after_a_merge(order):
    events = random_events(2000, seed=len(order))
    batches = pieces_of(events, 7)
    if order != "shuffled":
        events.sort(key=lambda event: time_of(event["time"]), reverse=order == "newest first")
        batches = [events[start : start + 400] for start in range(0, len(events), 400)]
    define(THOROUGH, "--partitions", 2)
    server = Server()
    for number, batch in enumerate(batches):
        ingest(saved(batch, [".csv", ".jsonl"][number % 2]))
    model = Model(THOROUGH, events)
    assert_serves(model, "store", server.source, afters=LATER[:2])
    cobble("merge", "store", "t")
    assert_serves(model, server.source, afters=LATER if order == "shuffled" else LATER[2:3])
    run("cobble-verify", "store")


def test_a_cluster_agrees_with_sqlite_directly_and_by_its_router(cluster):
    events = random_events(3000)
    cluster.start(nodes=2, merger=True)
    define(THOROUGH, "--partitions", 4, "--replicas", 1)
    *batches, last = sorted(pieces_of(events, 5), key=len)
    for batch in batches:
        ingest(batch)
    send_after_a_crash(last)
    model, sources = Model(THOROUGH, events), (cluster.router.source, cluster.nodes[0].source)
    assert_serves(model, *sources, afters=LATER[:2])
    cobble("merge", cluster.store, "t")
    cobble("split", cluster.store, "t")
    assert_serves(model, *sources, afters=LATER[2:4])


def test_the_files_say_the_same_to_a_reader_that_follows_the_specification():
    events = random_events(1500)
    define(THOROUGH, "--partitions", 2)
    for batch in events[:1400], events[1400:]:
        ingest(batch)
    model, table = Model(THOROUGH, events), read_manifest("store")["t"]
    assert table.live.features.newest == model.newest
    assert [len(runs) for runs in table.live.partitions.values()] == [2, 2]
    sightings = [detail for *_, detail in table.live.feed.checkpoints.values()]
    assert sorted(int.from_bytes(detail[8:16], "little") for detail in sightings) == [100, 1400]

    reader, expected = Reader("store", table, table.live), expected_lines(model, HOUR)
    minute = (model.newest + HOUR) // MINUTE
    found = [line | {"features": reader.row(line["entity"].encode(), minute)} for line in expected]
    assert_lines_agree(found, expected)


def test_history_gives_each_row_what_came_strictly_before_it():
    events = random_events(2000)
    rows = [
        {"post": event["post"], "time": time_of(event["time"]) + later, "label": [number]}
        for number, event in enumerate(events[:100])
        for later in (0, 1, HOUR + MINUTE, 7 * DAY)
    ]
    rows += [rows[0], event(NEVER_SEEN), event("7", END - 99 * DAY)]
    files = [saved(batch, ".csv") for batch in pieces_of(events, 3)]
    assert_history_agrees(Model(THOROUGH, events), [*files, files[0]], rows)


def test_history_and_the_tiler_spill_and_still_agree():
    """An event takes 8 bytes for each feature, so these do not fit in the least memory."""
    events = random_events(16_000, entities=300)
    wanted = defining(*every_aggregate("value", ["1d"]), feature("n", windows=["30d"]))
    idle = [feature(f"idle{n}", windows=["1m"], where={"action": "none"}) for n in range(150)]
    padded, path = defining(*wanted["features"], *idle), saved(events, ".csv")
    model, small = Model(wanted, events), ("--memory", "16M")

    def unpadded(lines):
        return [
            line
            | {"features": {name: line["features"][name] for name in model.columns()}}
            | {"partial": [name for name in line["partial"] if name in model.columns()]}
            for line in lines
        ]

    rows = saved(events[:100])
    lines = history(padded, [path], rows, *small).lines
    questions = [(event["post"], time_of(event["time"])) for event in events[:100]]
    assert_lines_agree(unpadded(lines), model.lines(questions))
    refused = history(padded, [path], rows, *small, variables={"TMPDIR": "absent"}, status=1)
    assert "TMPDIR" in refused.err and not refused.out

    define(padded)
    ingest(path, *small)
    expected = expected_lines(model)
    names = "--features", ",".join(model.columns())
    assert_lines_agree(get([line["entity"] for line in expected], *names).lines, expected)


@pytest.mark.parametrize("mean", [1e9, -1e15])
def test_variance_is_accurate_when_the_mean_is_large(mean):
    source = random.Random(0)
    events = [event("a", END - n * MINUTE // 3, mean + source.gauss(0, 1)) for n in range(900)]
    events += [event("steady", END - n * MINUTE, mean + 0.1) for n in range(50)]
    definitions = defining(feature("spread", "variance", ["10m", "1d"], column="value"))
    model, files = Model(definitions, events), [saved(batch) for batch in pieces_of(events, 4)]
    define(definitions)
    for path in files:
        ingest(path)
    assert_serves(model)
    cobble("merge", "store", "t")
    assert_serves(model)
    assert_history_agrees(model, files, events[::50])


def test_times_before_1970_fall_in_the_right_hops():
    events = [event(time=time_text(n * 37 * MINUTE), value=n) for n in range(-200, -3)]
    definitions = defining(*every_aggregate("value", ["1h", "1d"]))
    model = Model(definitions, events)
    define(definitions)
    ingest(events)
    assert_serves(model, afters=(1, 3 * HOUR))
    assert_history_agrees(model, [saved(events)], events)


@pytest.mark.plain
@pytest.mark.parametrize("name", REAL)
def test_real_events_agree_with_sqlite_everywhere(name, cluster):
    path, definitions = real_file(name), REAL[name]
    events = list(
        csv.DictReader(subprocess.check_output(["zstd", "-dc", path], text=True).split("\n"))
    )
    model = Model(definitions, events)

    cobble("features", "define", "store", "t", saved(definitions), "--replace", path)
    cluster.start(nodes=2)
    define(definitions, "--partitions", 4, "--replicas", 1)
    smallest, *batches = sorted(pieces_of(events, 5), key=len)
    for batch in batches:
        ingest(saved(batch, ".csv"))
    cobble("merge", cluster.store, "t")
    send_after_a_crash(smallest)

    expected = expected_lines(model)
    entities = [line["entity"] for line in expected]
    for source in "store", Server().source, cluster.router.source, cluster.nodes[0].source:
        assert_lines_agree(get(entities, source=source).lines, expected)
    assert_history_agrees(model, [path], random.Random(0).sample(events, 100))
