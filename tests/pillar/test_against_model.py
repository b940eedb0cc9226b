"""Random inputs and definitions, with a table and an index held against the model after each step.

COBBLE_CHAOS_SEED chooses another run."""

import os
import random
from pathlib import Path

from crawls import passages, texts_of
from pillar_model import Destination, Model
from pillars import dump_pages
from programs import json_lines

SEED = int(os.environ.get("COBBLE_CHAOS_SEED", 1))
DAY = 86400
URLS = [f"https://example.com/{n}" for n in range(100)]
MODELS = ["large", "mini"]


class Trial:
    def __init__(self, pillar):
        self.pillar, self.model, self.random = pillar, Model(), random.Random(SEED)
        self.index, self.cursor = {}, ""
        for chunker in "default", "short":
            first = {"url": "first", "passages": []}
            pillar.put([first], "--part", "chunks", "--new-chunker", chunker)
            self.model.put(first, "chunks", chunker)
        self.change_subset("fresh")
        self.change_subset("high_value")
        self.change_destination("pages")
        self.change_destination("search")

    def change_subset(self, name):
        if name == "fresh":
            days = self.random.choice([3, 7, 12])
            self.pillar("subsets", name, "--max-age", f"{days}d")
            self.model.subsets[name] = lambda _, age: age < days * DAY
        else:
            least = self.random.randrange(2, 7)
            self.pillar("subsets", name, "--where", f"$.rank >= {least}")
            self.model.subsets[name] = lambda fields, _: fields.get("rank", -1) >= least

    def change_destination(self, name):
        choose = self.random
        subsets = choose.sample(["fresh", "high_value"], choose.randrange(3))
        models = choose.sample(MODELS, choose.randint(name == "pages", 2))
        chunker = choose.choice(["default", "default", "short"])
        self.pillar(
            *("destinations", name, "--kind", "table" if name == "pages" else "index"),
            *([f"--subset={subset}" for subset in subsets] or ["--all-pages"]),
            *([f"--model={model}" for model in models] or ["--no-embeddings"]),
            *("--chunker", chunker, "--precision", choose.choice(["f32", "f16"])),
        )
        self.model.destinations[name] = Destination(subsets, chunker, models)

    def change_something(self):
        name = self.random.choice(["fresh", "high_value", "pages", "pages", "search", "keep"])
        if name == "keep":
            self.model.keep = self.random.randint(1, 3)
            self.pillar("prune", "--keep", self.model.keep)
        else:
            (self.change_subset if name in self.model.subsets else self.change_destination)(name)

    def row(self, part, chunker):
        """There are few times and texts, so that they often meet. An odd day has only one text."""
        choose = self.random
        number, day = choose.randrange(len(URLS)), choose.randrange(8)
        row = {"url": URLS[number]}
        # One row with no time outranks every later one that has it, so some pages get none.
        if is_timed := choose.random() >= number % 3 / 3:
            row["crawled_at"] = int(self.model.now - (2 * day + 0.5) * DAY)
        if choose.random() < 0.06:
            return row | {"delete": True}
        if part in ("page", "metadata") and choose.random() < 0.9:
            row["rank"] = choose.randrange(10)
        if part == "metadata":
            return row

        has_one_text = is_timed and day % 2
        texts = texts_of(f"{number} {chunker}", day % 3 if has_one_text else choose.randrange(3))
        if part != "embeddings" and not has_one_text and choose.random() < 0.05:
            texts = []
        models = choose.sample(MODELS, choose.randint(part == "embeddings", 2))
        row["passages"] = passages(texts, models)
        if part == "embeddings" and has_one_text and choose.random() < 0.7:
            row["passages"] = [{"embeddings": each["embeddings"]} for each in row["passages"]]
        return row

    def put(self, part):
        chunker = self.random.choice(["default", "default", "short"])
        rows = [self.row(part, chunker) for _ in range(self.random.randrange(20, 60))]
        options = "--part", part, "--chunker", chunker
        way = self.random.choice(["file", "stdin", "sql", "sql"])
        if way == "file":
            Path("rows.jsonl").write_bytes(json_lines(rows))
            self.pillar("put", "rows.jsonl", *options)
        elif way == "stdin":
            self.pillar.put(rows, *options)
        else:
            self.pillar.put_by_sql(rows, part, chunker=chunker)
        for row in rows:
            self.model.put(row, part, chunker)

    def take_down(self):
        urls = self.random.sample(URLS, 2)
        if self.random.random() < 0.5:
            self.pillar("delete", *urls)
        else:
            self.pillar.sql("SELECT pillar.take_down(url) FROM unnest(%s) url", urls)
        for url in urls:
            self.model.put({"url": url, "delete": True})

    def check(self):
        self.model.work()
        assert self.pillar.deliver() == self.model.contents("pages")
        changes, last = self.pillar.export("--after", self.cursor)
        self.cursor = last["cursor"]
        self.index |= {change["url"]: change for change in changes}
        kept = {url: page for url, page in self.index.items() if "delete" not in page}
        assert kept == self.model.contents("search")


def test_a_table_and_an_index_hold_what_the_model_says(make_pillar):
    pillar = make_pillar(shards=4, databases=2)
    trial = Trial(pillar)
    sizes = []
    for _ in range(8):
        steps = ["page", "page", "metadata", "chunks", "embeddings", "take down", "change"]
        for step in trial.random.sample(steps, len(steps)):
            if step == "take down":
                trial.take_down()
            elif step == "change":
                trial.change_something()
            else:
                trial.put(step)
        trial.check()
        sizes.append(len(trial.model.contents("pages")))

    assert max(sizes) > 10 and pillar.progress()["set_aside"] == 0
    assert pillar.count("chunks") == sum(len(page.versions) for page in trial.model.pages.values())
    pillar.lorry("--rebuild")
    assert dump_pages() == trial.model.contents("pages")
