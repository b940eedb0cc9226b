"""`--format dynamodb`."""

import base64
import decimal
import gzip
import json
import random
import struct
from pathlib import Path

import pytest

from dynamo import SCHEMA_KEYS, change, export_lines, load_export, load_items, write_export
from pillars import dump_pages
from programs import cobble, dump, load, run
from second_reader import partition_of

KEY = "--key", "user", "--key", "n"


def stored(table="items"):
    rows = dump(table=table)
    return {key.decode(): json.loads(rows[key]) for key in rows.keys() - set(SCHEMA_KEYS)}


class History:
    """A table that is written at random, once a second."""

    def __init__(self, seconds, keys, padding=0):
        chance, self.writes = random.Random(1), []
        for time in range(seconds):
            n = chance.randrange(keys)
            key = {"user": {"S": f"u{n % 7}"}, "n": {"N": str(n)}}
            item = key | {"at": {"N": str(time)}, "pad": {"S": "x" * padding}}
            self.writes.append(
                (f'["u{n % 7}","{n}"]', time, key, chance.choice([item, item, None]))
            )

    def latest(self, since, until):
        return {name: rest for name, *rest in self.writes[since:until]}

    def table(self, until):
        return {name: item for name, (_, _, item) in self.latest(0, until).items() if item}

    def full(self, name, until):
        return write_export(name, [{"Item": item} for item in self.table(until).values()], until)

    def incremental(self, name, since, until):
        lines = [change(*write) for write in self.latest(since, until).values()]
        return write_export(name, lines, until, since)


def test_exports_apply_in_the_order_of_time():
    history, chance = History(400, 60), random.Random(2)
    exports = [history.full("z", 100)]
    for name, since, until in ("y", 90, 200), ("b", 200, 300), ("x", 250, 400), ("a", 300, 310):
        exports.append(history.incremental(name, since, until))
    folders = [folder for folder, _ in exports]
    files = [file for _, its in exports for file in its]

    for paths in folders, files, folders, files:
        load_export(*chance.sample(paths, len(paths)), *KEY, "--replace")
        assert stored() == history.table(400)
    joined = b"".join(file.read_bytes() for file in reversed(files))
    load_export("-", *KEY, "--replace", send=joined)
    assert stored() == history.table(400)

    history.full("older", 20)  # What it alone holds must not come back.
    load_export("bucket", *KEY, "--replace")
    assert stored() == history.table(400)

    for folder in folders[:3]:
        load_export(folder, *KEY, table="steps")
    assert stored("steps") == history.table(300)


@pytest.mark.threads
def test_order_holds_across_threads_and_spills():
    history = History(900, 400, padding=40_000)
    files = history.incremental("b", 450, 900)[1] + history.incremental("a", 0, 450)[1]
    run("cobble-build", "batch", *files, "--format=dynamodb", *KEY, "--threads=2", "--memory=32M")
    cobble("publish", "store", "items", "batch")
    assert stored() == history.table(900)


def test_keys_are_spelled_by_value():
    chance = random.Random(3)
    numbers = {"0": "-0.0e5", "1": "+01.00", "0.5": ".5", "5": "5.", "9" * 38: "9" * 38}
    for power in -130, 88, *(chance.randint(-45, 45) for _ in range(200)):
        digits = chance.randrange(1, 10 ** chance.randint(1, 38)) * chance.choice([1, -1])
        number = decimal.Decimal(f"{digits}e{power}")
        numbers[format(number.normalize(decimal.Context(prec=38)), "f")] = str(number)
    loaded = load_items([{"k": {"N": text}} for text in numbers.values()], "k")
    assert f"loaded {len(numbers)} rows: {len(numbers)} values" in loaded.err
    assert stored() == {key: {"k": {"N": text}} for key, text in numbers.items()}

    load_items([{"s": {"S": 'é"'}, "b": {"B": "/x=="}}], "s b", table="two")
    assert list(stored("two")) == ['["é\\"","/w=="]']
    assert dump(table="two")[SCHEMA_KEYS[1]] == b'{"s":"S","b":"B"}'
    assert len({partition_of(key, 24) for key in SCHEMA_KEYS}) == 1


def test_bad_lines():
    key = {"k": {"N": "1"}}
    bad = [
        ({"Item": {"j": {"N": "1"}}}, 'there is no "k" (found "j")'),
        ({"Item": {"k": {"S": "1"}}}, "its type is S, but was N before"),
        ({"Item": {"k": {"BOOL": True}}}, "a key's is S, N or B"),
        ({"Item": {"k": {"N": "1" * 39}}}, "more than 38"),
        ({"Item": {"k": {"N": "1e126"}}}, "range"),
        ({"Item": {"k": {"N": "1e-131"}}}, "range"),
        ({"Item": {"k": {"N": "1,5"}}}, "is not a number"),
        ({"Item": {"k": {"N": 1}}}, "type N"),
        ({"Item": key | {"a": "plain"}}, 'attribute "a": it must be an object'),
        ({"Item": key | {"a": {"L": [{"M": {"b": {"B": "?"}}}]}}}, 'element 0: attribute "b"'),
        ({"Item": key | {"a": {"NS": [1]}}}, "type NS"),
        (key, 'this one has "k"'),
        ({"Keys": key}, '"Metadata"'),
        (change(1, key) | {"newImage": key}, '"newImage"'),
        (change(1, key, {"k": {"N": "2"}}), "another key"),
        (change(1, key | {"sort": {"S": "a"}}), "give a --key for each"),
    ]
    Path("a.json").write_bytes(export_lines([{"Item": key}, *(line for line, _ in bad)]))
    assert "a.json line 2: the key: " in load_export("a.json", "--key=k", status=1).err
    cobble("dump", "store", "items", status=1)

    load_export("a.json", "--key=k", "--rejects=rejects")
    assert stored() == {"1": key}
    rejects = map(json.loads, Path("rejects").read_text().splitlines())
    for number, (reject, (_, cause)) in enumerate(zip(rejects, bad, strict=True), 2):
        assert reject["line"] == number and cause in reject["error"]


def test_faults_of_a_whole_export_change_nothing():
    history = History(100, 30)
    folder, files = history.full("full", 50)
    load_export(folder, *KEY)

    def refusal(*arguments):
        return load_export(*arguments, "--rejects=rejects", status=1).err

    assert "partition key with --key" in refusal(folder)
    assert "sort key with a second --key" in refusal(folder, "--key=user")
    assert "no --value" in refusal(folder, *KEY, "--value=at")
    assert "only data files" in refusal(folder, files[0], *KEY)
    assert "has no manifest-summary.json" in refusal(folder / "data", *KEY)
    assert "10.000 seconds before" in refusal(folder, history.incremental("late", 60, 99)[0], *KEY)
    assert "different tables" in refusal(folder, write_export("o", [], tableId="other")[0], *KEY)
    assert "Amazon Ion" in refusal(write_export("ion", [], outputFormat="ION")[0], *KEY)
    Path("a.ion.gz").write_bytes(gzip.compress(b'$ion_1_0 {Item:{n:1.,user:"a"}}\n'))
    assert "a.ion.gz is in Amazon Ion" in refusal("a.ion.gz", *KEY)
    assert "lists 0 items, but" in refusal(write_export("short", [], itemCount=5)[0], *KEY)

    folder, files = history.full("newer", 100)
    text = gzip.decompress(files[2].read_bytes())
    files[2].write_bytes(gzip.compress(text.replace(b'"pad"', b'"bad"')))
    assert "newer-2.json.gz does not have the MD5" in refusal(folder, *KEY)
    files[2].write_bytes(gzip.compress(text.split(b"\n", 1)[1]))
    assert "items, but manifest-files.json says" in refusal(folder, *KEY)
    files[2].unlink()
    assert 'line 3: the data file "newer-2.json.gz"' in refusal(folder, *KEY)
    (folder / "manifest-summary.json").unlink()
    assert "not finished" in refusal("bucket", *KEY)
    assert stored() == history.table(50)


def test_a_table_keeps_to_one_key(store):
    key = {"user": {"S": "a"}, "n": {"N": "1"}}
    load_items([key], "user n")
    load({b"later": b"{}"}, table="items")
    folder, _ = write_export("delete", [change(1, key)], 10, 0)
    swapped = "--key=n", "--key=user"
    assert 'with the key {"user":"S","n":"N"}' in load_export(folder, *swapped, status=1).err
    assert "no values" in load_export(folder, *KEY, "--replace", status=1).err

    retyped = export_lines([{"Item": key | {"n": {"S": "1"}}}])
    run("cobble-build", "batch", "-", "--format=dynamodb", *KEY, send=retyped)
    assert "cannot share a table" in cobble("publish", store, "items", "batch", status=1).err
    assert stored() == {'["a","1"]': key, "later": {}}
    load_export(folder, *KEY)
    assert stored() == {"later": {}}


def test_pages_and_pillar_unwrap(pillar):
    def page(url, embedding):
        passage = {"M": {"text": {"S": "words"}, "embedding": embedding}}
        more = {"tags": {"SS": ["a"]}, "ranks": {"NS": ["1" * 38]}, "none": {"NULL": True}}
        return {"url": {"S": url}, "passages": {"L": [passage]}, "m": {"M": more}}

    listed = {"L": [{"N": ".5"}, {"N": "-2E0"}]}
    packed = {"B": base64.b64encode(struct.pack("<2f", 0.5, -2)).decode()}
    write_export("full", [{"Item": page(url, listed)} for url in "ab"])
    changes = change(1, {"url": {"S": "b"}}), change(2, {"url": {"S": "c"}}, page("c", packed))
    write_export("changes", changes, 10, 0)
    plain = {
        "passages": [{"text": "words", "embedding": [0.5, -2]}],
        "m": {"tags": ["a"], "ranks": [int("1" * 38)], "none": None},
    }
    expected = {url: {"url": url} | plain for url in "ac"}

    load_export("bucket", "--kind=pages", table="loaded")
    assert dump_pages(table="loaded") == expected
    pillar("put", "bucket", "--format=dynamodb")
    assert pillar.deliver() == expected

    flagged = export_lines([{"Item": {"url": {"S": "a"}, "delete": {"BOOL": True}}}])
    assert '"delete"' in load_export("-", table="loaded", send=flagged, status=1).err
