"""`cobble serve`: starting, following its store, and stopping."""

import contextlib
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from programs import MIB, PATIENCE, Process, Server, cobble, get, load
from protocol import Connection, get_frame, values_of
from samples import random_rows


@pytest.mark.parametrize("cache", ["0", "1.5M", "1GiB"])
def test_any_size_of_cache_gives_the_same_answers(cache):
    rows = random_rows(300, 10000)
    load(rows)
    server = Server("--cache", cache, "--threads", 3, "--buffers", "200M")
    assert "3 threads" in server.err and "200.0 MiB of buffers" in server.err
    assert get(server.source, [*rows, *rows]) == [*rows.values()] * 2


def test_an_address_other_than_loopback_is_refused_without_trusted_network():
    load({})
    with socket.socket() as taken:  # So that the server could not listen even if it tried.
        taken.bind(("127.0.0.1", 0))
        address = f"0.0.0.0:{taken.getsockname()[1]}"
        assert "--trusted-network" in cobble("serve", "store", "--listen", address, status=1).err
        allowed = cobble("serve", "store", "--listen", address, "--trusted-network", status=1)
        assert f"cannot listen on {address}: Address already in use" in allowed.err


def test_a_read_straight_after_a_commit_sees_it():
    load({})
    with Connection(Server().address) as client:
        for n in range(20):
            commit = load({b"a": b"%d" % n}, table=f"t{n % 3}").commit
            [answer] = client.get([b"a"], table=b"t%d" % (n % 3))
            assert (answer.value, answer.commit) == (b"%d" % n, commit)


def test_steady_reads_meet_no_error_while_other_processes_write():
    generations = {commit: random_rows(200, 3000, seed=commit) for commit in range(1, 14)}
    load(generations[1])
    server = Server("--cache", "1M")
    ended = threading.Event()

    def read_steadily():
        commits = set()
        with Connection(server.address) as client:
            while not ended.is_set():
                answers = client.get(list(generations[1]))
                [commit] = {answer.commit for answer in answers}
                assert values_of(answers) == list(generations[commit].values())
                commits.add(commit)
        return commits

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_steadily)
        try:
            for commit in range(2, 14):
                load(generations[commit], *["--replace"] * (commit % 4 == 0))
            cobble("merge", "store", "t")
        finally:
            ended.set()
    assert len(reading.result()) > 1


def test_a_manifest_that_cannot_be_read_leaves_the_commits_before_it_served():
    load({b"a": b"1"})
    server = Server()
    Path("damaged").write_bytes(b"not a manifest")
    Path("damaged").rename("store/MANIFEST")
    server.await_log("opening new commits has failed.*MANIFEST")
    assert get(server.source, [b"a"]) == [b"1"]


def test_connections_past_the_limit_on_descriptors_wait_their_turn():
    load({b"a": b"1"})
    server = Server("--threads", 1, under=["prlimit", "--nofile=40"])
    clients = [Connection(server.address) for _ in range(60)]
    server.await_log("new connections must wait")
    for client in clients:
        with client:
            assert values_of(client.get([b"a"])) == [b"1"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_stops_it_once_all_that_has_arrived_is_answered(stop):
    rows = random_rows(10, MIB)
    load(rows)
    server = Server()
    with contextlib.ExitStack() as stack:
        midway, unread, idle = (stack.enter_context(Connection(server.address)) for _ in range(3))
        midway.send(get_frame(list(rows)))
        midway.await_reply()
        with server.paused():
            unaccepted = stack.enter_context(Connection(server.address))
            for client in unread, unaccepted:
                client.send(get_frame(list(rows)))
            server.popen.send_signal(stop)
        for client in midway, unread, unaccepted:
            assert values_of(client.receive_all()[1]) == list(rows.values())
        assert not idle.receive_all()
    server.finish()


def test_a_request_that_comes_too_late_does_not_cut_off_the_reply_before_it():
    rows = random_rows(1, MIB // 2)
    load(rows)
    server = Server()
    with Connection(server.address) as client:
        client.send(get_frame(list(rows)))
        client.await_reply()
        server.popen.terminate()
        server.await_log("stopping")
        time.sleep(0.1)  # The server has handed the whole reply to its socket, and reads no more.
        client.send(get_frame([], 2))
        assert values_of(client.receive_all()[1]) == list(rows.values())
    server.finish()


def test_get_gives_a_server_that_is_starting_a_moment():
    load({b"a": b"1"})
    server = Server()
    with socket.create_server(("127.0.0.1", 0)) as door, Connection(server.address) as behind:
        door.settimeout(PATIENCE)
        asking = Process("cobble", "get", f"cobble://127.0.0.1:{door.getsockname()[1]}", "t", "a")
        for _ in range(3):
            door.accept()[0].close()
        with door.accept()[0] as admitted:
            behind.send(admitted.recv(4096))
            admitted.sendall(behind.socket.recv(4096))
    assert asking.finish().lines == [{"key": "a", "value": "1"}]


def test_a_write_says_so_when_a_server_has_not_taken_it():
    load({b"a": b"1"})
    server = Server()
    with server.paused():
        deleted = cobble("delete", "store", "t", "a", status=1)
    assert deleted.commit == 2 and "cannot be read yet" in deleted.err
    assert get(server.source, [b"a"], "--min-commit", 2) == [None]


def test_idle_connections_cannot_keep_a_server_from_new_commits():
    load({b"a": b"1"})
    server = Server("--threads", 1, under=("prlimit", "--nofile=48"))
    with contextlib.ExitStack() as stack:
        for _ in range(48):
            stack.enter_context(socket.create_connection(server.address))
        server.await_log("new connections must wait")
        cobble("delete", "store", "t", "a")
    assert get(server.source, [b"a"]) == [None]
