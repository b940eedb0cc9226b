"""Catalogues that are absent, newer, out of date or out of reach, and text that looks like SQL."""

import shutil
from pathlib import Path

import pytest

from clusters import read, steady_reads
from programs import Daemon, cobble, dump, load, wait_until
from proxies import Gate
from samples import random_rows

OLD, NEW = random_rows(100, 100), random_rows(100, 100, seed=1)
COMMANDS = [
    "load {} t /dev/null",
    "status {}",
    "drain {} node",
    "node {} new-node --listen 127.0.0.1:0",
    "router {} --listen 127.0.0.1:0",
    "controller {}",
    "merger {}",
]


def files_of(node):
    return {path: path.read_bytes() for path in node.directory.rglob("*") if path.is_file()}


def test_init_can_be_repeated_but_does_not_move_the_objects(cluster):
    load(OLD)
    assert cluster.init("--objects", cluster.objects_url).lines == [{"store_id": cluster.id.hex()}]
    elsewhere = "--objects", f"{cluster.objects_url}-2"
    assert "already keeps" in cobble("cluster", "init", cluster.store, *elsewhere, status=1).err
    assert dump() == OLD


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE store SET schema_version = schema_version + 1", "upgrade CobbleDB"),
        ("DROP SCHEMA cobble CASCADE", "`cobble cluster init` makes one"),
    ],
    ids=["newer", "absent"],
)
def test_every_command_refuses_a_newer_or_absent_catalogue(cluster, change, words):
    cluster.sql(change)
    for command in COMMANDS:
        assert words in cobble(*command.format(cluster.store).split(), status=1).err
    cobble("cluster", "init", cluster.store, status=1)


@pytest.mark.parametrize("catalogue", ["empty", "another", "older", "older, then written to"])
def test_a_node_deletes_nothing_for_the_wrong_catalogue_and_says_why(cluster, postgres, catalogue):
    load(OLD)
    copy = f"{cluster.name}_copy"
    postgres.sql(f"CREATE DATABASE {copy} TEMPLATE {cluster.name}")
    cluster.start(nodes=0, router=False)
    proxy = cluster.postgres_proxy()
    node = cluster.add_node(store=proxy.store)
    load(NEW)
    cluster.await_settled()
    cluster.await_fresh(node)

    with proxy.cut():
        cluster.drop_database()
        postgres.sql(f"ALTER DATABASE {copy} RENAME TO {cluster.name}")
        if "older" not in catalogue:
            cluster.sql("DROP SCHEMA cobble CASCADE")
        if catalogue == "another":
            cluster.init("--objects", cluster.objects_url)
        if "older" in catalogue:
            cluster.init("--adopt")
        for _ in range(2 * catalogue.endswith("written to")):
            load(OLD)
        before = files_of(node)

    why = {"empty": "holds no CobbleDB catalogue", "another": "belongs to store"}
    refusal = why.get(catalogue, "an older copy") + ".*nothing in .* will be changed or deleted"
    node.await_log(refusal)
    assert cluster.holds(node, NEW)
    node.stop().start().await_log(refusal)
    node.finish(status=1)
    assert files_of(node) == before


def test_a_copy_of_the_catalogue_is_not_used_until_it_is_adopted(cluster, postgres):
    load(OLD)
    objects, copy = cluster.objects(), f"{cluster.name}_copy"
    postgres.sql(f"CREATE DATABASE {copy} TEMPLATE {cluster.name}")
    store = postgres.url(copy)
    Daemon("merger", store).await_log("copied from another database")
    assert "--adopt" in load(NEW, "--replace", store=store, status=1).err
    assert cluster.objects() == objects

    cobble("cluster", "init", store, "--adopt")
    assert load(NEW, store=store).commit == 2


def test_a_copy_of_a_node_is_not_let_in_while_the_original_runs(cluster):
    node = cluster.add_node()
    with node.paused():  # Or it may rename a file during the copy.
        shutil.copytree(node.directory, "copy")
    Daemon("node", cluster.store, "copy", "--listen", "127.0.0.1:0").await_log("is a copy")
    assert cluster.sql("SELECT address FROM nodes") == [(node.name,)]


def test_two_nodes_cannot_share_a_directory(cluster):
    node = cluster.add_node()
    second = cobble("node", cluster.store, node.directory, "--listen", "127.0.0.1:0", status=1)
    assert "another node is running" in second.err


@pytest.mark.parametrize("outage", ["refuses", "hangs"])
def test_a_signal_stops_every_role_while_postgresql_is_away(s3_cluster, outage):
    """The merger is in mid-merge, and so has an intent that it would like to end."""
    cluster, proxy, merging, hanging = s3_cluster, s3_cluster.postgres_proxy(), Gate(), Gate()
    cluster.s3.answer = lambda r: (r.command == "GET" and merging.hold(), r.pass_on())
    for size in 10, 1000:
        load(random_rows(100, size), "--partitions", 1)
    roles = [
        Daemon("merger", proxy.store),
        Daemon("controller", proxy.store),
        cluster.add_router(store=proxy.store),
        cluster.add_node(store=proxy.store),
    ]
    merging.await_arrival()

    def obstruct(data):
        attempts.append(data)
        if outage == "hangs":
            hanging.hold()
        raise ConnectionError

    attempts, proxy.on_request = [], obstruct
    wait_until(lambda: len(attempts) >= 4)
    for role in roles:
        role.popen.terminate()
    for role in roles:
        role.popen.wait(timeout=25)  # A command would give PostgreSQL 30 seconds.
        role.finish()
    merging.open()
    hanging.open()


def test_sql_in_a_zone_or_a_problem_stays_text(cluster):
    zone = "');DROP/**/TABLE/**/nodes;--$1%s\\\"{,}"
    cluster.start(nodes=[zone])
    load(OLD)
    assert cluster.status_of(cluster.nodes[0])["zone"] == zone
    assert read(cluster.router, OLD) == OLD

    directory = "'); DROP TABLE nodes; -- $1 %s \udcff"
    node = Daemon("node", cluster.store, directory, "--listen", "127.0.0.1:0").await_serving()
    with node.paused():
        shutil.rmtree(Path(directory, "incoming"))
    load(NEW)
    wait_until(lambda: "'); DROP TABLE nodes; -- $1 %s " in cluster.problems())


def test_a_migration_stops_the_writes_of_an_older_release_but_not_its_reads(cluster):
    [node] = cluster.start(nodes=1, merger=True).nodes
    load(OLD, "--partitions", 1)
    with steady_reads(cluster.router, OLD):
        cluster.sql("UPDATE store SET schema_version = schema_version + 1")
        for role in node, cluster.router, cluster.controller, cluster.merger:
            role.await_log("upgrade CobbleDB")
    assert "upgrade CobbleDB" in load({}, status=1).err
    node.stop()
    assert "upgrade CobbleDB" in node.start().finish(1).err
