"""The largest values, and the memory that the programs promise to stay within."""

import contextlib
import random
import time

import pytest

from programs import (
    MIB,
    PRINTING_PEAK_KIB,
    Process,
    Server,
    allow_most_descriptors,
    cobble,
    get,
    load,
    run,
    status,
)
from protocol import Connection, get_frame, values_of
from samples import random_rows

LARGEST = 64 * MIB
CACHE, BUFFERS = 32 * MIB, 192 * MIB


def test_the_largest_value_comes_back_and_one_byte_more_is_refused():
    value = random.Random(0).randbytes(LARGEST // 2).hex().encode()
    row = b'{"key":"a","value":"%s"}\n'
    cobble("load", "store", "t", "-", send=row % value)
    assert "64 MiB" in cobble("load", "store", "t", "-", send=row % (value + b"0"), status=1).err
    for source in "store", Server().source:
        intact = cobble("get", source, "t", "a").out == row % value
        assert intact  # Apart, so that a failure does not print the value.


@pytest.mark.plain
@pytest.mark.parametrize("source", ["directory", "server", "router"], indirect=True)
def test_get_fetches_more_than_one_reply_holds(source):
    load({b"a": b"x" * LARGEST})
    with open("printed", "wb") as printed:
        cobble("get", source, "t", *"aaaaab", stdout=printed)
    with open("printed", "rb") as printed:
        assert [len(line) // MIB for line in printed] == [64] * 5 + [0]


@pytest.mark.plain
@pytest.mark.parametrize(("count", "size"), [(3_000_000, 60), (8000, 50_000)])
def test_input_many_times_the_memory_is_sorted_within_it(count, size):
    memory = 32 * MIB

    def value(number):
        return (b"%d" % number).ljust(size, b".")

    loading = Process(
        "cobble", "load", "store", "t", "-", "--memory", memory, under=PRINTING_PEAK_KIB
    )
    loading.popen.stdin.write(b'{"key":"0","value":"overwritten from a later spill"}\n')
    loading.popen.stdin.writelines(
        b'{"key":"%d","value":"%s"}\n' % (n, value(n)) for n in reversed(range(count))
    )
    _, peak_kib = loading.finish().lines
    assert 1024 * peak_kib <= memory

    sample = range(0, count, count // 200)
    assert get("store", [b"%d" % n for n in sample]) == [value(n) for n in sample]
    assert status()["keys"] == count and status()["bytes"] > 6 * memory
    run("cobble-verify", "store")


def serve_with_a_small_value(rows):
    load(rows | {b"small": b"served"})
    return Server("--cache", CACHE, "--buffers", BUFFERS)


def assert_serves_within_its_memory(server):
    with Connection(server.address) as client:
        for _ in range(100):
            assert values_of(client.get([b"small"])) == [b"served"]
    assert server.peak_memory() <= CACHE + status()["index_bytes"] + 64 * MIB + BUFFERS


@pytest.mark.plain
def test_a_request_for_a_terabyte_is_streamed():
    rows = random_rows(2, LARGEST)
    server = serve_with_a_small_value(rows)
    with Connection(server.address) as greedy:
        greedy.send(get_frame(list(rows) * 8192))
        for _ in range(6):
            assert greedy.receive_frame()
            assert_serves_within_its_memory(server)
        intact = values_of(greedy.replies[1]) == list(rows.values()) * 3
        assert intact


@pytest.mark.plain
@pytest.mark.parametrize(
    ("count", "size"), [(16384, 2000), (2000, 50_000), (200, 900_000), (2, LARGEST)]
)
def test_a_thousand_clients_that_never_read_do_not_keep_another_from_being_served(count, size):
    allow_most_descriptors()
    rows = random_rows(count, size)
    server = serve_with_a_small_value(rows)
    choose = random.Random(0)

    with contextlib.ExitStack() as stack:
        for _ in range(1000):
            greedy = stack.enter_context(Connection(server.address))
            greedy.send(get_frame(choose.choices(list(rows), k=1000)))
        assert_serves_within_its_memory(server)
        time.sleep(2)  # Long enough for the stalled to be closed and others to take their memory.
        assert_serves_within_its_memory(server)
