"""Input, from files and from SQL: what is refused, what is set aside, and what wins."""

import itertools
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from crawls import URLS, page, pages, passages, texts_of
from pages import by_url
from pillars import dump_pages
from programs import ROOT, cobble, json_lines, wait_until

PAYLOADS = "metadata", "chunks", "embeddings"
BAD_ROWS = [
    ('{"url": "a", "passages": [', "JSON"),
    ('{"passages": []}', '"url"'),
    ('{"url": "a"}', 'no "passages"'),
    ('{"url": "a\\u0000", "passages": []}', "NUL"),
    ('{"url": "a", "passages": [], "crawled_at": "01/02/2024"}', "not a time"),
    ('{"url": "a", "passages": [], "crawled_at": "20240102"}', "a date or Unix time"),
    ('{"url": "a", "passages": [], "crawled_at": "9000-01-01"}', "ahead of the clock"),
    ('{"url": "a", "passages": [], "Crawled_At": 5}', "spelled"),
    ('{"url": "a", "passages": [{"text": "t", "embedding": [1]}]}', "dimensions"),
    ('{"url": "a", "passages": [{"text": "t", "embedding": [1, 2, 1e99]}]}', "passage 0"),
    (json.dumps({"url": "a", "passages": [], "note": "\u00e9" * 600000}), "1 MiB"),
    (json.dumps({"url": "\u00e9" * 40000, "passages": []}), "limit"),
]


def test_put_is_all_or_nothing_unless_rejects_are_collected(spread_pillar):
    pillar = spread_pillar
    good = json_lines(pages().values())
    bad = "".join(f"{text}\n" for text, _ in BAD_ROWS).encode()
    Path("good.jsonl").write_bytes(good)
    Path("mixed.jsonl").write_bytes(good + bad)
    refusal = pillar("put", "good.jsonl", "mixed.jsonl", status=1).err
    assert re.search(rf"mixed\.jsonl\W+(line )?{len(URLS) + 1}\b", refusal)
    assert pillar.count("inputs", "queue", "models", *PAYLOADS) == 0

    assert pillar("put", "mixed.jsonl", "--rejects", "bad").lines == [{"queued": len(URLS)}]
    rejects = Path("bad").read_text().splitlines()
    for reject, (_, reason) in zip(rejects, BAD_ROWS, strict=True):
        assert reason in reject.replace('\\"', '"')
    assert pillar.deliver() == pages()


def test_a_stream_is_queued_as_it_comes_and_up_to_a_bad_row(spread_pillar):
    pillar = spread_pillar
    put = pillar.start("put", "-", "--stream")
    for count, url in enumerate(URLS[:2], 1):
        put.feed(json_lines([page(url)]))
        assert json.loads(put.popen.stdout.readline()) == {"queued": count}
        assert pillar.deliver() == pages(URLS[:count])
        for database in 0, 1:  # As PostgreSQL does to an idle one.
            pillar.end_sessions(database)
    put.feed(json_lines([page(URLS[2]), {"url": "bad"}, page(URLS[3])])).finish(1)
    assert "after queueing 3 rows" in put.err and "line 4" in put.err
    assert pillar.deliver() == pages(URLS[:3])

    rows = [{"url": "bad"}, *pages().values()]
    assert pillar.put(rows, "--stream", "--rejects", "bad").lines[-1] == {"queued": len(URLS)}
    assert pillar.put([], "--stream").lines == [{"queued": 0}]
    assert pillar.deliver() == pages()


def test_a_lost_connection_is_not_a_bad_row(pillar):
    with pillar.holding("LOCK pillar.models") as await_blocked:
        put = pillar.start("put", "-", "--rejects", "bad")
        put.feed(json_lines(pages().values())).end_input()
        await_blocked()
        pillar.end_sessions(0)
        assert "PostgreSQL" in put.finish(1).err
    assert not Path("bad").read_text()


def test_an_input_is_not_forgotten_until_it_has_been_written_out(pillar):
    pillar.put_by_sql(["[1]", "[2]"])
    pillar.work()
    with open("/dev/full", "wb") as full:
        assert "standard output" in pillar("show", "--forget", stdout=full, status=1).err
    assert [line["input"] for line in pillar("show", "--set-aside").lines] == ["[1]", "[2]"]


def test_an_input_that_can_never_apply_is_set_aside_and_blocks_nothing(spread_pillar):
    pillar = spread_pillar
    bottomless = '{"url": "a", "passages": [], "deep": ' + "[" * 100000 + "]" * 100000 + "}"
    bad = [*BAD_ROWS, ("", "empty"), ("[1]", "object"), (bottomless, "deep")]
    pillar.put_by_sql([page(URLS[0]), *(text for text, _ in bad), *pages().values()])
    assert pillar.deliver() == pages()
    reasons = {line["input"]: line["reason"] for line in pillar("show", "--forget").lines}
    assert len(reasons) == len(bad)
    for text, reason in bad:
        assert reason in reasons[text]

    one_vector = [{"embedding": [1, 2, 3]}]
    pillar.put_by_sql([page(URLS[1], 2)], chunker="not a name")
    pillar.put_by_sql([page(URLS[2], 2)], part="metadata")
    pillar.put_by_sql([{"url": URLS[3], "passages": one_vector}], part="embeddings")
    pillar.put([{"url": URLS[4], "crawled_at": 5, "passages": one_vector}], "--part", "embeddings")
    pillar.put([page(URLS[4], 0, crawled_at=5)])
    assert pillar.deliver() == pages()
    aside = by_url(pillar("show", "--set-aside").lines)
    assert len(aside) == pillar.progress()["set_aside"] == 4
    for number, reason in enumerate(["chunker", "not metadata", "which text", "has 2"], 1):
        assert reason in aside[URLS[number]]["reason"]


def test_rows_with_many_models_keep_no_other_row_out(pillar):
    crowded = [page(url, models=[f"{url[-1]}-{n}" for n in range(16)]) for url in URLS[:2]]
    pillar.put_by_sql([*crowded, *pages(URLS[2:]).values()])
    assert pillar.deliver() == pages(URLS[2:])
    assert len(pillar.progress()["models"]) == 33


def test_odd_but_legal_pages_and_names_stay_text(pillar):
    name, words = "x');DROP/**/TABLE/**/pages;--", "'); DROP TABLE pages; -- \"\\ %s $1 {a,b}"
    fields = [
        r'"note":"a\u0000b","nested":{"\u0000":["\u0000"]}',
        f'"note":{json.dumps(words)}',
        '"big":123456789012345678901234567890,"small":1e-300',
        '"deep":' + "[" * 200 + "]" * 200,
        r'"note":"\ud83d\ude00 \u2028","when":"2026-13-45","":null',
    ]
    urls = [words, "\u00e9" * 8192, "NULL", "{}", " a\tb\n"]
    rows = [
        f'{json.dumps(page(url, models=[name]))[:-1]},"rank":1,{more}}}'
        for url, more in zip(urls, fields, strict=True)
    ]
    by_backslash = page("backslash", models=[name], path="\\u0000")
    beyond_postgres = '{"url":"huge","rank":1,"n":1e999999,"passages":[]}'
    condition = f'$.rank == 1 || $.note == {json.dumps(words)} || $.path == "\\\\u0000"'
    pillar("subsets", name, "--where", condition)
    pillar("subsets", "dated", "--max-age", "1d", "--age-of", "when")
    options = "--subset", name, "--subset", "dated", "--chunker", name, "--model", name
    assert pillar("destinations", "pages", *options).lines[0]["subsets"] == [name, "dated"]
    pillar("put", "-", "--chunker", name, send="\n".join(rows[:3]).encode())
    pillar.put_by_sql([*rows[3:], by_backslash, beyond_postgres], chunker=name)
    assert pillar.deliver() == by_url([*map(json.loads, rows), by_backslash])
    assert [line["subsets"] for line in pillar("show", *urls).lines] == [[name]] * len(urls)


@pytest.mark.parametrize("delivered_between", [False, True])
def test_the_newest_crawl_or_takedown_stays_in_every_order_of_arrival(pillar, delivered_between):
    def row(url, time):
        crawl = page(url, time) if time % 2 else {"url": url, "delete": True}
        return crawl | {"crawled_at": time}

    orders = {str(times): times for times in itertools.permutations([1, 2, 3, 4, 5], 3)}
    for count in 1, 2, 3:
        pillar.put(row(url, times[count - 1]) for url, times in orders.items())
        if delivered_between or count == 3:
            newest = (row(url, max(times[:count])) for url, times in orders.items())
            assert pillar.deliver() == by_url([each for each in newest if "delete" not in each])


def test_of_equal_crawls_the_later_to_arrive_wins_whichever_way_each_came(pillar):
    pillar.put_by_sql([page(URLS[0], 1, crawled_at=50), page(URLS[2], 1)])
    pillar.put([page(URLS[0], 2, crawled_at="1970-01-01T01:00:50+01:00"), page(URLS[2], 2)])
    pillar.put([page(URLS[1], 1, crawled_at=50), page(URLS[3], 1, crawled_at=time.time() + 200)])
    pillar.put_by_sql([page(URLS[1], 2, crawled_at=50), page(URLS[3], 2)])
    table = pillar.deliver()
    assert [table[url]["passages"] for url in URLS[:4]] == [
        passages(texts_of(url, 2)) for url in URLS[:4]
    ]


@pytest.mark.parametrize("way", ["put", "put_by_sql"])
def test_of_equal_crawls_the_later_wins_across_a_restore_of_the_home(spread_pillar, way):
    pillar = spread_pillar
    restore = pillar.back_up()
    for version in 1, 2:
        pillar.put_by_sql(pages(version=version, crawled_at=50).values())
    pillar.work()
    restore()
    getattr(pillar, way)(pages(version=3, crawled_at=50).values())
    assert pillar.deliver() == pages(version=3, crawled_at=50)


def test_writers_at_once_get_rising_arrivals_though_the_clock_has_gone_back(pillar):
    ahead, writers, rows = 1 << 60, 4, 500
    pillar.sql("SELECT setval('pillar.arrivals', %s)", ahead)
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(pillar.put_by_sql, [["{}"] * rows] * writers))
    assert pillar.count(f"inbox WHERE arrival > {ahead}") == writers * rows


def test_a_row_from_sql_keeps_its_place_though_a_later_put_overtakes_it(pillar):
    pillar.put(pages(URLS[:2], crawled_at=time.time() + 200).values())
    pillar.put_by_sql([page(URLS[0], 2, rank=1), {"url": URLS[1], "delete": True}])
    pillar.put([{"url": url, "rank": 2} for url in URLS[:2]], "--part", "metadata")
    with pillar.holding("SELECT FROM pillar.forwarding FOR UPDATE"):  # As by a slow worker.
        pillar.work()
    assert pillar.count("inbox") == 2
    assert pillar.deliver() == pages(URLS[:1], 2, rank=2)


def test_a_takedown_erases_every_payload_and_refuses_older_crawls(spread_pillar):
    pillar = spread_pillar
    pillar.put([*pages(crawled_at=10).values(), *pages(version=2, crawled_at=20).values()])
    pillar.put(pages(version=3).values(), "--new-chunker", "short")
    pillar.put(pages(version=4, models=["large"]).values(), "--part", "embeddings")
    pillar.put_by_sql([page(url, crawled_at="never") for url in URLS])
    pillar.deliver()
    assert pillar.count("set_aside") == len(URLS)

    pillar("delete", *URLS)
    pillar.put(pages(version=5, crawled_at=30).values())
    pillar.put(pages(version=3).values(), "--part", "embeddings")
    assert pillar.deliver() == {}
    assert pillar.count(*PAYLOADS, "members", "set_aside") == 0
    pillar.put([page(URLS[0], 6)])
    assert pillar.deliver() == pages(URLS[:1], 6)


def test_a_takedown_erases_what_was_set_aside_before_it_and_nothing_later(pillar):
    before, after = ([page(url, n, crawled_at="never") for url in URLS[:2]] for n in (1, 2))
    pillar.put([page(URLS[1], crawled_at=30)])
    misfit = {"url": URLS[1], "crawled_at": 30, "passages": [{"embedding": [1, 2, 3]}]}
    pillar.put([misfit], "--part=embeddings")
    takedowns = [{"url": url, "delete": True, "crawled_at": 20} for url in URLS[:2]]
    pillar.put_by_sql([*before, *takedowns, *after])
    pillar.work()
    assert [json.loads(line["input"]) for line in pillar("show", "--set-aside").lines] == after


def test_a_takedown_erases_a_bad_row_that_is_read_or_sent_after_it(spread_pillar):
    pillar = spread_pillar
    pillar.put_by_sql([page(url, crawled_at="never") for url in URLS])
    pillar("delete", *URLS)
    with pillar.holding("SELECT FROM pillar.forwarding FOR UPDATE"):  # As by a slow worker.
        pillar.work()
    older, newer = page(URLS[0], crawled_at=5), page(URLS[1])
    pillar.put_by_sql([older, newer], "chunks", "mini", "not a name")
    pillar.work()
    [aside] = pillar("show", "--set-aside").lines
    assert json.loads(aside["input"]) == newer
    assert [aside[name] for name in ("part", "model", "chunker")] == [
        "chunks",
        "mini",
        "not a name",
    ]


def test_a_takedown_erases_a_bad_row_that_another_worker_is_setting_aside(pillar):
    pillar.put_by_sql([page(URLS[0], crawled_at="never"), page(URLS[1])])
    pillar("delete", URLS[0])
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"
    with pillar.holding("LOCK pillar.shards") as await_blocked:
        workers = [pillar.start("run", "--once")]
        await_blocked()
        workers.append(pillar.start("run", "--once"))
        wait_until(lambda: pillar.sql(waiting) or not pillar.count("queue"))
    for worker in workers:
        worker.finish()
    assert pillar.count("set_aside") == 0


@pytest.mark.parametrize("blocked", [0, 1])
def test_a_put_that_dies_between_databases_leaves_no_unknown_model(spread_pillar, blocked):
    pillar = spread_pillar
    with pillar.holding("LOCK pillar.shards", database=blocked) as await_blocked:
        put = pillar.start("put", "-").feed(json_lines(pages().values())).end_input()
        await_blocked()
        pillar.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = %s AND wait_event_type = 'Lock'",
            pillar.names[blocked],
        )
        put.finish(1)
    is_partial = pillar.count("embeddings") > 0
    assert is_partial == ("only some" in put.err) == (pillar.count("models") > 0)
    pillar.put(pages().values())
    assert pillar.deliver() == pages()


def test_rows_from_sql_land_once_though_a_worker_dies_between_databases(spread_pillar):
    pillar = spread_pillar
    pillar.put_by_sql([*pages().values(), *({"url": url} for url in URLS)])
    with pillar.holding("LOCK pillar.shards") as await_blocked:
        worker = pillar.start("run")
        await_blocked()
        worker.kill()
    assert 0 < pillar.count("chunks") < len(URLS)
    pillar.add_worker()
    pillar.add_lorry()
    pillar("wait")
    assert dump_pages() == pages()
    assert pillar.count("chunks") == pillar.count("set_aside") == len(URLS)


def test_the_documented_grants_are_enough_and_each_is_needed(pillar):
    role = f"crawler_{pillar.names[0]}"
    text = (ROOT / "docs/pillar.md").read_text().replace("TO crawler", f"TO {role}")
    grants = re.findall(r"^GRANT [^;]*;", text, re.MULTILINE)
    calls = [
        f"SELECT pillar.put('{json.dumps(page(url))}'{cast})"
        for url, cast in zip(URLS, ["", "::text", "::json", "::jsonb"], strict=False)
    ] + [f"SELECT pillar.take_down('{URLS[0]}')"]
    pillar.sql(f"CREATE ROLE {role}")

    def as_crawler(granted, statement):
        pillar.sql(f"{''.join(granted)} SET ROLE {role}; {statement}")

    refused = [([grant], call) for grant in grants for call in calls]
    refused += [(grants, "TABLE pillar.inbox"), (grants, "SELECT pillar.work(0)")]
    for granted, statement in refused:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            as_crawler(granted, statement)
    as_crawler(grants, ";".join(calls))
    pillar.sql(f"BEGIN; SELECT pillar.take_down('{URLS[1]}'); ROLLBACK")
    with pytest.raises(psycopg2.Error, match='not "pages"'):
        pillar.put_by_sql(["{}"], part="pages")
    assert pillar.deliver() == pages(URLS[1:4])


def test_more_rows_than_one_parcel_or_one_turn_holds_keep_their_order(make_pillar):
    pillar = make_pillar(shards=1)
    urls = [f"https://example.com/{n}" for n in range(2100)]
    rows = [{"url": url, "n": n} for n in range(2) for url in urls]
    assert pillar.put(rows, "--part", "metadata").lines == [{"queued": len(rows)}]
    pillar.work()
    shown = cobble("pillar", "show", pillar.url, *urls[::100], urls[-1]).lines
    assert [line["metadata"] for line in shown] == [{"n": 1}] * 22
    assert pillar.count("metadata WHERE version IS NOT NULL") == len(rows)
