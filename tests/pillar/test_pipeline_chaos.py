"""Puts and takedowns, while every kind of process is killed, paused and cut off from PostgreSQL.
The table is in a directory, and Pillar in two databases; ../chaos has a cluster.

COBBLE_CHAOS_SEED and COBBLE_CHAOS_SECONDS choose another or a longer run. A seed fixes the choices,
but not how processes interleave."""

import itertools
import os
import random
import signal
import time

import pytest

from clusters import repeating
from crawls import page, program
from pillar_model import Destination, Model
from pillars import dump_pages
from programs import Server, cobble, json_lines, wait_until

SEED = int(os.environ.get("COBBLE_CHAOS_SEED", 1))
SECONDS = float(os.environ.get("COBBLE_CHAOS_SECONDS", 8))
URLS = [f"https://example.com/{n}" for n in range(40)]


class Chaos:
    def __init__(self, pillar):
        self.pillar, self.random = pillar, random.Random(SEED)
        self.model, self.version, self.seen = Model(), 0, {}
        self.model.destinations["pages"] = Destination([], "default", ["default"])
        self.written_once = []
        # With every version kept, an input that was applied twice leaves one too many.
        pillar("prune", "--keep", 1000)
        pillar.put(self.crawl(URLS))
        self.daemons = [pillar.add_worker() for _ in range(2)]
        self.daemons += [pillar.add_lorry("--batch-age", "20ms") for _ in range(2)]
        pillar("wait")

    def crawl(self, urls=None):
        """Its rows have times, so that a put may be repeated. Some arrive late."""
        self.version += 1
        rows = []
        for url in urls or self.random.sample(URLS, 10):
            at = 10**9 + self.version - self.random.choice([0, 0, 0, 5.5])
            is_takedown = not urls and self.random.random() < 0.1
            row = {"url": url, "delete": True} if is_takedown else page(url, at)
            rows.append(row | {"crawled_at": at})
            self.model.put(rows[-1])
        return rows

    def cut_short(self, process):
        time.sleep(self.random.uniform(0, 0.3))
        process.popen.kill()
        status = process.popen.wait()
        process.finish(status)
        assert status in (0, -signal.SIGKILL), process.err

    def put(self):
        self.pillar.put(self.crawl())

    def put_by_sql(self):
        news = [page(f"https://example.com/once/{self.version}/{n}") for n in range(4)]
        for row in news:
            self.model.put(row)
        self.written_once += [row["url"] for row in news]
        self.pillar.put_by_sql(news + self.crawl())

    def kill_a_put(self):
        rows = self.crawl()
        self.cut_short(self.pillar.start("put", "-").feed(json_lines(rows)).end_input())
        self.pillar.put(rows)

    def kill_a_reprocess(self):
        arguments = "--model", "large", "--jobs", 2, *program("large")
        self.cut_short(self.pillar.start("reprocess", *arguments))

    def kill_a_rebuild(self):
        self.cut_short(self.pillar.start_lorry("--rebuild"))

    def rebuild(self):
        self.pillar.lorry("--rebuild")

    def kill_a_daemon(self):
        self.random.choice(self.daemons).kill().start()

    def pause_a_daemon(self):
        with self.random.choice(self.daemons).paused():
            self.put_by_sql()
            time.sleep(self.random.uniform(0, 0.3))

    def end_sessions(self):
        self.pillar.end_sessions(self.random.randrange(2))

    def run(self):
        faults = [self.put, self.kill_a_put, self.kill_a_reprocess, self.kill_a_rebuild]
        faults += [self.rebuild, *[self.kill_a_daemon, self.pause_a_daemon, self.end_sessions] * 3]
        end = time.monotonic() + SECONDS
        for number in itertools.count():
            if number >= len(faults) and time.monotonic() > end:
                break
            if number % len(faults) == 0:
                self.random.shuffle(faults)
            self.put_by_sql()
            time.sleep(self.random.uniform(0, 0.05))
            faults[number % len(faults)]()

    def read(self, source):
        for line in cobble("get", source, "pages", *URLS).lines:
            url, (at, was_missing) = line["key"], self.seen.get(line["key"], (0, False))
            if line.get("missing"):
                self.seen[url] = at, True
                continue
            now_at = line["value"]["crawled_at"]
            assert now_at > at if was_missing else now_at >= at
            assert {"url": url, **line["value"]} == page(url, now_at, crawled_at=now_at)
            self.seen[url] = now_at, False


@pytest.mark.threads
def test_every_update_lands_once_and_in_order(make_pillar):
    pillar = make_pillar(shards=4, databases=2)
    pillar("destinations", "pages")
    chaos = Chaos(pillar)
    source = Server().source
    with repeating(lambda: chaos.read(source) or time.sleep(0.1)):
        chaos.run()
        pillar("wait")

    chaos.model.work()
    assert dump_pages() == chaos.model.contents("pages")
    wait_until(lambda: pillar.count("inbox", "queue", "inputs", "exports") == 0)
    assert pillar.count("chunks WHERE version IS NULL", "set_aside") == 0
    once = "chunks JOIN pillar.pages ON id = page WHERE url ~ '/once/'"
    assert pillar.count(once) == len(chaos.written_once)
    for daemon in chaos.daemons:  # One that has just started cannot yet be stopped politely.
        daemon.await_log("working on|delivering destination")
