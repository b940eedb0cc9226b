"""The merger: what it merges, what it deletes, and what it spares."""

import json
from pathlib import Path

from clusters import read
from programs import (
    MIB,
    Process,
    cobble,
    decode_rows,
    dump,
    load,
    run,
    start_load,
    start_replace,
    status,
    wait_until,
)
from proxies import Gate, S3Request
from samples import random_rows

OLD, NEW = random_rows(100, 100), random_rows(100, 100, seed=1)


def await_a_round_of_collection(cluster):
    """A round notes the time as it begins, so the second note shows that the first has ended."""
    for _ in range(2):
        [[now]] = cluster.sql("SELECT now()")
        wait_until(lambda t=now: cluster.sql("SELECT FROM store WHERE merger_seen_at > %s", t))


def await_collection_past_grace(cluster):
    graced = "SELECT FROM objects WHERE retired > 0 AND delete_after > now()"
    wait_until(lambda: not cluster.sql(graced))
    await_a_round_of_collection(cluster)


def test_two_mergers_bound_the_runs_and_delete_exactly_what_no_version_needs(s3_cluster):
    cluster = s3_cluster.start(nodes=1, merger=True)
    cluster.init(grace=1)
    second = cluster.add_merger()
    load(OLD, "--partitions", 2)
    load(NEW, "--replace")
    rows = dict(NEW)
    for seed in range(20):
        load(batch := random_rows(10, 100, seed))
        rows |= batch

    wait_until(lambda: status()["runs"] <= 12 and cluster.objects() == cluster.segments())
    assert read(cluster.router, rows) == dump() == rows
    run("cobble-verify", cluster.store)
    assert "failed" not in cluster.merger.stop().err + second.stop().err
    cobble("rollback", cluster.store, "t")
    assert dump() == OLD


def test_an_unused_object_is_kept_for_the_grace_period(cluster):
    load(OLD)
    load(NEW)
    before = cluster.objects()
    cobble("merge", cluster.store, "t")
    cluster.init(grace=1)  # For objects retired from now on, which show that collection has run.
    merged = cluster.segments()
    load(OLD)
    cobble("merge", cluster.store, "t")
    cluster.add_merger()
    wait_until(lambda: not merged & cluster.objects())
    assert before <= cluster.objects()


def test_a_running_dump_keeps_its_objects(make_cluster):
    cluster, rows = make_cluster(grace=1), random_rows(16, MIB // 2)
    cluster.add_merger()
    load(rows)
    needed = cluster.segments()
    dumping = Process("cobble", "dump", cluster.store, "t", bufsize=0)
    first_byte = dumping.popen.stdout.read(1)  # It now waits on a full pipe.

    load(dict.fromkeys(rows, b"new"))
    cobble("merge", cluster.store, "t")
    await_collection_past_grace(cluster)
    printed = first_byte + dumping.finish().out
    assert decode_rows([json.loads(line) for line in printed.splitlines()]) == rows
    wait_until(lambda: not needed & cluster.objects())


def test_a_running_backup_keeps_its_objects(s3_cluster):
    cluster, s3, gate = s3_cluster, s3_cluster.s3_proxy(), Gate()
    cluster.init(grace=1)
    load(OLD, "--partitions", 1)
    needed = cluster.segments()
    s3.answer = lambda request: (gate.hold(), request.pass_on())
    backing_up = Process("cobble", "backup", cluster.store, "backup", variables=s3.variables)
    gate.await_arrival()

    load(NEW)
    cobble("merge", cluster.store, "t")
    cluster.add_merger()
    await_collection_past_grace(cluster)
    gate.open()
    backing_up.finish()
    assert dump("backup") == OLD
    wait_until(lambda: not needed & cluster.objects())


def test_a_writer_paused_until_its_upload_is_collected_starts_again(s3_cluster):
    cluster, s3, gate = s3_cluster, s3_cluster.s3_proxy(), Gate()
    cluster.add_merger()

    def store_then_wait(request):
        reply = request.forward()
        gate.hold()
        request.reply(*reply)

    s3.answer = store_then_wait
    loading = start_load(OLD, variables=s3.variables).end_input()
    gate.await_arrival()
    with loading.paused():
        gate.open()
        [collected] = cluster.objects()
        cluster.init(lease=1)
        wait_until(lambda: not cluster.objects())
        cluster.init(lease=60)

    assert loading.finish().commit == 1 and "starting again" in loading.err
    assert collected not in cluster.segments() and dump() == OLD


def test_an_upload_that_lands_after_its_collection_is_swept_again(s3_cluster):
    cluster, s3, gate = s3_cluster, s3_cluster.s3_proxy(), Gate()
    s3.answer = lambda request: (gate.hold(), request.forward())
    loading = start_load(OLD, variables=s3.variables).end_input()
    gate.await_arrival()
    loading.kill()
    cluster.init(lease=1, grace=1)

    [upload] = s3.paths("PUT")
    catalogue = cluster.postgres_proxy()
    catalogue.on_commit(b"now() - abandoned_at", catalogue.lose_reply)
    merger = cluster.add_merger(catalogue.store)

    def was_swept_thrice():
        cluster.sql("UPDATE objects SET delete_after = now() WHERE retired = 0")
        return cluster.s3.paths("DELETE").count(upload) >= 3

    wait_until(was_swept_thrice)
    with merger.paused():
        assert catalogue.losses == 1
        gate.open()
        wait_until(cluster.objects)
    wait_until(lambda: not cluster.objects())

    age = "UPDATE objects SET abandoned_at = now() - interval '8 days', delete_after = now()"
    wait_until(lambda: not cluster.sql(f"{age} RETURNING id"))


def test_a_killed_replace_is_dropped_with_its_files(cluster):
    load(OLD)
    start_replace(NEW).kill()
    cluster.init(lease=1)
    cluster.add_merger()
    wait_until(lambda: not cluster.tables()["t"].building)
    cluster.init(lease=60)
    assert load(NEW, "--replace").commit == 2
    assert not list(Path().glob("cobble-*/*"))


def test_an_object_that_could_not_be_deleted_is_not_forgotten(s3_cluster):
    cluster = s3_cluster
    cluster.init(grace=1)
    load(OLD, "--partitions", 1)
    load(NEW)
    cobble("merge", cluster.store, "t")
    cluster.init(lease=1)
    cluster.s3.answer = lambda request: request.refuse(403)
    cluster.add_merger().await_log("has failed.*403")
    cluster.s3.answer = S3Request.pass_on
    wait_until(lambda: cluster.objects() == cluster.segments())


def test_a_full_merge_ends_although_a_writer_goes_on(s3_cluster):
    load({b"a": b"1"}, "--partitions", 1)
    load({b"a": None})
    load({b"b": b"2"})
    s3 = s3_cluster.s3_proxy()

    def write_during_each_upload(request):
        if request.command == "PUT" and len(s3.paths("PUT")) < 5:
            load({b"c": b"3"})
        request.pass_on()

    s3.answer = write_during_each_upload
    cobble("merge", s3_cluster.store, "t", variables=s3.variables)
    assert len(s3.paths("PUT")) == 1
    [runs] = s3_cluster.tables()["t"].live.partitions.values()
    assert [(each.first_commit, each.last_commit) for each in runs] == [(1, 3), (4, 4)]
