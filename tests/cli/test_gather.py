"""One load from several processes: `cobble gather` and `cobble upload`."""

import json
import os

import pytest

import programs
from dynamo import export_lines, load_items
from pages import by_url, dump_pages, random_page
from programs import Process, cobble, dump, encode_rows, json_lines, load, run, status, wait_until
from samples import random_rows
from second_reader import partition_of

ROWS = random_rows(100, 100)


def halves(rows):
    return [{k: v for k, v in rows.items() if partition_of(k, 1) == half} for half in (0, 1)]


class Gather(Process):
    def __init__(self, count, *arguments, table="t", **options):
        super().__init__(
            "cobble", "gather", programs.default_store, table, count, *arguments, **options
        )
        self.settings = json.loads(self.popen.stdout.readline())
        self.intent = self.settings.pop("intent")

    def start_upload(self, *arguments, **options):
        settings = (f"--{name}={value}" for name, value in self.settings.items())
        words = "upload", programs.default_store, self.intent, "-", *settings, *arguments
        return Process("cobble", *words, **options)

    def upload(self, rows, *arguments, status=0, **options):
        text = encode_rows(rows) if isinstance(rows, dict) else json_lines(rows)
        return self.start_upload(*arguments, **options).finish(status, text)

    def conclude(self, *uploads, status=0):
        return self.finish(status, b"".join(upload.out for upload in uploads))


def test_only_the_parts_given_are_committed_and_deletes_reach_the_kept_version(store):
    load({b"key-1": b"old", b"old": b"1"})
    gather = Gather(3, "--replace")
    load({b"key-2": b"meanwhile"})
    low, high = halves(ROWS | {b"key-1": None})
    gather.upload(dict.fromkeys(low, b"an attempt that lost"))
    parts = gather.upload(high), gather.upload({}), gather.upload(low)
    assert dump() == {b"key-1": b"old", b"old": b"1", b"key-2": b"meanwhile"}
    assert gather.conclude(*parts).commit == 3
    assert dump() == {k: v for k, v in ROWS.items() if k != b"key-1"} | {b"key-2": b"meanwhile"}
    run("cobble-verify", store)
    cobble("rollback", store, "t")
    assert dump() == {b"old": b"1", b"key-2": b"meanwhile"}


def test_parts_that_do_not_make_one_load_commit_nothing():
    load({b"a": b"1"})
    low, high = halves(ROWS)
    other = Gather(1)
    foreign = other.upload(high)
    for words, parts in [
        ("has 1 part and not 2", lambda g: [g.upload(low)]),
        ("has 3 parts and not 2", lambda g: [g.upload(low), g.upload(high), g.upload({})]),
        ("overlap", lambda g: [g.upload(low), g.upload(low)]),
        ("line 2: it was uploaded under another intent", lambda g: [g.upload(low), foreign]),
        ("another --kind", lambda g: [g.upload([random_page("a", 1)], "--kind=pages")]),
    ]:
        gather = Gather(2)
        assert words in gather.conclude(*parts(gather), status=1).err
    assert "not a line that" in other.finish(1, b'{"part":["AAAA"]}').err
    assert (status()["commit"], dump(), os.listdir("store/work")) == (1, {b"a": b"1"}, [])


def test_what_was_meant_for_another_cluster_is_refused(make_cluster):
    other = make_cluster()
    theirs = Gather(1)
    foreign = theirs.upload(ROWS)
    cluster = make_cluster()
    assert "intent" in theirs.upload(ROWS, status=1).err  # Now to the second cluster.
    assert "another intent" in Gather(1).conclude(foreign, status=1).err
    assert not cluster.objects() and not cluster.segments()
    assert theirs.conclude(foreign).commit == 1 and dump(other.store) == ROWS


def test_an_export_cannot_be_uploaded_past_the_check_of_its_key():
    item = {"user": {"S": "ada"}, "movie": {"N": "13"}}
    load_items([item], "user", table="t")
    uploading = Gather(1).start_upload("--format=dynamodb", "--key=movie")
    assert "`cobble load`" in uploading.finish(2, export_lines([{"Item": item}])).err


def test_the_parts_of_pages_must_agree_on_their_models():
    first, second = (url.decode() for half in halves(ROWS) for url in list(half)[:1])
    pages = [random_page(first, 2, a=3), random_page(second, 2, b=4)]
    gather = Gather(2, "--kind=pages", "--precision=f16", table="p")
    gather.conclude(*(gather.upload([page]) for page in pages))
    assert dump_pages() == by_url(pages) and status()["models"] == {"a": 3, "b": 4}

    gather = Gather(2, table="p")
    parts = (
        gather.upload([random_page(first, 1, c=3)]),
        gather.upload([random_page(second, 1, c=4)]),
    )
    assert "dimensions" in gather.conclude(*parts, status=1).err


def test_an_upload_that_comes_late_is_refused(store):
    gather = Gather(1)
    straggler = gather.start_upload("--format=jsonl").feed(encode_rows(random_rows(100, 10_000)))
    gather.conclude(gather.upload(ROWS))
    assert "has ended" in straggler.finish(1).err
    assert "has ended" in gather.upload({}, status=1).err
    assert dump() == ROWS


def test_an_upload_holds_no_connection_while_it_sorts(cluster):
    gather, proxy = Gather(1), cluster.postgres_proxy()
    programs.default_store = proxy.store
    uploading = gather.start_upload().feed(encode_rows(rows := random_rows(100, 10_000)))
    wait_until(lambda: not proxy.clients)
    assert gather.conclude(uploading.finish()).commit == 1 and dump() == rows


@pytest.mark.parametrize("survives", [True, False], ids=["committed", "gatherer silent"])
def test_collection_spares_uploads_while_the_gatherer_lives_and_then_takes_the_unused(
    s3_cluster, survives
):
    cluster, own = s3_cluster, s3_cluster.s3_proxy()
    cluster.add_merger()
    gather = Gather(1, variables=own.variables)
    os.mkdir("elsewhere")
    _, part = (gather.upload(ROWS, variables={"TMPDIR": "elsewhere"}) for _ in range(2))
    [[now]] = cluster.sql("SELECT now()")
    wait_until(lambda: cluster.sql("SELECT FROM store WHERE merger_seen_at > %s", now))
    assert len(cluster.objects()) == 2

    if survives:
        assert gather.conclude(part).commit == 1 and dump() == ROWS and not own.requests
    else:
        with gather.paused():
            cluster.sql("UPDATE store SET lease = '1 ms'")
            wait_until(lambda: not cluster.sql("SELECT FROM intents"))
        assert "collected" in gather.conclude(part, status=1).err
    wait_until(lambda: cluster.objects() == cluster.segments())
    assert len(cluster.objects()) == survives
