"""A fed table: its batches, its lag, who may write it, and its place in the queue."""

import contextlib
import shutil
import time

import psycopg2
import pytest
from psycopg2.extensions import parse_dsn

import programs
from crawls import URLS, page, pages
from pages import by_url
from pillars import dump_pages
from programs import MIB, PRINTING_PEAK_KIB, cobble, json_lines, run, wait_until


def test_a_rollback_skips_no_update_and_brings_back_no_takedown(pillar, store):
    pillar.put(pages().values())
    pillar.deliver()
    pillar.put(pages(URLS[:4], 2).values())
    pillar.work()
    pillar.lorry("--rebuild")
    pillar("delete", URLS[0])
    wanted = pages(URLS[4:]) | pages(URLS[1:4], 2)
    assert pillar.deliver() == wanted

    cobble("rollback", store, "pages")
    assert dump_pages() == pages(URLS[1:])
    refusal = pillar.lorry(status=1).err
    assert "checkpoint" in refusal and "rolled back" in refusal and "--rebuild" in refusal
    pillar.lorry("--rebuild")
    assert dump_pages() == wanted

    # No batch has come since this version was kept, so the queue still reaches it.
    pillar.lorry("--rebuild")
    pillar.put([page(URLS[5], 3)])
    pillar.work()
    cobble("rollback", store, "pages")
    assert pillar.deliver() == wanted | pages([URLS[5]], 3)


@pytest.mark.parametrize("delivery", [(), ("--rebuild",)])
@pytest.mark.parametrize("in_one_turn", [True, False])
def test_a_takedown_reaches_the_kept_version_even_if_the_page_is_back(
    pillar, delivery, in_one_turn
):
    pillar.put(pages().values())
    pillar.deliver()
    pillar.lorry("--rebuild")
    pillar("delete", URLS[0])
    if not in_one_turn:
        pillar.work()
    pillar.put([page(URLS[0], 2)])
    pillar.work()
    pillar.lorry(*delivery)
    assert dump_pages() == pages() | pages(URLS[:1], 2)
    cobble("rollback", "store", "pages")
    assert dump_pages() == pages(URLS[1:])


@pytest.mark.parametrize("delivery", [(), ("--rebuild",)])
def test_a_takedown_reaches_the_kept_version_though_a_newer_crawl_came_first(pillar, delivery):
    dated, overtaken = URLS[:2]
    old = pages(crawled_at=10)
    new = {dated: page(dated, 2, crawled_at=30), overtaken: page(overtaken, 2)}
    pillar.put(old.values())
    pillar.deliver()
    pillar.lorry("--rebuild")
    with contextlib.closing(psycopg2.connect(pillar.url)) as slow:
        slow.cursor().execute("SELECT pillar.take_down(%s)", [overtaken])
        pillar.put(new.values())
        pillar.work()
        before = pillar.lorry(*delivery).commit
        slow.commit()
    pillar.put([{"url": dated, "delete": True, "crawled_at": 20}])
    pillar.work()

    # There is no commit between the two, at which a reader could miss the newer crawls.
    assert pillar.lorry().commit == before + 1
    assert dump_pages() == old | new
    cobble("rollback", "store", "pages")
    assert dump_pages() == pages(URLS[2:], crawled_at=10)
    assert pillar.deliver("--rebuild") == old | new


@pytest.mark.plain
def test_a_rebuild_needs_no_more_memory_when_every_page_has_left_and_come_back(pillar):
    def rebuild():
        options = "--once", "--rebuild", "--memory", 16 * MIB
        done = cobble("lorry", pillar.url, "store", "pages", *options, under=PRINTING_PEAK_KIB)
        return 1024 * done.lines[-1]

    urls = [f"https://example.com/{n}".ljust(16000, "/") for n in range(2000)]
    pillar.put(page(url, rank=1) for url in urls)
    pillar("subsets", "ranked", "--where", "$.rank == 1")
    pillar("destinations", "pages", "--subset", "ranked")
    pillar.work()
    usual = rebuild()
    for rank in 2, 1:
        pillar("subsets", "ranked", "--where", f"$.rank == {rank}")
        pillar.work()
    assert rebuild() < usual + 16 * MIB
    assert dump_pages().keys() == set(urls)
    cobble("rollback", "store", "pages")
    assert dump_pages() == {}


@pytest.mark.plain
@pytest.mark.parametrize("cause", ["late takedown", "comeback", "more metadata"])
def test_no_reader_fetches_all_of_its_large_pages_at_once(make_pillar, cause):
    pillar = make_pillar(shards=1)
    pillar("destinations", "search", "--kind=index")
    urls = [f"https://example.com/{n}" for n in range(64)]
    text = "a" * (40 * MIB // len(urls))
    bulk = {"title": text} if cause == "more metadata" else {"passages": [{"text": text}]}
    large = [{"url": url, "crawled_at": 30, "passages": []} | bulk for url in urls]
    small = [{"url": url, "crawled_at": 10, "passages": []} for url in urls]
    takedowns = [{"url": url, "crawled_at": 20, "delete": True} for url in urls]
    for name in "pages", "rebuilt":
        pillar("destinations", name, "--no-embeddings")

    def peak(*command):
        out = cobble(*command, under=PRINTING_PEAK_KIB).out
        return 1024 * int(out[-100:].split()[-1])

    def peaks():
        lorry = "lorry", pillar.url, "store", "--once", "--memory", 16 * MIB
        return [
            peak(*lorry, "pages"),
            peak(*lorry, "rebuilt", "--rebuild"),
            peak("pillar", "export", pillar.url, "search", "--limit", len(urls) + 1),
        ]

    pillar.put(small)
    pillar.work()
    idle = peaks()
    steps = {"late takedown": [large, takedowns], "comeback": [takedowns, large]}
    for rows in steps.get(cause, [[row | {"rank": 1} for row in small], large]):
        pillar.put(rows)
        pillar.work()
    grown = [(now - before) // MIB for now, before in zip(peaks(), idle, strict=True)]
    assert max(grown) < 28, "MiB, where the pages take 40"
    assert dump_pages() == dump_pages(table="rebuilt") == by_url(large)


def test_a_restored_table_goes_on_only_if_the_queue_reaches_it(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    cobble("backup", "store", "backup")
    pillar.put(pages(version=2).values())
    cobble("restore", "backup", "early")
    cobble("restore", "backup", "late")
    programs.default_store = "early"
    assert pillar.deliver() == pages(version=2)

    programs.default_store = "late"
    assert "rolled back or restored" in pillar.lorry(status=1).err
    assert dump_pages() == pages()
    shutil.rmtree("late")
    assert pillar.deliver() == pages(version=2)


def test_a_takedown_during_a_rebuild_stays_down_in_both_versions(spread_pillar):
    pillar = spread_pillar
    pillar.put(pages().values())
    pillar.deliver()
    gone = next(url for url in URLS if pillar.database_of(url) == 0)
    # The rebuild has read the first database's pages by the time that it reaches the second's.
    with pillar.holding("LOCK pillar.chunks", database=1) as await_blocked:
        rebuild = pillar.start_lorry("--rebuild")
        await_blocked()
        pillar("delete", gone)
        pillar.work()
        pillar.lorry()
    rebuild.finish()
    assert dump_pages() == pages(set(URLS) - {gone})
    cobble("rollback", "store", "pages")
    assert dump_pages() == pages(set(URLS) - {gone})


def test_a_page_that_comes_back_during_a_rebuild_is_not_lost_by_a_rollback(spread_pillar):
    pillar = spread_pillar
    back = next(url for url in URLS if pillar.database_of(url) == 0)
    pillar.put(pages().values())
    pillar("delete", back)
    pillar.deliver()
    with pillar.holding("LOCK pillar.chunks", database=1) as await_blocked:
        rebuild = pillar.start_lorry("--rebuild")
        await_blocked()
        pillar.put([page(back, 2)])
        pillar.work()
        pillar.lorry()
    rebuild.finish()
    cobble("rollback", "store", "pages")
    assert back not in dump_pages()  # The takedown that the rebuild found has reached it.
    assert "--rebuild" in pillar.lorry(status=1).err
    assert pillar.deliver("--rebuild") == pages() | pages([back], 2)


def test_a_rebuild_leaves_the_table_empty_only_if_forced(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    pillar("delete", *URLS)
    pillar.work()
    assert "--force" in pillar.lorry("--rebuild", status=1).err
    pillar.lorry("--rebuild", "--force")
    assert dump_pages() == {}
    cobble("rollback", "store", "pages")
    assert dump_pages() == {}


def test_lorry_notices_that_pillar_was_restored_from_an_older_copy(pillar):
    pillar.put(pages().values())
    pillar("destinations", "pages", "--model", "default", "--model", "large")
    pillar.deliver()
    restore = pillar.back_up()

    def lose_updates():
        """The queue grows back to the very positions that the table is at."""
        pillar.put(pages(version=2).values())
        pillar.deliver()
        restore()
        pillar.put(pages(version=3).values())
        pillar.work()

    def lose_a_definition():
        pillar("prune", "--keep", 5)
        pillar.put([page(URLS[0], 4)])
        pillar.deliver()
        restore()

    def lose_a_model():
        pillar.put([page("https://example.com/new", models=["large"])], "--part", "embeddings")
        pillar.lorry()
        restore()

    for lose, version in (lose_updates, 3), (lose_a_definition, 1), (lose_a_model, 1):
        lose()
        assert "restored from an older copy" in pillar.lorry(status=1).err
        pillar.lorry("--rebuild")
        assert dump_pages() == pages(version=version)


def test_a_home_restored_alone_still_reaches_the_other_database(spread_pillar):
    pillar = spread_pillar
    restore = pillar.back_up()
    pillar.put_by_sql(pages().values())
    pillar("destinations", "lost")
    pillar.work()
    restore()
    pillar.put_by_sql(pages(version=2).values())
    pillar("destinations", "search", "--kind", "index", "--model", "default")
    assert pillar.deliver() == pages(version=2)
    assert {change["url"]: change for change in pillar.export()[0]} == pages(version=2)


def test_a_home_restored_alone_still_exports_afresh_from_the_other_database(spread_pillar):
    pillar = spread_pillar
    pillar.put(pages().values())
    pillar.work()
    restore = pillar.back_up()
    pillar("destinations", "pages", "--afresh")
    pillar.work()
    restore()
    before = pillar.count("exports")
    pillar("destinations", "pages", "--afresh")
    pillar.work()
    assert pillar.count("exports") == before + len(URLS)


def test_a_table_has_one_kind_of_writer(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    rows = json_lines([page(URLS[0], 2)])
    run("cobble-build", "batch", "-", "--kind", "pages", send=rows)
    for command, *rest in ["load", "-"], ["load", "-", "--replace"], ["publish", "batch"]:
        refusal = cobble(command, "store", "pages", *rest, send=rows, status=1).err
        assert "`cobble pillar put`" in refusal
    assert "`cobble pillar delete`" in cobble("delete", "store", "pages", URLS[0], status=1).err

    pillar("destinations", "other")
    assert "another destination" in pillar.lorry("--destination", "other", status=1).err
    assert 'no destination "absent"' in pillar.lorry("--destination", "absent", status=1).err
    assert dump_pages() == pages()

    programs.load({b"a": b"1"}, table="bytes")
    for rebuild in [], ["--rebuild"]:
        refusal = pillar.lorry("--destination", "other", *rebuild, table="bytes", status=1).err
        assert "holds bytes, not pages" in refusal
    cobble("load", "store", "other", "-", "--kind", "pages", send=rows)
    assert "by `cobble load`" in pillar.lorry(table="other", status=1).err
    pillar.work()
    pillar.lorry("--rebuild", table="other")
    assert dump_pages(table="other") == pages()


def test_a_misspelt_store_does_not_take_the_queue_from_a_running_lorry(pillar):
    pillar.put(pages().values())
    pillar.work()
    pillar.add_lorry("--batch-age", "0ms")
    pillar("wait")
    assert "to another" in pillar.lorry(store="stor", status=1).err
    pillar.put(pages(version=2).values())
    pillar.work()
    pillar("wait")
    assert dump_pages() == pages(version=2)


def test_a_detached_table_keeps_its_pages_and_takes_loads(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    pillar.lorry("--rebuild")
    lorry = pillar.add_lorry()
    cobble("detach", "store", "pages")
    assert "detached" in lorry.finish(1).err
    assert "not fed" in cobble("detach", "store", "pages", status=1).err
    cobble("rollback", "store", "pages")
    cobble("load", "store", "pages", "-", send=json_lines([page(URLS[0], 2)]))
    assert dump_pages() == pages() | pages(URLS[:1], 2)
    pillar.lorry("--rebuild")
    assert dump_pages() == pages()


def test_a_batch_closes_by_size_or_by_age_and_the_lag_shows_what_waits(pillar):
    def lag():
        return programs.status()["feed"]["lag_ms"] / 1000

    pillar.put([page(URLS[0], 0)])  # A new model would close a batch too.
    before = pillar.deliver()
    pillar.add_worker()
    lorry = pillar.add_lorry("--batch-age", "1h", "--batch-size", "20K")
    pillar.put(pages().values())
    assert "a Lorry" in pillar("wait", "--timeout", "1s", status=1).err
    assert dump_pages() == before and lag() >= 1
    assert pillar.progress("pages")["exports_waiting"] == len(URLS)

    large = {"url": URLS[0], "passages": [{"text": "x" * 30000, "embedding": [1, 2, 3]}]}
    pillar.put([large])
    wait_until(lambda: dump_pages().get(URLS[0]) == large)
    lorry.kill()
    died_at = time.time()
    pillar.put([page(URLS[1], 2)])
    assert time.time() - died_at <= lag()

    pillar.add_lorry("--batch-age", "100ms")
    pillar("wait")
    assert dump_pages() == pages() | {URLS[0]: large, URLS[1]: page(URLS[1], 2)}
    wait_until(lambda: time.time() - lag() > died_at)
    assert pillar.count("exports") == 0


def test_a_backlog_goes_in_several_batches(pillar):
    pillar.put(pages().values())
    pillar.work()
    assert pillar.lorry("--batch-size", 1).commit == len(URLS)
    assert dump_pages() == pages()


@pytest.mark.threads
def test_one_database_is_delivered_while_the_other_is_down(spread_pillar):
    pillar = spread_pillar
    at_home = [url for url in URLS if pillar.database_of(url) == 0]
    daemons = [pillar.add_worker(), pillar.add_lorry("--batch-age", "0ms")]
    pillar.put(pages().values())
    pillar("wait")
    with pillar.down(1):
        pillar.put(pages(at_home, 2).values())
        wait_until(lambda: dump_pages() == pages() | pages(at_home, 2))
        pillar.put_by_sql(pages(version=3).values())
        for daemon in daemons:
            daemon.await_log("not currently accepting connections")
    pillar("wait")
    assert dump_pages() == pages(version=3)


def test_a_worker_and_a_lorry_that_start_in_an_outage_wait_for_its_end(pillar):
    pillar.put(pages().values())
    with pillar.down(0):
        for arguments in ("pillar", "run", pillar.url), ("lorry", pillar.url, "store", "pages"):
            programs.Daemon(*arguments).await_log("not currently accepting connections")
        stopped = programs.Daemon("pillar", "run", pillar.url)
        stopped.await_log("not currently accepting connections")
        stopped.stop()
    pillar("wait")
    assert dump_pages() == pages()


def test_a_lorry_that_starts_while_the_store_is_down_waits_for_it(pillar, cluster):
    store = cluster.start(nodes=1, router=False).store
    name = parse_dsn(store)["dbname"]
    pillar.put(pages().values())
    pillar.work()
    pillar.postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    lorries = [programs.Daemon("lorry", pillar.url, store, "pages") for _ in range(2)]
    for lorry in lorries:
        lorry.await_log("not currently accepting connections")
    lorries[0].stop()
    pillar.postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    pillar("wait")
    assert dump_pages() == pages()
