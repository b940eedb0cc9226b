"""Seeded events, and the commands for tables of features."""

import csv
import io
import itertools
import json
import random
from pathlib import Path

import programs
from feature_model import DAY, HOPS, HOUR, MINUTE, Model, assert_lines_agree, time_of, time_text
from programs import Daemon, cobble, json_lines, status, wait_until

END = time_of("2024-03-01T12:00:00")
NEVER_SEEN = '["never","seen"]'  # It will do for an entity of one column, or of two.
AWKWARD_ENTITIES = ["7", "007", 'a,"b"', "caf\u00e9", " spaced "]
serial_numbers = itertools.count()


def feature(name, aggregate="count", windows=("1h", "30d"), **settings):
    return {"name": name, "aggregate": aggregate, "windows": list(windows), **settings}


def defining(*features, entity="post", time="time", **settings):
    return {"entity": entity, "time": time, "features": list(features), **settings}


def every_aggregate(column, windows):
    aggregates = "count", "sum", "min", "max", "avg", "variance", "first", "last"
    return [feature(name, name, windows, column=column) for name in aggregates]


SIMPLE = defining(feature("n"), feature("total", "sum", column="value"))
THOROUGH = defining(
    *every_aggregate("value", ["1m", "1h", "1d", "7d", "30d"]),
    feature("likes", windows=["3h", "2w"], where={"action": "like"}),
    feature("odd_hop", "max", ["20m", "5d"], column="value", hop="7m"),
    feature("fine", "avg", ["7d"], column="value", hop="1m", where={"paid": True, "stars": 3}),
    feature("blank", windows=["150d"], where={"value": None}),
    feature("actions", windows=["1d"], column="action", since="2024-02-29T12:00:00"),
)


def random_events(count, seed=0, entities=30):
    """In no order. Many are recent, share an instant, or lie on either side of a hop's edge."""
    source = random.Random(seed)
    names = [*AWKWARD_ENTITIES, *(f"p{n}" for n in range(entities))]

    def event():
        time = END - source.randrange(source.choice([3 * MINUTE, 2 * HOUR, 2 * DAY, 45 * DAY]))
        if source.random() < 0.4:
            time -= time % source.choice(HOPS) + source.randrange(2)
        return {
            "post": names[int(len(names) * source.random() ** 3)],
            "time": source.choice([time, time_text(time)]),
            "value": source.choice([None, source.randint(-9, 9), source.uniform(-1e3, 1e6)]),
            "action": source.choice(["like", "Like", "view", None]),
            "paid": source.choice([True, "TRUE", False]),
            "stars": source.choice([3, 3.0, 4]),
        }

    return [event() for _ in range(count)]


def event(post="a", time=END, value=1):
    return {"post": post, "time": time, "value": value}


def as_csv(events):
    text = io.StringIO()
    table = csv.DictWriter(text, events[0], lineterminator="\n")
    table.writeheader()
    table.writerows(events)
    return text.getvalue().encode()


def saved(content, suffix=".jsonl"):
    """A new file, of bytes, definitions or events."""
    if isinstance(content, dict):
        content, suffix = json.dumps(content).encode(), ".json"
    if isinstance(content, list):
        content = as_csv(content) if suffix == ".csv" else json_lines(content)
    path = Path(f"file{next(serial_numbers)}{suffix}")
    path.write_bytes(content)
    return path


def words(command, table, store=None):
    return "features", command, store or programs.default_store, table


def define(definitions, *arguments, table="t", **options):
    return cobble(*words("define", table), saved(definitions), *arguments, **options)


def ingest(events, *arguments, table="t", **options):
    """`events` is a list of them, or names a source."""
    source = saved(events) if isinstance(events, list) else events
    return cobble(*words("ingest", table), source, *arguments, **options)


def start_tiler(source="-", *arguments):
    return Daemon(*words("ingest", "t"), source, "--batch-age", "10ms", *arguments)


def get(entities, *arguments, source=None, table="t", at="latest", **options):
    listed = "\n".join(entities).encode()
    arguments = "--keys", "-", *(("--at", at) if at else ()), *arguments
    return cobble(*words("get", table, source), *arguments, send=listed, **options)


def read(name, entity="a", **options):
    return get([entity], **options).lines[0]["features"][name]


def await_count(events):
    """Until the feature `n` has all these events, or more."""
    posts = {event["post"] for event in events}
    wanted = sum(line["features"]["n_30d"] for line in expected_lines(Model(SIMPLE, events)))
    wait_until(lambda: sum(line["features"]["n_30d"] for line in get(posts).lines) >= wanted)


def set_aside():
    return status()["set_aside"]


def expected_lines(model, after=1):
    return model.lines([(entity, model.newest + after) for entity in [*model.entities, NEVER_SEEN]])


def assert_serves(model, *sources, table="t", afters=(1,)):
    """Every entity, at each of those times after the newest event."""
    for after in afters:
        expected = expected_lines(model, after)
        at = "latest" if after == 1 else time_text(model.newest + after)
        for source in sources or [None]:
            found = get([line["entity"] for line in expected], source=source, table=table, at=at)
            assert_lines_agree(found.lines, expected)


def assert_holds(events, *sources, definitions=SIMPLE, table="t"):
    assert_serves(Model(definitions, events), *sources, table=table)


def history(definitions, files, rows, *arguments, **options):
    arguments = *files, "--rows", rows, *arguments
    return cobble("features", "history", saved(definitions), *arguments, **options)
