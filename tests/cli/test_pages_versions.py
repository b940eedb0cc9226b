"""A table's kind and models, through each command that changes or copies it."""

import functools

from pages import by_url, dump_pages, load_pages, random_page, select, selection_of
from programs import (
    Process,
    build,
    cobble,
    json_lines,
    load,
    publish,
    run,
    status,
    wait_until,
)
from second_reader import read_manifest


def build_pages(directory, pages, *arguments):
    run("cobble-build", directory, "-", "--kind", "pages", *arguments, send=json_lines(pages))


publish_pages = functools.partial(publish, table="p")


def models(store="store"):
    return read_manifest(store)["p"].live.models


def test_a_model_keeps_its_dimension_across_loads_and_batches(store):
    narrow, wide = random_page("narrow", 2, m=2), random_page("wide", 2, m=3)
    build_pages("narrow", [narrow])
    build_pages("wide", [wide])
    words = 'the embeddings have 3 dimensions, but model "m" has 2'
    assert f'"wide": {words}' in publish_pages("narrow", "wide", status=1).err
    publish_pages("narrow")
    assert words in publish_pages("wide", status=1).err
    assert f"line 1: {words}" in load_pages([wide], status=1).err
    assert dump_pages() == {"narrow": narrow}


def test_a_batch_that_is_skipped_as_published_brings_no_model():
    for name, dimensions in ("old", {"m": 2, "retired": 1}), ("new", {"m": 3}), ("more", {"m": 3}):
        build_pages(name, [random_page(name, 1, **dimensions)])
    publish_pages("old")
    publish_pages("new", "--replace")
    publish_pages("old", "more")
    assert (dump_pages().keys(), models()) == ({"new", "more"}, {"m": 3})


def test_of_two_loads_that_disagree_on_a_dimension_the_later_commit_fails():
    load_pages([])
    replacing = Process("cobble", "load", "store", "p", "-", "--replace", "--format", "jsonl")
    replacing.feed(json_lines([random_page("bulk", 1, m=3)]))
    wait_until(lambda: status()["building"])
    load_pages([random_page("meanwhile", 1, m=2)])
    assert 'model "m" has 2' in replacing.finish(status=1).err
    assert (dump_pages().keys(), models()) == ({"meanwhile"}, {"m": 2})


def test_a_table_keeps_its_kind():
    load({b"a": b"1"})
    load_pages([])
    build_pages("pages", [random_page("a", 1)])
    build("bytes", {b"a": b"2"})
    for replace in [], ["--replace"]:
        assert "holds bytes, not pages" in publish("pages", *replace, status=1).err
        assert "holds pages, not bytes" in publish_pages("bytes", *replace, status=1).err
        assert "holds bytes, not pages" in load({}, "--kind", "pages", *replace, status=1).err
    assert "holds pages, not bytes" in load({}, "--kind", "bytes", table="p", status=1).err
    assert '"bytes" holds bytes, but "pages"' in publish("pages", "bytes", table="n", status=1).err


def test_models_follow_their_version_through_merge_backup_restore_and_rollback(store):
    old = [random_page(f"old-{n}", 3, 500, seed=n, m=2, retired=4) for n in range(3)]
    new = [random_page(f"new-{n}", 3, 500, seed=n, m=3) for n in range(3)]
    load_pages(old, "--compress", "zstd", "--precision", "f16")
    load_pages(new[:2], "--replace")
    cobble("load", store, "p", "-", send=json_lines(new[2:]))
    cobble("delete", store, "p", "new-0", "old-0")
    cobble("merge", store, "p")
    cobble("backup", store, "backup")
    cobble("restore", "backup", "restored")
    run("cobble-verify", "restored")

    table = read_manifest("restored")["p"]
    assert (table.precision, table.live.models) == ("f16", {"m": 3})
    assert dump_pages() == dump_pages("restored") == by_url(new[1:])
    assert select("restored", ["new-2"], [1, 2, 3]).lines == [
        selection_of(new[2], [1, 2, 3], model="m")
    ]
    cobble("rollback", "restored", "p")
    assert (dump_pages("restored"), models("restored")) == (by_url(old[1:]), {"m": 2, "retired": 4})


def test_a_cluster_selects_by_the_models_of_its_live_version(cluster):
    source = cluster.start(nodes=1, router=False).nodes[0].source
    old, new = random_page("a", 3, old=2), random_page("a", 3, new=3)
    load_pages([old])
    load_pages([new], "--replace")
    assert select(source, "a", [1, 2, 3]).lines == [selection_of(new, [1, 2, 3], model="new")]
    cobble("rollback", cluster.store, "p")
    assert select(source, "a", [1, 2]).lines == [selection_of(old, [1, 2], model="old")]
