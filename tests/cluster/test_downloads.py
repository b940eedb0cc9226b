"""How segments reach a node from an S3 that misbehaves, and how a node repairs its disk."""

from collections import Counter
from pathlib import Path

import pytest

from clusters import read, steady_reads
from programs import MIB, cobble, dump, load, run, wait_until
from protocol import CORRUPT
from proxies import Gate, S3Request
from samples import damage, flip_byte, random_rows, segment_files

ROWS = random_rows(100, 5000)  # A block for each.


def send_half(request):
    status, headers, body = request.forward()
    request.reply(status, headers, body[: len(body) // 2])
    request.hang_up()


def send_damaged(request):
    status, headers, body = request.forward()
    request.reply(status, headers, body.replace(ROWS[b"key-7"], ROWS[b"key-8"]))


FAULTS = {
    "503": lambda request: request.refuse(503),
    "500": lambda request: request.refuse(500),
    "short body": send_half,
    "no reply after storing": lambda request: (request.forward(), request.hang_up()),
    "wrong bytes": send_damaged,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_s3_is_retried_and_never_served(s3_cluster, fault):
    cluster, tries = s3_cluster.start(nodes=1), Counter()

    def fail_twice(request):
        tries[request.command] += 1
        (FAULTS[fault] if tries[request.command] <= 2 else S3Request.pass_on)(request)

    cluster.s3.answer = fail_twice
    assert load(ROWS, "--partitions", 1).commit == 1
    assert tries["GET"] >= 3
    assert read(cluster.router, ROWS) == dump() == ROWS


def test_a_download_resumes_after_a_broken_connection_and_after_a_kill(s3_cluster):
    cluster, gate = s3_cluster, Gate()
    rows = random_rows(20, MIB // 2)  # Large enough to be paced.
    load(rows, "--partitions", 1, "--threads", 1)
    answers = [send_half, lambda request: gate.hold()]
    cluster.s3.answer = lambda request: (answers.pop(0) if answers else S3Request.pass_on)(request)
    [node] = cluster.start(nodes=1, router=False).nodes
    gate.await_arrival()
    node.kill()
    [partial] = (node.directory / "incoming").iterdir()
    kept = partial.stat().st_size

    node.start().await_serving()
    wait_until(lambda: cluster.holds(node, rows))
    [whole] = segment_files(node.directory)
    ranges = [wanted for method, _, wanted in cluster.s3.requests if method == "GET"]
    assert ranges == [None, f"bytes={whole.stat().st_size // 2}-", f"bytes={kept}-"] and kept > 0
    gate.open()


def test_a_small_batch_is_not_held_up_by_the_download_of_a_merged_run(s3_cluster):
    cluster, s3, gate = s3_cluster.start(nodes=0), s3_cluster.s3_proxy(), Gate()
    cluster.add_node(variables=s3.variables)
    load(ROWS, "--partitions", 1)
    load({b"key-0": None})
    s3.answer = lambda request: (gate.hold(), request.pass_on())
    cobble("merge", cluster.store, "t")
    gate.await_arrival()
    [merged] = cluster.segments()
    s3.answer = lambda request: (merged in request.path and gate.hold(), request.pass_on())
    load({b"key-1": b"fresh"})
    assert read(cluster.router, ROWS) == ROWS | {b"key-0": None, b"key-1": b"fresh"}
    gate.open()


def test_a_node_advances_while_commits_come_faster_than_it_fetches(s3_cluster):
    cluster, s3 = s3_cluster.start(nodes=1), s3_cluster.s3_proxy()
    slow, first, second = cluster.add_node(variables=s3.variables), Gate(), Gate()
    load({b"a": b"1"})
    gates = [first, second]
    s3.answer = lambda request: (gates and gates.pop(0).hold(), request.pass_on())
    load({b"a": b"2"})
    first.await_arrival()
    load({b"a": b"3"})
    second.await_arrival()

    first.open()
    wait_until(lambda: cluster.holds(slow, {b"a": b"2"}))
    second.open()
    wait_until(lambda: cluster.holds(slow, {b"a": b"3"}))


def loaded_node(cluster, *arguments):
    """A node that the router prefers to the other, its one segment, and that segment's bytes."""
    cluster.start(nodes=["far"], router=False)
    node = cluster.add_node("--zone", "near", *arguments)
    cluster.router = cluster.add_router("--zone", "near")
    load(ROWS, "--partitions", 1)
    cluster.await_settled()
    [segment] = segment_files(node.directory)
    return node, segment, segment.read_bytes()


def test_damage_that_a_read_finds_is_hidden_by_another_replica_and_repaired(s3_cluster):
    cluster = s3_cluster
    node, segment, sound = loaded_node(cluster, "--scrub-rate", 0)
    with cluster.s3.cut():
        damage(segment, ROWS[b"key-7"])
        answers = cluster.held_by(node, ROWS)
        assert [key for key in ROWS if answers[key].code == CORRUPT] == [b"key-7"]
        assert read(cluster.router, ROWS) == ROWS
    with steady_reads(cluster.router, ROWS):
        wait_until(lambda: cluster.holds(node, ROWS))
    assert segment.read_bytes() == sound


def test_damage_that_nobody_reads_is_found_by_the_scrub_and_repaired(cluster):
    node, segment, sound = loaded_node(cluster, "--scrub-rate", "1G")
    damage(segment, ROWS[b"key-7"])
    node.await_log(f"(?s)the scrub found.*{segment.name}.*fetched damaged segment")
    assert segment.read_bytes() == sound
    wait_until(lambda: cluster.holds(node, ROWS))


@pytest.mark.parametrize("victim", ["footer", "segment deleted", "MANIFEST", "ROUTES"])
def test_damage_found_at_the_start_is_repaired(cluster, victim):
    node, segment, sound = loaded_node(cluster, "--scrub-rate", 0)
    with steady_reads(cluster.router, ROWS):
        node.stop()
        if victim == "segment deleted":
            segment.unlink()
        else:
            flip_byte(segment if victim == "footer" else node.directory / victim, -30)
        node.start().await_serving()
        wait_until(lambda: cluster.holds(node, ROWS))
        cluster.await_fresh(node)
    assert segment.read_bytes() == sound
    run("cobble-verify", node.directory)


def test_a_download_that_cannot_be_written_blames_the_local_file(cluster):
    load(ROWS, "--partitions", 1)
    failed = cobble("dump", cluster.store, "t", under=["prlimit", "--fsize=1000"], status=1)
    assert f'cannot write "{Path.cwd()}/cobble-' in failed.err
