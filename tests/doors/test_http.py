"""What holds for every path of the HTTP door."""

import contextlib
import json
import socket
import time
from urllib.parse import urlsplit

import pytest

from fronts import (
    ANY_PORT,
    Authority,
    Tokens,
    await_http,
    either_front_and_guard,
    fetch,
    has_read_all,
    open_front,
    server_only,
)
from metrics import Metrics
from programs import MIB, Server, cobble, load, wait_until


@pytest.mark.threads
@either_front_and_guard
def test_paths_and_methods(make_front, secured):
    front = make_front(secured=secured)
    assert json.loads(fetch(front, "/healthz").body) == {"alive": True}
    assert fetch(front, "/healthz", method="HEAD")[::2] == (200, b"")
    assert fetch(front, "/absent").status == 404
    for path, allowed in ("/healthz", "GET, HEAD"), ("/get", "POST"), ("/", "GET, HEAD, POST"):
        wrong = fetch(front, path, method="DELETE")
        assert (wrong.status, wrong.headers["Allow"]) == (405, allowed)
    assert fetch(front, "/healthz", b"x", method="GET").status == 413


def test_a_foreign_host_is_refused():
    load({})
    authority = Authority()
    tls = authority.issue("IP:127.0.0.1,DNS:certified.example")
    server = await_http(Server("--http", ANY_PORT, "--http-host", "cobble.example", *tls))
    server.authority = authority

    def status(host):
        return fetch(server, "/healthz", headers={"Host": host}).status

    ours = "LocalHost:80", "[::1]:1", "10.0.0.1", "cobble.example", "certified.example:443"
    assert {status(host) for host in (*ours, socket.gethostname())} == {200}
    foreign = "other.example", "localhost.other.example", "127.0.0.1.other.example:80", "", "a:b"
    assert {status(host) for host in foreign} == {421}


@server_only
def test_plain_http_to_a_tls_port_is_told_so(make_front):
    front = make_front(secured=True)
    front.url = front.url.replace("https", "http")
    response = fetch(front, "/healthz")
    assert response.status == 400 and b"use https://" in response.body


@either_front_and_guard
def test_it_stops_cleanly_with_idle_and_half_sent_requests(make_front, secured):
    front = make_front(secured=secured)
    address = "127.0.0.1", urlsplit(front.url).port
    with socket.create_connection(address), socket.create_connection(address) as half:
        half.sendall(b"\x16" if secured else b"GET /healthz HT")
        assert fetch(front, "/healthz").status == 200
        front.stop()


def test_a_stop_lets_a_body_finish_arriving_under_tls():
    load({b"a": b"1"})
    front, body = open_front(None, secured=True), b'{"table":"t","keys":["a"]}'
    head = f"POST /get HTTP/1.1\r\nContent-Length: {len(body)}\r\nExpect: 100-continue\r\n"
    client = socket.create_connection(("127.0.0.1", urlsplit(front.url).port))
    client = front.authority.context().wrap_socket(client, server_hostname="localhost")
    head += f"Authorization: Bearer {front.tokens['reader']}\r\n"
    with client, client.makefile("rb") as replies:
        client.sendall(head.encode() + b"\r\n")
        assert replies.readline().startswith(b"HTTP/1.1 100")
        front.popen.terminate()
        front.await_log("stopping")
        time.sleep(0.1)  # For the doors to hear of it.
        client.sendall(body)
        assert b'"value":"1"' in replies.read()
    front.finish()


def test_bodies_whose_signatures_are_yet_to_be_checked_leave_room_for_readers():
    load({})
    tokens = Tokens()
    front = open_front(None, *tokens.options, "--buffers", "192M")
    port = urlsplit(front.url).port
    unfinished = b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % MIB + b" " * (MIB - 1)
    with contextlib.ExitStack() as strangers:
        for _ in range(64):
            stranger = strangers.enter_context(socket.create_connection(("127.0.0.1", port)))
            stranger.sendall(unfinished)
        wait_until(lambda: has_read_all(port))
        held = Metrics(front, tokens["watcher"])("buffer_used_bytes", pool="doors")
    assert MIB < held < 49 * MIB


def test_a_door_needs_a_port_of_its_own():
    assert "HOST:PORT" in cobble("serve", "store", "--http", "localhost", status=2).err
