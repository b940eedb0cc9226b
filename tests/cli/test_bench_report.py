"""The benchmarks page judges a run by what the suites printed, and never by less."""

import pytest

from results import ReportError, Results
from targets import writes

INGEST = """## `ingest`: A title

A legend | with a bar.

| value |       contender | ingest MB/s | p99 ratio |
|------:|----------------:|------------:|----------:|
| 100 B | CobbleDB server |          60 |      1.50 |
| 100 B |         RocksDB |         100 |      9.00 |
| 1 KiB | CobbleDB server |         100 |      1.20 |
"""
BUILD = """## `build`: A title

| value | contender | wall |
|---|---|---|
| 100 B | CobbleDB | 200 |
| 100 B | RocksDB | 100 |
| 1 KiB | CobbleDB | 100 |
| 1 KiB | RocksDB | 199 |
"""


def judge(directory, *outputs):
    for number, output in enumerate(outputs):
        (directory / f"{number}.md").write_text(output)
    return [(target.result(), target.verdict()) for target in writes(Results(directory))]


def test_a_target_is_met_only_if_every_row_meets_it(tmp_path):
    assert judge(tmp_path, INGEST, BUILD) == [
        ("60 to 100 MB/s", "**missed**: CobbleDB server, 100 B"),
        ("1.20 to 1.50x", "met"),
        ("0.50 to 1.99x", "**missed**"),
    ]


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        ("", "scripts/bench report build"),
        (BUILD.replace("wall", "time"), "build has no column 'wall'"),
        (BUILD.replace("RocksDB", "other"), "build has no row whose contender is RocksDB"),
    ],
)
def test_what_is_missing_is_named(tmp_path, build, complaint):
    with pytest.raises(ReportError, match=complaint):
        judge(tmp_path, INGEST, build)
