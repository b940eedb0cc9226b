"""Commits that are interrupted, raced or made from batches of another shape."""

import pytest

from clusters import read
from programs import (
    Process,
    build,
    cobble,
    dump,
    load,
    start_load,
    start_replace,
    status,
    wait_until,
)
from proxies import Gate
from samples import random_rows

OLD, NEW = random_rows(100, 100), random_rows(100, 100, seed=1)
UPDATE = b"INSERT INTO updates"  # The last statement of a transaction that changes a table.


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("step", ["load", "begin", "stage", "go live", "split"])
def test_an_update_whose_connection_breaks_at_commit_lands_once(cluster, step, lost):
    load(OLD, "--partitions", 1)
    proxy, passing = cluster.postgres_proxy(), {"stage": 1, "go live": 2}.get(step, 0)
    proxy.on_commit(UPDATE, proxy.lose_request if lost == "request" else proxy.lose_reply, passing)
    replacing = step not in ("load", "split")
    if step == "split":
        assert cobble("split", proxy.store, "t").commit == 2
    else:
        assert load(NEW, *["--replace"] * replacing, store=proxy.store).commit == 2

    table = cluster.tables()["t"]
    assert proxy.losses == 1 and dump() == (OLD if step == "split" else NEW)
    assert (table.commit, table.live.number, table.bits) == (2, 1 + replacing, step == "split")


def test_a_load_waits_out_a_restart_of_postgresql(cluster, postgres):
    load(OLD)
    loading = start_load(NEW, "--format", "jsonl")
    wait_until(lambda: cluster.sql("TABLE intents"))
    with postgres.down():
        loading.end_input()
    assert loading.finish().commit == 2
    assert dump() == NEW


@pytest.mark.parametrize("first", ["abort", "go live"])
def test_of_an_abort_and_a_going_live_that_race_exactly_one_happens(cluster, first):
    cluster.start(nodes=2)
    load(OLD)
    proxy, gate = cluster.postgres_proxy(), Gate()
    is_abort = first == "abort"

    if is_abort:  # Each time, the first is held at its COMMIT until the second waits for its lock.
        replacing = start_replace(NEW)
        proxy.on_commit(UPDATE, gate.hold)
        aborting = Process("cobble", "abort", proxy.store, "t")
        gate.await_arrival()
        replacing.end_input()
    else:
        proxy.on_commit(UPDATE, gate.hold, passing=2)
        replacing = start_load(NEW, "--replace", store=proxy.store).end_input()
        gate.await_arrival()
        aborting = Process("cobble", "abort", cluster.store, "t")
    wait_until(lambda: cluster.sql("SELECT FROM pg_locks WHERE NOT granted"))
    gate.open()

    aborting.finish(status=0 if is_abort else 1)
    replacing.finish(status=1 if is_abort else 0)
    rows = OLD if is_abort else NEW
    assert dump() == read(cluster.router, rows) == rows
    assert all(cluster.holds(node, rows) for node in cluster.nodes)
    assert status()["building"] is None


def test_a_new_version_goes_live_only_when_replicas_hold_it(s3_cluster):
    cluster = s3_cluster.start(nodes=0, router=False)
    s3, gate = cluster.s3_proxy(), Gate()
    cluster.add_node(variables=s3.variables)
    cluster.router = cluster.add_router()
    load(OLD)
    s3.answer = lambda request: (gate.hold(), request.pass_on())
    replacing = start_load(NEW, "--replace").end_input()
    gate.await_arrival()
    assert status()["commit"] == 1 and read(cluster.router, OLD) == OLD
    gate.open()
    assert replacing.finish().commit == 2
    assert read(cluster.router, NEW) == NEW


def test_a_page_that_is_taken_down_stays_down_through_a_rebuild_and_a_rollback(cluster):
    cluster.start(nodes=2, merger=True)
    pages = [b"during", b"after"]
    load(dict.fromkeys(pages, b"old"))
    replacing = start_replace(dict.fromkeys(pages, b"new"))
    cobble("delete", cluster.store, "t", "during")
    cobble("merge", cluster.store, "t")
    replacing.finish()
    assert read(cluster.router, pages) == {b"during": None, b"after": b"new"}
    cobble("delete", cluster.store, "t", "after")
    cobble("rollback", cluster.store, "t")
    assert read(cluster.router, pages) == dict.fromkeys(pages)


def test_batches_built_for_other_partition_counts_are_placed_rightly(cluster):
    cluster.start(nodes=2)
    load({}, "--partitions", 4, "--replicas", 1)
    for partitions, rows in (1, OLD), (64, NEW):
        build(partitions, rows, "--partitions", partitions)
        cobble("publish", cluster.store, "t", partitions)
        assert read(cluster.router, rows) == dump() == rows
    assert "already has 4 partitions" in load(OLD, "--partitions", 8, status=1).err


def test_one_batch_published_to_two_tables_and_two_clusters_belongs_to_each(make_cluster):
    build("out", OLD)
    other, cluster = make_cluster(), make_cluster(grace=1)
    for store, table in (other.store, "t"), (cluster.store, "kept"), (cluster.store, "t"):
        assert cobble("publish", store, table, "out").commit == 1

    cluster.add_merger()
    load(NEW)
    cobble("merge", cluster.store, "t")
    wait_until(lambda: cluster.objects() == cluster.segments())
    assert dump(other.store) == dump(table="kept") == OLD
