"""What a row of pages may hold, and how a bad one is named."""

import base64
import json
import math
import struct
from pathlib import Path

from pages import by_url, dump_pages, load_pages, random_page, select
from programs import cobble, json_lines


def packed(*numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


def row(*embeddings, field="embedding"):
    return {"url": "a", "passages": [{"text": "", field: each} for each in embeddings]}


def test_each_way_to_write_a_page_dumps_in_one_way():
    metadata = {"rank": 10**30, "tags": [1.5, {"passages": [2]}], "\n": None}
    load_pages(
        [
            {"passages": [{"embedding": packed(1, -2.5), "text": "\0", "n": 1}], "url": "packed"},
            {
                "url": "mixed",
                "passages": [{"text": "", "embedding": [1, 2], "embeddings": {"b": [3]}}],
            },
            {"url": "plain", "passages": ["one", {"text": "two", "embedding": None}]},
            {"url": 7, "delete": False, "passages": None, **metadata},
            {"url": "gone"},
            {"url": "gone", "delete": True},
        ],
        *("--model", "m"),
    )
    assert dump_pages() == by_url(
        [
            {"url": "packed", "passages": [{"text": "\0", "n": 1, "embeddings": {"m": [1, -2.5]}}]},
            {"url": "mixed", "passages": [{"text": "", "embeddings": {"b": [3], "m": [1, 2]}}]},
            {"url": "plain", "passages": [{"text": "one"}, {"text": "two"}]},
            {"url": "7", "passages": [], **metadata},
        ]
    )


def test_a_break_between_the_items_of_a_field_does_not_reach_a_dump():
    text = b'{"url":"a"}\n{"url":"b","tags":[1,\r2],"passages":[{"text":"","at":{\r}}]}\n'
    cobble("load", "store", "p", "-", "--kind", "pages", send=text)
    assert dump_pages()["b"] == json.loads(text.split(b"\n")[1])


def test_pages_with_no_embeddings_load_with_a_warning_and_cannot_be_selected():
    assert "nothing to score" in load_pages([{"url": "a", "passages": ["text"]}]).err
    lines = select("store", "a", [1], status=1).lines
    assert lines == [{"key": "a", "error": "the page has no embeddings"}]


DEFAULT = 'the embedding of model "default"'
BAD_ROWS = [
    (row([1, 2], [1]), f"passage 1: {DEFAULT}: it has 1 dimensions, but that of passage 0 has 2"),
    (row([1, 2, 3]), 'the embeddings have 3 dimensions, but model "default" has 2'),
    (row([]), f"passage 0: {DEFAULT}: it has 0 dimensions"),
    (row([0] * 16385), "16385 dimensions, over the limit"),
    (row([1, math.nan]), "a number is NaN"),
    (row([1, -math.inf]), "a number is infinity"),
    (
        json.dumps(row([1, 7])).replace("7", "1e999"),
        f"{DEFAULT}: the number at index 1 is infinity",
    ),
    (row([1, 2], [1e39, 1]), f"passage 1: {DEFAULT}: the number at index 0 is infinity"),
    (row(packed(1, math.nan)), f"passage 0: {DEFAULT}: the number at index 1 is NaN"),
    (row(packed(math.inf, 1)), f"passage 0: {DEFAULT}: the number at index 0 is infinity"),
    (row([1, 65520]), "65520 is too large for f16"),
    (row("AAAA"), "not a whole number of f32"),
    (row("[1, 2]"), "not base64"),
    (row([1, None]), "it holds null, which is not a number"),
    (row([1, "2"]), 'it holds "2", which is not a number'),
    (row([[1, 2]]), "it holds [1, 2], which is not a number"),
    (row(5), "must be an array of numbers"),
    (row([1, 2], None), 'passage 1: it has no embedding of model "default"'),
    (row(None, [1, 2]), "passage 0 has none"),
    (row([1, 2], field="embeddings"), "a vector for each model"),
    (row([1, 2], field="Embedding"), 'must be spelled "embedding"'),
    (row({"a b": [1]}, field="embeddings"), "a model's name"),
    (row({"m" * 65: [1]}, field="embeddings"), "a model's name"),
    (row({f"m{n}": [1] for n in range(17)}, field="embeddings"), "limit of 16 models"),
    (row({f"m{n}": [1] for n in range(16)}, field="embeddings"), "limit of 16 models"),
    ('{"url":"a","passages":[{"text":"","embedding":[1,2],"embedding":[1,2]}]}', "given twice"),
    ('{"url":"a","passages":["one"],"passages":["two"]}', "appears twice"),
    ({"url": "a", "passages": [{"embedding": [1, 2]}]}, 'passage 0: it has no "text"'),
    ({"url": "a", "passages": [{"text": 1}]}, '"text" must be a string'),
    ({"url": "a", "passages": ["one", 2]}, "must be an array of objects"),
    ({"url": "a", "passages": [None]}, "must be an object or a string"),
    ({"url": "a", "Passages": []}, 'must be spelled "passages"'),
    ({"url": "a", "delete": True, "passages": []}, 'both "delete" and "passages"'),
    ({"url": "a", "delete": "yes"}, "true or false"),
    ({"url": ""}, "empty"),
    ({"key": "a"}, 'no field "url"'),
]


def test_a_bad_row_is_named_and_leaves_no_trace():
    good = random_page("good", 1, default=2)
    lines = [bad if isinstance(bad, str) else json.dumps(bad) for bad, _ in [(good, ""), *BAD_ROWS]]
    Path("pages.jsonl").write_text("\n".join(lines))
    loading = "load", "store", "p", "pages.jsonl", "--kind", "pages", "--precision", "f16"
    assert f"pages.jsonl line 2: {BAD_ROWS[0][1]}" in cobble(*loading, status=1).err

    cobble(*loading, "--rejects", "bad")
    rejects = map(json.loads, Path("bad").read_text().splitlines())
    for line, (reject, (_, words)) in enumerate(zip(rejects, BAD_ROWS, strict=True), start=2):
        assert reject["line"] == line and words in reject["error"]
    assert dump_pages() == {"good": good}
    assert select("store", ["good"], [1, 2]).lines[0]["passages"]  # There is still one model.


def test_the_first_row_gives_a_model_its_dimension_however_many_threads_read():
    # A late chunk meets each model at once, and an early one only after much other work.
    pages = [
        random_page(f"page-{n}", 1, 20_000, **{f"m{min(n // 45, 3)}": 1 + n % 3})
        for n in range(400)
    ]
    Path("pages.jsonl").write_bytes(json_lines(pages))
    for threads in 1, 4:
        options = "--kind", "pages", "--threads", threads, "--rejects", "bad"
        cobble("load", f"store-{threads}", "p", "pages.jsonl", *options)
        rejected = [json.loads(line)["line"] - 1 for line in Path("bad").read_text().splitlines()]
        assert rejected == [n for n in range(400) if n % 3]


def test_options_and_files_of_the_other_kind_are_refused():
    Path("pages.csv").write_text("url,title\na,A\n")
    failed = cobble("load", "store", "p", "pages.csv", "--kind", "pages", status=1)
    assert "pages come as JSON Lines" in failed.err
    assert "no --key or --value" in load_pages([], "--key", "title", status=1).err
    for option in "--model=m", "--precision=i8":
        assert "--kind pages" in cobble("load", "store", "t", "-", option, send=b"", status=1).err
    text = json_lines([random_page("a", 1)])
    assert "--kind pages" in cobble("load", "store", "t", "-", send=text, status=1).err
