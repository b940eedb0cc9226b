"""The server keeps to docs/protocol.md, whatever it is sent."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import protocol
from programs import MIB, Server, load, wait_until
from protocol import Connection, frame, get_body, get_frame, header, values_of
from samples import AWKWARD_ROWS, random_rows

ROWS = random_rows(50, 300) | AWKWARD_ROWS | {b"large": random.Random(0).randbytes(MIB)}
KEYS = [b"key-1", b"absent", b"empty", b"key-1"]
VALUES = [ROWS.get(key) for key in KEYS]


@pytest.fixture
def server():
    load(ROWS)
    return Server()


@pytest.fixture
def client(server):
    with Connection(server.address) as connection:
        yield connection


def test_answers_name_their_commit_and_version_and_travel_as_stored(client):
    assert values_of(client.get(list(ROWS))) == list(ROWS.values())
    assert client.get([]) == []
    load(ROWS, "--replace", "--compress", "zstd")
    load({b"other": b""})
    assert client.get([b"key-1", b"empty", b"absent", b""], min_commit=3) == [
        (protocol.OK, ROWS[b"key-1"], 3, 2, protocol.COMPRESSED),
        (protocol.OK, b"", 3, 2, protocol.PLAIN),
        (protocol.MISSING, b"", 3, 2, protocol.PLAIN),
        (protocol.MISSING, b"", 3, 2, protocol.PLAIN),
    ]


def test_pipelined_requests_are_all_answered_after_a_half_close(client):
    choose = random.Random(1)
    asked = {n: choose.choices([*KEYS, b"key-2"], k=n % 7) for n in range(1, 3000)}
    # From a fraction of what the server reads at once to several times that.
    asked |= {n: choose.choices(KEYS, k=choose.randrange(2000)) for n in range(4000, 4060)}
    asked |= {2**64 - 1: [b"large", b"key-3"] * 10, 3000: [b"key-4"] * 16384}
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(client.receive_all)
        client.send(b"".join(get_frame(keys, n) for n, keys in asked.items()))
        client.socket.shutdown(socket.SHUT_WR)
    assert reading.result().keys() == asked.keys()
    for n, answers in reading.result().items():
        assert values_of(answers) == [ROWS.get(key) for key in asked[n]]


def test_requests_may_be_split_at_any_byte(client):
    requests = get_frame(KEYS, 1) + get_frame(KEYS, 2)
    for cut in range(1, len(requests)):
        client.send(requests[:cut])
        time.sleep(0.002)  # So that the server finds the first part alone.
        client.send(requests[cut:])
        assert values_of(client.receive(4, 1)) == values_of(client.receive(4, 2)) == VALUES


def test_a_request_cut_at_any_byte_is_dropped_and_the_one_before_is_answered(server):
    second = get_frame(KEYS, 2)
    for cut in range(len(second)):
        with Connection(server.address) as client:
            client.send(get_frame(KEYS, 1) + second[:cut])
            client.socket.shutdown(socket.SHUT_WR)
            assert {n: values_of(reply) for n, reply in client.receive_all().items()} == {1: VALUES}


def test_a_bad_request_is_refused_by_name_and_the_connection_goes_on(client):
    refusals = [
        (get_frame(KEYS, table=b"other"), protocol.NOT_FOUND, "other"),
        (get_frame(KEYS, table=b""), protocol.INVALID, "name"),
        (get_frame(KEYS, table=b"t\0"), protocol.INVALID, "name"),
        (get_frame(KEYS, min_commit=2), protocol.BEHIND, "commit 2"),
        (get_frame(KEYS, timeout_ms=0), protocol.INVALID, "zero"),
        (get_frame(KEYS, reply_limit=0), protocol.INVALID, "zero"),
        (get_frame([b"k"] * 16385), protocol.LIMIT, "16,384 keys"),
        (get_frame([bytes(16385)]), protocol.LIMIT, "16 KiB"),
        (get_frame([bytes(16384)] * 1024 + [b"k"]), protocol.LIMIT, "16 MiB"),
        (frame(bytes(protocol.MAX_REQUEST_BODY)), protocol.INVALID, "zero"),
        (frame(get_body(KEYS)[:-1]), protocol.INVALID, "fill its frame"),
        (frame(get_body(KEYS) + b"\0"), protocol.INVALID, "fill its frame"),
        (frame(b""), protocol.INVALID, "fill its frame"),
        (frame(b"anything", kind=0x7F), protocol.UNSUPPORTED, "type 127"),
    ]
    for request, code, words in refusals:
        client.send(request)
        refusal = client.receive(1)
        assert refusal.code == code and words in refusal.message
        assert values_of(client.get(KEYS)) == VALUES


@pytest.mark.parametrize(
    ("garbage", "code"),
    [
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", protocol.CORRUPT),
        (header(0, version=2), protocol.UNSUPPORTED),
        (header(protocol.MAX_REQUEST_BODY + 1), protocol.LIMIT),
        (header(2**32 - 1), protocol.LIMIT),
        (header(64 * MIB, kind=protocol.ANSWERS), protocol.INVALID),
    ],
    ids=["http", "newer version", "too large", "largest size", "a reply"],
)
def test_a_stream_that_cannot_be_followed_ends_after_the_requests_before(client, garbage, code):
    client.send(get_frame([b"large"] * 4) + garbage + get_frame(KEYS, 2) * 200)
    while client.receive_frame():
        time.sleep(0.02)  # The server is done while the last value is still in its socket.
    assert client.replies.keys() == {0, 1}
    assert client.replies[0].code == code
    assert values_of(client.replies[1]) == [ROWS[b"large"]] * 4


def test_each_damaged_request_gets_a_reply(client):
    choose = random.Random(2)
    for n in range(1, 2001):
        body = bytearray(get_body(KEYS))
        body[choose.randrange(len(body))] = choose.randrange(256)
        client.send(frame(body, n))
        assert client.receive(1, n)
    assert values_of(client.get(KEYS)) == VALUES


def test_keys_past_the_deadline_get_a_status_each(client):
    for seconds in 1, 4, 16:  # A slow machine needs longer to start on it.
        client.send(get_frame([b"large"] * 100, timeout_ms=1000 * seconds))
        client.await_reply()
        time.sleep(seconds)
        answers = client.receive(100)
        if isinstance(answers, list) and answers[0].code == protocol.OK:
            break
    in_time = sum(answer.code == protocol.OK for answer in answers)
    assert 0 < in_time < 100
    assert values_of(answers[:in_time]) == [ROWS[b"large"]] * in_time
    assert {(answer.code, answer.commit) for answer in answers[in_time:]} == {
        (protocol.DEADLINE, 0)
    }


def test_keys_past_the_reply_limit_get_a_status_each(client):
    for limit, fitting in [(1, 1), (5 * MIB // 2, 3)]:
        codes = [answer.code for answer in client.get([b"large"] * 5, reply_limit=limit)]
        assert codes == [protocol.OK] * fitting + [protocol.LIMIT] * (5 - fitting)


def test_clients_that_vanish_in_the_middle_leave_nothing_behind(server):
    descriptors = server.descriptor_count()
    request = get_frame([b"large"] * 50)
    for n in range(100):
        with Connection(server.address) as client:
            client.send((request * 3)[: 20 + 13 * n])
    with Connection(server.address) as client:
        assert values_of(client.get(KEYS)) == VALUES
    wait_until(lambda: server.descriptor_count() == descriptors)
