"""Seeded pages, the commands for a table "p" of them, and NumPy's answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import programs
from programs import cobble, json_lines


def random_vectors(seed, *shape):
    """Multiples of 1/64, which f32 and f16 hold exactly, as f32 does their dot products."""
    return np.random.default_rng(seed).integers(-64, 65, shape) / 64


def random_page(url, count, text_size=40, seed=0, **dimensions):
    """Has the models that `dimensions` names, in the form that a dump has. Its text compresses."""
    models = {
        name: random_vectors([seed, size], count, size).tolist()
        for name, size in (dimensions or {"default": 12}).items()
    }

    def passage(n):
        fields = {"span": [n, {"end": None}]} if n % 3 == 1 else {}
        made = {"text": f'"{url}" \u00e9\n{n} {seed}'.ljust(text_size, "."), **fields}
        if models.keys() == {"default"}:
            return made | {"embedding": models["default"][n]}
        return made | {"embeddings": {name: rows[n] for name, rows in models.items()}}

    return {"url": url, "title": url.title(), "passages": list(map(passage, range(count)))}


def load_pages(pages, *arguments, store=None, **options):
    store, text = store or programs.default_store, json_lines(pages)
    return cobble("load", store, "p", "-", "--kind", "pages", *arguments, send=text, **options)


def by_url(rows):
    pages = {row["url"]: row for row in rows}
    assert len(pages) == len(rows), "a URL is repeated"
    return pages


def dump_pages(store=None, table="p"):
    return by_url(cobble("dump", store or programs.default_store, table).lines)


def select(source, urls, vector, *arguments, table="p", **options):
    Path("vector.json").write_text(json.dumps(list(vector)))
    arguments = "--keys", "-", "--vector", "vector.json", *arguments
    return cobble("select", source, table, *arguments, send="\n".join(urls).encode(), **options)


def matrix_of(page, model=None):
    rows = [p["embeddings"][model] if model else p["embedding"] for p in page["passages"]]
    return np.array(rows, np.float32)


def as_stored(matrix, precision):
    """As docs/pages.md describes the precisions."""
    if precision != "i8":
        return matrix.astype({"f32": np.float32, "f16": np.float16}[precision]).astype(float)
    steps = np.abs(matrix).max(axis=1, keepdims=True).astype(float) / 127
    return np.rint(matrix / steps) * steps


def scores_of(matrix, vector, metric="dot"):
    matrix, vector = matrix.astype(float).reshape(-1, len(vector)), np.array(vector, float)
    lengths = np.linalg.norm(matrix, axis=1) * np.linalg.norm(vector) if metric == "cosine" else 1
    return matrix @ vector / np.where(lengths, lengths, 1)


def best_of(scores, top=3):
    return np.argsort(-scores, kind="stable")[:top].tolist()


def selection_of(page, vector, top=3, metric="dot", model=None):
    """The line that `select` should print."""
    scores = scores_of(matrix_of(page, model), vector, metric)

    def chosen(index):
        passage = page["passages"][index]
        fields = {"fields": {"span": passage["span"]}} if "span" in passage else {}
        score = pytest.approx(scores[index], rel=1e-6, abs=1e-6)
        return {"index": index, "score": score, "text": passage["text"], **fields}

    return {"key": page["url"], "passages": list(map(chosen, best_of(scores, top)))}
