"""Load, serve and get on whole real files, against Python's own parsers."""

import csv
import json
from pathlib import Path

import pytest

from programs import Server, cobble, run, status
from samples import read_json_lines, real_file

pytestmark = pytest.mark.plain


def load_serve_and_get(path, rows, key, *options):
    cobble("load", "store", "t", path, "--key", key, *options)
    keys = [row[key] for row in rows]
    Path("keys.txt").write_text("\n".join(keys), encoding="utf-8")
    lines = cobble("get", Server().source, "t", "--keys", "keys.txt").lines
    assert [line["key"] for line in lines] == keys
    assert status()["keys"] == len(rows)
    run("cobble-verify", "store")
    return [json.loads(line["value"]) for line in lines]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_every_page_of_a_manual_comes_back(compression):
    path = real_file("manual-pages.jsonl.zst")
    pages = read_json_lines(path)
    assert len(pages) == 1167
    assert load_serve_and_get(path, pages, "url", "--compress", compression) == pages


def test_every_movie_comes_back():
    path = real_file("movies.csv")
    with path.open(encoding="utf-8", newline="") as text:
        movies = list(csv.DictReader(text))
    assert len(movies) == 10506
    assert load_serve_and_get(path, movies, "movie_id") == movies
