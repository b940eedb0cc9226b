"""The numbers move by what the test did, and /readyz tells the truth."""

import json
import re
import shutil
import signal
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from clusters import read
from fronts import await_http, fetch, open_front
from metrics import (
    HTTP,
    Metrics,
    await_metric,
    await_readiness,
    monitored,
    promtool,
    scraping,
    why_not_ready,
)
from pages import random_page
from programs import (
    PATIENCE,
    ROOT,
    Server,
    cobble,
    json_lines,
    load,
    status,
    wait_until,
)
from protocol import Connection

ROWS = {b"key %d" % n: b"%d" % n * 20_000 for n in range(10)}  # Each has a block to itself.
RULES = ROOT / "ops/monitoring"


def manual():
    """Each metric's type, labels and roles."""
    rows = re.findall(
        r"^\| `(\w+)(?:\{(.*?)\})?` \| (counter|gauge|histogram) \| (.*?) \|",
        (ROOT / "docs/monitoring.md").read_text(),
        re.MULTILINE,
    )
    return {
        name: (kind, set(re.findall(r"\w+", labels)), roles) for name, labels, kind, roles in rows
    }


def check_against_manual(daemon, role, token=None, lacking=("certificate",)):
    """The role exports all that the manual says, but for what it is `lacking`, and no more."""
    metrics = Metrics(daemon, token)
    promtool("check", "metrics", send=metrics.text.encode())
    assert metrics("info", role=role) == 1
    groups = {"all", role.split()[0], *["servers"] * (role in ("serve", "node", "router"))}
    promised = {
        name: (kind, labels)
        for name, (kind, labels, roles) in manual().items()
        if groups & set(roles.split(", ")) and not any(word in name for word in lacking)
    }
    labels = {name.removesuffix("_count"): set(labels) for name, labels, _ in metrics.series}
    assert {name: (kind, labels.get(name)) for name, kind in metrics.types.items()} == promised


def define_features():
    count = {"name": "n", "aggregate": "count", "windows": ["1h"]}
    Path("f.json").write_text(json.dumps({"entity": "e", "time": "at", "features": [count]}))
    cobble("features", "define", "store", "f", "f.json")


def test_a_server_counts_what_it_was_asked():
    load(ROWS)
    server = await_http(Server(*HTTP, "--threads", 2))
    await_metric(server, "work_failing", 0)  # The last series to appear.
    began = time.monotonic()
    for _ in range(3):
        assert read(server, ROWS) == ROWS
    metrics = await_metric(server, "requests_total", 3, door="native")
    assert metrics("keys_total") == 30
    assert metrics("block_cache_misses_total") == metrics("disk_reads_total") == 10
    assert metrics("block_cache_hits_total") == 20
    assert 0 < metrics("request_duration_seconds_sum") < time.monotonic() - began

    buckets = [
        (float(labels["le"]), count)
        for name, labels, count in metrics.series
        if name.endswith("_bucket") and labels["door"] == "native"
    ]
    assert buckets == sorted(buckets) and buckets[-1] == (float("inf"), 3)
    floors = [0, *(bound for bound, _ in buckets)]
    below = [0, *(count for _, count in buckets)]
    inside = [(floors[i], bound, n - below[i]) for i, (bound, n) in enumerate(buckets)]
    least, most = (sum(b[side] * b[2] for b in inside if b[2]) for side in (0, 1))
    assert least <= metrics("request_duration_seconds_sum") <= most

    with Connection(server.address) as client:
        client.get([b"key 1", b"absent", b"also absent"])
        client.get(list(ROWS), reply_limit=1)
        for n in range(5):
            client.get([b"key 1"], table=b"unknown%d" % n)
        later = await_metric(server, "requests_total", 10)
        await_metric(server, "connections", 1)
    assert later("keys_total") == 43 and later("missing_keys_total") == 2
    assert later("key_errors_total") == later("key_errors_total", code="limit") == 9
    assert later("request_errors_total") == later("request_errors_total", code="not_found") == 5
    assert [series[:2] for series in later.series] == [series[:2] for series in metrics.series]

    load({b"more": b"data"})
    metrics = await_metric(server, "table_commit", 2, table="t")
    assert metrics("table_bytes") == status()["bytes"]
    await_metric(server, "buffer_used_bytes", 0)
    assert 0.2 < metrics("process_resident_memory_bytes") / server.peak_memory() < 1.1
    assert abs(metrics("process_open_fds") - server.descriptor_count()) < 5
    assert 0 <= time.time() - metrics("process_start_time_seconds") < PATIENCE


def test_the_tiler_and_the_row_cache():
    define_features()
    tiler = monitored("features", "ingest", "store", "f", "-", "--format", "jsonl")
    await_readiness(tiler)
    at = int(time.time()) - 60
    tiler.feed(json_lines([{"e": "a", "at": at}, {"e": "b", "at": at - 5}, {"e": "c"}]))
    await_metric(tiler, "newest_event_timestamp_seconds", at)
    await_metric(tiler, "events_total", 2)
    await_metric(tiler, "set_aside_events_total", 1)
    await_metric(tiler, "queue_depth", 0)
    check_against_manual(tiler, "features ingest", lacking=("certificate", "catalogue"))
    tiler.stop()

    server = await_http(Server(*HTTP))
    for _ in range(3):
        cobble("features", "get", server.source, "f", "a", "b", "--at", "latest")
    metrics = await_metric(server, "rows_total", 6)
    assert metrics("row_cache_hits_total") == 4

    waiting = monitored(*tiler.arguments[:-2], "--batch-age", "1h")
    waiting.feed(json_lines([{"e": "d", "at": at}] * 3))
    await_metric(waiting, "queue_depth", 3)
    wait_until(lambda: Metrics(waiting)("queue_lag_seconds") > 0.1)


def test_pillar_and_lorry_show_their_queues(pillar):
    pages = [random_page(f"https://example.com/{n}", 1) for n in range(5)]
    lorry = monitored("lorry", pillar.url, "store", "pages", "--batch-age", "1h")
    wait_until(lambda: Metrics(lorry)("queue_depth") == 0 and Path("store/MANIFEST").exists())
    pillar.put(pages)
    with pillar.holding("SELECT FROM pillar.turns FOR UPDATE"):
        worker = monitored("pillar", "run", pillar.url)
        assert await_metric(worker, "queue_depth", 5)("queue_lag_seconds") > 0
    assert await_metric(worker, "queue_depth", 0)("queue_lag_seconds") == 0
    assert await_metric(lorry, "queue_depth", 5)("queue_lag_seconds") > 0
    pillar.put_by_sql([pages[0] | {"passages": 7}])
    await_metric(worker, "set_aside_inputs", 1)
    check_against_manual(worker, "pillar run")
    check_against_manual(lorry, "lorry", lacking=("certificate", "catalogue"))

    with pillar.down(0):
        for process, work in ((worker, "applying input"), (lorry, "delivering")):
            await_readiness(process, "its work is failing")
            assert Metrics(process)("work_failing", work=work) == 1
    pillar.lorry()
    await_metric(lorry, "queue_depth", 0)
    for process in (worker, lorry):
        await_readiness(process)


@pytest.mark.threads
def test_a_cluster_through_its_troubles(cluster):
    proxy = cluster.postgres_proxy()
    router = await_http(cluster.add_router(*HTTP, store=proxy.store))
    assert why_not_ready(router) == "it has no routes to any node"
    controller = monitored("controller", proxy.store)
    odd = 'a"b\\c:1'
    nodes = [await_http(cluster.add_node(*HTTP, store=s)) for s in (proxy.store, None)]
    load(ROWS, "--replicas", 2, "--partitions", 1)
    load(ROWS)
    cluster.await_settled()
    assert Metrics(controller)("placement_changes_total") == 2
    assert Metrics(nodes[0])("downloaded_bytes_total") == status()["bytes"]
    merger = monitored("merger", proxy.store)
    await_metric(merger, "merges_total", 1)
    await_metric(router, "table_runs", 1, table="t")
    roles = {"router": router, "node": nodes[0], "controller": controller, "merger": merger}
    for role, process in roles.items():
        await_readiness(process)
        check_against_manual(process, role)

    await_metric(router, "cluster_partitions", 1, replicas="all")
    for key in ROWS:
        read(router, [key])
    metrics = await_metric(router, "requests_total", 10)
    assert metrics("keys_total") == metrics("node_requests_total") == 10

    def keys_by_heartbeat():
        heard = json.loads(fetch(router, "/status.json").body)["cluster"]["nodes"]
        return sum(node["counts"]["keys"] for node in heard)

    def keys_sent():
        now = Metrics(router)
        return 10 + now("hedges_total") + now("retries_total")

    wait_until(lambda: keys_by_heartbeat() == keys_sent())
    assert sum(Metrics(node)("keys_total") for node in nodes) == keys_sent()

    with proxy.cut():
        for process in roles.values():
            await_metric(process, "catalogue_up", 0)
        assert why_not_ready(router) is why_not_ready(nodes[0]) is None
        assert why_not_ready(merger) == why_not_ready(controller) == "it cannot reach the catalogue"
    for process in roles.values():
        await_metric(process, "catalogue_up", 1)
        await_readiness(process)

    cluster.add_node("--advertise", odd)
    wait_until(lambda: Metrics(router)("replica_lag_commits", address=odd) is not None)
    promtool("check", "metrics", send=Metrics(router).text.encode())
    for node in cluster.nodes:
        node.stop()
    await_metric(router, "cluster_partitions", 1, replicas="none")
    await_readiness(router, "no node answers")


def test_hedges_retries_and_a_copied_node(cluster):
    cluster.start(nodes=0, router=False)
    near, far = (cluster.add_node("--zone", zone) for zone in "ab")
    load(ROWS, "--replicas", 2, "--partitions", 1)
    cluster.await_settled()
    cluster.await_fresh(near)
    hedging, patient = (
        await_http(cluster.add_router(*HTTP, "--zone", "a", *more))
        for more in ([], ["--no-hedging"])
    )
    with near.paused():
        assert read(hedging, ROWS) == read(patient, ROWS, timeout_ms=6000) == ROWS
    for router, expected in ((hedging, [1, 1, 0]), (patient, [1, 0, 1])):
        metrics = Metrics(router)
        assert [metrics(f"{n}_total") for n in ("node_requests", "hedges", "retries")] == expected

    with far.paused():  # Or it may rename a file during the copy.
        shutil.copytree(far.directory, "copy")
    copy = monitored("node", cluster.store, "copy", "--listen", "127.0.0.1:0", "--cache", 0)
    copy.await_log("has just used this node's identity")
    assert why_not_ready(copy) == "it has not joined the cluster"


def test_a_server_that_is_stopping_is_not_ready():
    load({})
    server = await_http(Server(*HTTP))
    assert why_not_ready(server) is None
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE) as client:
        client.sendall(
            b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
        )
        assert b" 100 " in client.recv(1000)
        server.popen.send_signal(signal.SIGTERM)
        server.await_log("stopping")
        client.sendall(b"0\r\n\r\n")
        reply = client.makefile("rb").read()
    assert b" 503 " in reply and b"it is stopping" in reply
    server.finish()


def test_prometheus_scrapes_over_tls_with_a_token():
    load(ROWS)
    server = open_front(None, secured=True)
    tokens = server.tokens
    for path in ("/", "/status.js", "/status.css", "/status.json", "/metrics"):
        holders = None, tokens["everything"], tokens["watcher"]
        assert [fetch(server, path, token=t).status for t in holders] == [401, 403, 200]
        foreign = fetch(server, path, token=tokens["watcher"], headers={"Host": "other.example"})
        assert foreign.status == 421
    assert why_not_ready(server) is None
    check_against_manual(server, "serve", tokens["watcher"], lacking=())

    with scraping(server) as ask:
        [series] = wait_until(lambda: ask("cobble_certificate_expiry_timestamp_seconds"))
    with Connection(server.address, server.authority.context()) as client:
        expiry = ssl.cert_time_to_seconds(client.socket.getpeercert()["notAfter"])
    assert float(series["value"][1]) == expiry


def test_the_alert_rules():
    promtool("check", "rules", RULES / "alerts.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")
    rules, tests = ((RULES / name).read_text() for name in ("alerts.yml", "alerts_test.yml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))

    # The other tests hold the manual to what is exported.
    metrics = manual()
    for name, selector in re.findall(r"\b(cobble_\w+)(\{.*?\})?", rules):
        _, labels, _ = metrics[name.removesuffix("_bucket")]
        assert set(re.findall(r"(\w+)=", selector)) <= labels
    roles = {role for _, _, listed in metrics.values() for role in listed.split(", ")}
    assert roles == {
        *("all", "servers", "serve", "node", "router"),
        *("controller", "merger", "pillar", "lorry", "features"),
    }
