"""Times the Python package beside the C client, and prints a table in Markdown."""

import argparse
import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import cobbledb

TURN, BATCH, KEY_SIZE, VALUE_SIZE = 100, 12, 16, 50_000  # As in c_client.c.
MIB = 1 << 20
WARMING_TURNS = 4
CASES = {"cached": (400, 256 * MIB), "cold": (8000, 16 * MIB)}  # Keys, and the cache's size.
CLIENT_CPU, SERVER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def value_of(key: str) -> bytes:
    return key.encode() * (VALUE_SIZE // KEY_SIZE)


def python_turn(source: cobbledb.Source, table: str, batches: list[list[str]]) -> list[int]:
    times = []
    values: list[memoryview | None] = []
    for keys in batches:
        began = time.perf_counter_ns()
        values.clear()
        values = list(source.get(table, keys))
        times.append(time.perf_counter_ns() - began)
        if any(bytes(values[i] or b"") != value_of(key) for i, key in enumerate(keys)):
            sys.exit(f"one of {keys} has a wrong value")
    return times


def c_turn(client: "subprocess.Popen[bytes]", batches: list[list[str]]) -> list[int]:
    assert client.stdin and client.stdout
    client.stdin.write("".join(map("".join, batches)).encode())
    client.stdin.flush()
    return list(array("Q", client.stdout.read(8 * TURN))) or sys.exit("the C client failed")


def race(
    programs: Path, address: str, table: str, keys: list[str], cache: int, turns: int
) -> tuple[float, float]:
    command = [str(programs / "cobble-bench-c-client"), address, table, str(cache)]
    chance = random.Random(0)
    in_c, in_python = [], []
    with (
        cobbledb.Source(address, cache_bytes=cache) as source,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client,
    ):
        for _ in range(WARMING_TURNS + turns):
            # Keys of its own for each, or the second would find the first's in a cache.
            in_c += c_turn(client, [chance.sample(keys, BATCH) for _ in range(TURN)])
            batches = [chance.sample(keys, BATCH) for _ in range(TURN)]
            in_python += python_turn(source, table, batches)
    return median(in_c[-turns * TURN :]) / 1000, median(in_python[-turns * TURN :]) / 1000


@contextlib.contextmanager
def serving(programs: Path, store: str, cache: int) -> Iterator[str]:
    command = ["taskset", "-c", str(SERVER_CPU), str(programs / "cobble"), "serve", store]
    command += ["--listen=127.0.0.1:0", "--threads=1", f"--cache={cache}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or ():
                if address := re.search(r"cobble://\S+", line):
                    break
            else:
                sys.exit("the server did not start")
            yield address[0]
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin directory")
    parser.add_argument("--directory", default="/var/tmp", help="for 420 MB; it needs O_DIRECT")
    parser.add_argument("--turns", type=int, default=50, help=f"of {TURN} batches each")
    parser.add_argument("--quick", action="store_true", help="check values; the times mean nothing")
    options = parser.parse_args()
    turns, shrinking = (1, 20) if options.quick else (options.turns, 1)
    os.sched_setaffinity(0, {CLIENT_CPU})

    print("## `python`: Microseconds for twelve values of 50 KB\n")
    print("| reads | C | Python | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="cobble-bench-", dir=options.directory) as store:
        for table, (count, cache) in CASES.items():
            keys = [str(number).zfill(KEY_SIZE) for number in range(count // shrinking)]
            rows = ((key, value_of(key)) for key in keys)
            cobbledb.load(store, table, rows, program=options.programs / "cobble")
            with serving(options.programs, store, cache) as server:
                for way, address in ("over TCP", server), ("in process", store):
                    c, python = race(options.programs, address, table, keys, cache, turns)
                    print(f"| {table}, {way} | {c:.1f} | {python:.1f} | {python / c:.2f} |")


if __name__ == "__main__":
    main()
