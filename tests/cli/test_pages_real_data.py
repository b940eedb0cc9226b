"""`select` on whole real files, against NumPy. `pytest -s` shows what each precision costs."""

import numpy as np
import pytest

from pages import as_stored, best_of, by_url, matrix_of, scores_of
from programs import Server, cobble
from protocol import Connection, decode_selection, selection_ask, values_of
from samples import read_json_lines, real_file

pytestmark = pytest.mark.plain

LEAST_AGREEMENT = {"f32": 0.995, "f16": 0.98, "i8": 0.85}


def read_manual():
    """Each query comes with its pages, and with the scores that NumPy once gave their best."""
    path = real_file("manual-pages.jsonl.zst")
    pages = by_url(read_json_lines(path))
    queries = read_json_lines(real_file("manual-queries.jsonl.zst"))
    for query in queries:
        for url, recorded in query["top3"].items():
            scores = scores_of(matrix_of(pages[url]), query["vector"])
            indexes, best = map(list, zip(*recorded, strict=True))
            assert np.abs(scores[np.array([indexes, best_of(scores)])] - best).max() < 1e-5
    return path, pages, [(query["vector"], list(query["top3"])) for query in queries]


def read_cities():
    """Each passage is a query for the three pages after its own."""
    path = real_file("cities.jsonl.zst")
    pages = by_url(read_json_lines(path))
    urls = list(pages) * 2
    queries = [
        (passage["embedding"], urls[n + 1 : n + 4])
        for n, page in enumerate(pages.values())
        for passage in page["passages"]
    ]
    return path, pages, queries


def select_and_compare(client, precision, pages, queries):
    """Yields the indexes chosen, and those that are best in f32, wherever there is a choice."""
    matrices = {url: matrix_of(pages[url]) for url in {url for _, urls in queries for url in urls}}
    stored = {url: as_stored(matrix, precision) for url, matrix in matrices.items()}
    error = 1e-3 if precision == "i8" else 1e-6  # A number at a midpoint may round either way.
    for vector, urls in queries:
        keys = [url.encode() for url in urls]
        answers = client.get(keys, table=precision.encode(), ask=selection_ask(vector))
        for url, value in zip(urls, values_of(answers), strict=True):
            indexes, scores, texts, _ = map(list, zip(*decode_selection(value), strict=True))
            expected = scores_of(stored[url], vector)
            assert np.abs(scores - expected[indexes]).max() < error
            assert np.abs(scores - expected[best_of(expected)]).max() < error
            assert texts == [pages[url]["passages"][i]["text"].encode() for i in indexes]
            if len(expected) > 3:
                yield indexes, best_of(scores_of(matrices[url], vector))


@pytest.mark.parametrize("read", [read_manual, read_cities])
def test_select_matches_numpy_and_smaller_precisions_mostly_agree(read):
    path, pages, queries = read()
    for precision in LEAST_AGREEMENT:
        cobble("load", "store", precision, path, "--kind", "pages", "--precision", precision)
    with Connection(Server().address) as client:
        for precision, least in LEAST_AGREEMENT.items():
            pairs = list(select_and_compare(client, precision, pages, queries))
            three, order, best = np.mean(
                [(set(a) == set(b), a == b, a[0] == b[0]) for a, b in pairs], axis=0
            )
            print(
                f"\n{path.name} in {precision}, {len(pairs)} selections from over 3 passages: "
                f"same three {three:.2%}, same order {order:.2%}, same best {best:.2%}"
            )
            assert min(three, order, best) >= least
