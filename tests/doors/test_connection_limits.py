"""A port that has all the connections that it takes says so at once, and recovers."""

import contextlib
import socket
from urllib.parse import urlsplit

import pytest

from fronts import ANY_PORT, open_front
from programs import PATIENCE, allow_most_descriptors, load, wait_until
from protocol import get_frame

pytestmark = pytest.mark.plain


def ask(address, request):
    """The start of the reply. A refusal comes unasked, and may reset the connection."""
    with socket.create_connection(address, PATIENCE) as client:
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
        return client.recv(4096)


def check_limit(address, limit, request, welcome, refusal):
    most = allow_most_descriptors()
    if most < limit + 2000:
        pytest.skip(f"the limit of open files is {most}")
    with contextlib.ExitStack() as stack:
        for first in range(0, limit, 256):
            clients = [stack.enter_context(socket.socket()) for _ in range(first, first + 256)]
            for client in clients:
                client.settimeout(PATIENCE)
                client.connect(address)
                client.sendall(request)
            assert all(welcome in client.recv(4096) for client in clients)
        assert refusal in ask(address, request)
    wait_until(lambda: welcome in ask(address, request))


def test_the_native_port(cluster):
    router = cluster.start(nodes=1).router
    load({}, "--replicas", 1)
    answers = b"\xc0\xbb\x01\x81"
    check_limit(router.address, 16384, get_frame([]), answers, b"limit of 16384 connections")


def test_the_doors():
    load({})
    front = open_front(None, "--resp", ANY_PORT)
    check_limit(
        ("127.0.0.1", front.resp_port), 4096, b"PING\r\n", b"+PONG", b"max number of clients"
    )

    url = urlsplit(front.url)
    request = b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
    check_limit((url.hostname, url.port), 4096, request, b" 200 ", b"too many connections")
