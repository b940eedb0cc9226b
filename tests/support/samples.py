"""Data for the tests: seeded, awkward and real."""

import io
import json
import random
from pathlib import Path

import pytest
import zstandard

from programs import ROOT

AWKWARD_ROWS = {
    b"empty": b"",
    b"\x00": b"\x00",
    b"\xff\x00\xfe": b"\xff\xfe",
    b"line\nbreak\r": b'"quoted"\\\n\t\x1f\x7f',
    "caf\u00e9 \U0001f600".encode(): "\u2028\ufeff".encode(),
    b"\xed\xa0\x80": b"\xc0\x80",  # A surrogate and an overlong NUL are not UTF-8.
    b"0104257": b"1.50",
    b'["men","13"]': b'{"a": [1e999]}',
    b"k" * 16384: b"the longest key",
}


def random_rows(count, size, seed=0):
    """The keys depend only on the count. Half of each value compresses."""
    source = random.Random(seed)
    return {b"key-%d" % n: source.randbytes(size // 2).ljust(size, b".") for n in range(count)}


def real_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"there is no {path}")
    return path


def read_json_lines(path):
    """Of a file that zstd has compressed."""
    with zstandard.ZstdDecompressor().stream_reader(path.read_bytes()) as text:
        return [json.loads(line) for line in io.BufferedReader(text)]


def segment_files(store="store"):
    return sorted(Path(store).rglob("*.seg"))


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def damage(path, marker):
    """Flips the first byte of `marker`, which the file must hold."""
    flip_byte(path, path.read_bytes().index(marker))
