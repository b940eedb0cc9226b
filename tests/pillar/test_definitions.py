"""Subsets, destinations and pruning, and the stream that a search index reads."""

import datetime
import struct
import time

import pytest

from crawls import URLS, page, pages
from pages import by_url
from pillars import dump_pages
from programs import status, wait_until


def test_a_page_ages_out_with_no_new_input(pillar):
    pillar("subsets", "fresh", "--max-age", "1h")
    pillar("subsets", "news", "--max-age", "1h", "--age-of", "published")
    pillar("destinations", "pages", "--subset", "fresh", "--subset", "news")
    pillar.add_worker()
    pillar.add_lorry("--batch-age", "0ms")
    zone = datetime.timezone(datetime.timedelta(hours=5))
    staying = [page(URLS[0]), page(URLS[1], crawled_at=1, published=int(time.time() * 1000))]
    pillar.put([*staying, page(URLS[4], crawled_at=1, published="soon")])
    for seconds_left in 1.5, 6, 24, 96:  # A slow machine needs longer to see them in the table.
        nearly = time.time() - 3600 + seconds_left
        written = datetime.datetime.fromtimestamp(nearly, zone).isoformat()
        leaving = [page(URLS[2], crawled_at=nearly), page(URLS[3], crawled_at=1, published=written)]
        pillar.put_by_sql(leaving)
        pillar("wait")
        if was_served := dump_pages() == by_url(staying + leaving):
            break
    assert was_served
    wait_until(lambda: dump_pages() == by_url(staying))
    assert time.time() > nearly + 3600

    # A page that is found unchanged comes back without its text being sent again.
    unchanged = {"url": URLS[2], "crawled_at": int(time.time())}
    pillar.put([unchanged, {"url": URLS[3]}], "--part", "metadata")
    pillar("wait")
    assert dump_pages() == by_url([*staying, leaving[0] | unchanged])


def test_a_change_exports_only_what_differs(pillar):
    ranked = [page(url, models=[], rank=rank) for rank, url in enumerate(URLS)]
    pillar.put([*ranked, page("no rank", models=[]), page("wrong type", models=[], rank="9")])
    pillar("subsets", "top", "--where", "$.rank >= 8")
    pillar("destinations", "search", "--kind", "index", "--subset", "top")
    cursor = ""

    def changes_after(*command):
        nonlocal cursor
        pillar(*command)
        pillar.work()
        changes, last = pillar.export("--after", cursor)
        cursor = last["cursor"]
        return by_url(changes)

    assert changes_after("subsets") == by_url(ranked[8:])
    assert changes_after("subsets", "top", "--where", "$.rank >= 6 && $.rank < 11") == by_url(
        [*ranked[6:8], {"url": URLS[11], "delete": True}]
    )
    assert changes_after("subsets", "unused", "--max-age", "1d") == {}
    assert changes_after("destinations", "search", "--afresh") == by_url(ranked[6:11])

    for command, words in [
        (("subsets", "top", "--remove"), 'takes subset "top"'),
        (("subsets", "top", "--where", "rank > 1"), "SQL/JSON path"),
        (("subsets", "top", "--where", "$.rank"), "SQL/JSON path"),
        (("subsets", "top", "--age-of", "published"), "--max-age"),
        (("subsets", "absent"), "no subset"),
        (("destinations", "search", "--subset", "absent"), '"absent"'),
        (("destinations", "search", "--kind", "table"), "another kind"),
        (("prune", "--chunker", "default"), "would be retired"),
    ]:
        assert words in pillar(*command, status=1).err
    assert changes_after("subsets") == {}
    pillar("destinations", "search", "--afresh")
    pillar.work()
    pillar("destinations", "search", "--remove")
    pillar("destinations", "pages", "--remove")
    pillar.work()
    assert pillar.count("exports", "streams", "members") == 0


def test_a_new_text_waits_for_its_embeddings_and_old_versions_are_pruned(pillar):
    def versions():
        return [
            (v["models"], v["destinations"]) for v in pillar("show", URLS[0]).lines[0]["versions"]
        ]

    pillar.put([page(URLS[0])])
    pillar.work()
    pillar.put([page(URLS[0], version, models=[], title="new") for version in (2, 3, 4)])
    assert pillar.deliver() == {URLS[0]: page(URLS[0], title="new")}
    assert pillar.progress("pages")["incomplete"] == 1
    assert versions() == [([], []), ([], []), (["default"], ["pages"])]

    pillar.put([page(URLS[0], 4)], "--part", "embeddings")
    pillar("prune", "--keep", 1)
    assert pillar.deliver() == {URLS[0]: page(URLS[0], 4, title="new")}
    assert pillar.progress("pages")["incomplete"] == 0
    assert pillar.count("metadata", "chunks", "embeddings") == 3


def test_embeddings_that_are_ahead_of_a_returning_text_outlive_its_old_crawl(pillar):
    dated, undated, taken_down = URLS[:3]

    def crawl(version, at, models=("default",)):
        return [page(dated, version, models, crawled_at=at), page(undated, version, models)]

    pillar.put([*crawl(1, 10), *crawl(2, 20), page(taken_down, crawled_at=10)])
    pillar.put([*crawl(1, 40), page(taken_down, crawled_at=40)], "--part", "embeddings")
    pillar.put([*crawl(3, 30), {"url": taken_down, "delete": True, "crawled_at": 30}])
    pillar.work()
    pillar.put([*crawl(1, 40, models=[]), page(taken_down, models=[], crawled_at=40)])
    assert pillar.deliver() == by_url([*crawl(1, 40), page(taken_down, crawled_at=40)])
    assert pillar.count("embeddings") == pillar.count("chunks") == 5


def test_a_wrong_model_is_named_and_takes_no_embeddings_away(pillar):
    pillar.put(pages(models=["mini"]).values())
    assert pillar.deliver() == {}
    assert 'embeddings of "default"' in pillar("wait").err
    pillar("destinations", "pages", "--model", "mini")
    pillar.deliver()
    assert "has: mini" in pillar("destinations", "pages", "--model", "mni", status=1).err
    assert pillar.deliver() == pages(models=["mini"])
    assert not pillar("wait").err


def test_a_misspelt_chunker_is_refused_and_holds_no_text_back(spread_pillar):
    pillar = spread_pillar
    pillar.put(pages().values())
    pillar.deliver()
    newer = pages(version=2, title="new")
    for options in [], ["--part=chunks"], ["--part=embeddings"], ["--stream", "--rejects=bad"]:
        refusal = pillar.put(newer.values(), "--chunker=defualt", *options, status=1).err
        assert 'no chunker "defualt"' in refusal and "has: default" in refusal
    pillar.put_by_sql([newer[URLS[0]], {"url": URLS[1], "delete": True}], chunker="defualt")
    assert pillar.deliver() == pages([URLS[0], *URLS[2:]])
    [aside] = pillar("show", "--set-aside").lines
    assert 'no chunker "defualt"' in aside["reason"]

    for command in ["destinations", "pages"], ["prune"]:
        assert 'chunker "defualt"' in pillar(*command, "--chunker=defualt", status=1).err
    pillar.put(newer.values())
    assert pillar.deliver() == newer


@pytest.mark.parametrize("way", ["file", "sql"])
@pytest.mark.parametrize("destination_first", [True, False])
def test_a_first_chunker_may_have_any_name(make_pillar, way, destination_first):
    pillar = make_pillar()
    if destination_first:
        pillar("destinations", "pages", "--chunker=mine")
    if way == "file":
        pillar.put(pages().values(), "--chunker=mine")
    else:
        pillar.put_by_sql(pages().values(), chunker="mine")
        pillar.work()
    assert "has: mine" in pillar.put([page("a")], "--chunker=mien", status=1).err
    pillar("destinations", "pages", "--chunker=mine")
    assert "has: mine" in pillar("destinations", "pages", "--chunker=default", status=1).err
    assert pillar.deliver() == pages()

    pillar("destinations", "trial", "--chunker=second")
    pillar.put_by_sql(pages(version=2).values(), chunker="second")
    pillar.work()
    pillar("destinations", "pages", "--chunker=second")
    assert pillar.deliver() == pages(version=2)


@pytest.mark.parametrize("way", ["file", "sql"])
def test_a_forgotten_chunker_is_refused_only_where_it_is_needed(make_pillar, way):
    pillar = make_pillar()
    wanted = pages(crawled_at=10)
    pillar.put(wanted.values(), "--chunker=mine")
    pillar("destinations", "pages", "--chunker=mine")
    assert pillar("destinations", "search", "--kind=index").lines[0]["chunker"] == "mine"
    assert pillar.deliver() == wanted

    def put(row, part, status=0):
        if way == "file":
            return pillar.put([row], "--part", part, status=status).err
        pillar.put_by_sql([row], part)
        pillar.work()
        aside = pillar("show", "--forget").lines
        assert len(aside) == status
        return "".join(line["reason"] for line in aside)

    newer = page(URLS[0], 2, title="new")
    textless = {"url": URLS[0], "crawled_at": 10, "passages": [{"embedding": [1, 2, 3]}] * 2}
    for row, part in (newer, "page"), (newer, "chunks"), (textless, "embeddings"):
        refusal = put(row, part, status=1)
        assert 'no chunker "default"' in refusal and "has: mine" in refusal

    put({"url": URLS[1], "delete": True}, "page")
    del wanted[URLS[1]]
    put({"url": URLS[2], "title": "new"}, "metadata")
    wanted[URLS[2]] = page(URLS[2], title="new")
    wanted[URLS[3]]["passages"][0]["embedding"] = [1, 2, 3]
    put(wanted[URLS[3]], "embeddings")
    assert pillar.deliver() == wanted


def test_a_stream_ends_at_a_forgotten_chunker_and_keeps_the_rows_before(make_pillar):
    pillar = make_pillar()
    pillar.put(pages().values(), "--chunker=mine")
    pillar("destinations", "pages")
    rows = [{"url": URLS[0], "delete": True}, page(URLS[1], 2, title="new")]
    assert pillar.put(rows, "--stream", "--rejects=bad", status=1).lines == [{"queued": 1}]
    assert pillar.deliver() == pages(URLS[1:])

    pillar("destinations", "trial", "--chunker=second")
    assert "mine, second" in pillar("destinations", "third", status=1).err
    pillar.put([page(URLS[1], 2)], "--new-chunker=default")
    assert pillar("destinations", "third").lines[0]["chunker"] == "default"


def test_a_page_does_not_give_up_one_model_for_another_that_is_taken_too(pillar):
    pillar("destinations", "pages", "--model", "default", "--model", "large")
    pillar.put([page(URLS[0])])
    pillar.work()
    pillar.put([page(URLS[0], 2, models=["large"])])
    assert pillar.deliver() == pages(URLS[:1])
    pillar("destinations", "pages", "--model", "large")
    assert pillar.deliver() == pages(URLS[:1], 2, models=["large"])


def test_readers_move_to_another_chunker_and_model_and_the_old_are_retired(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    short = pages(version="short", models=["large"])
    pillar.put([short[url] for url in URLS[:5]], "--part", "chunks", "--new-chunker", "short")
    pillar("destinations", "pages", "--chunker", "short", "--model", "default", "--model", "large")
    both = pages(URLS[:2], version="short", models=["default", "large"])
    pillar.put(both.values(), "--part", "embeddings")
    assert pillar.deliver() == pages() | both
    assert status()["models"] == {"default": 3, "large": 3}
    assert "would be retired" in pillar("prune", "--model", "default", status=1).err

    pillar.put(short.values(), "--part", "chunks", "--chunker", "short")
    pillar("destinations", "pages", "--model", "large")
    pillar.put([page(URLS[0], 2)], "--part", "chunks")
    pillar("prune", "--model", "default", "--chunker", "default")
    assert pillar.deliver() == short
    assert status()["models"] == pillar.progress()["models"] == {"large": 3}
    retired = "chunks WHERE chunker = 'default'", "embeddings WHERE model = 'default'"
    assert pillar.count(*retired) == 0

    pillar("prune", "--model", "default", "--chunker", "default", "--cancel")
    pillar.put([page(URLS[0], 2)], "--part", "chunks")
    pillar.work()
    assert pillar.count(*retired) == 2


def test_precision_is_the_destinations_and_a_model_that_does_not_fit_is_left_out(pillar):
    def with_vector(url, numbers):
        return {"url": url, "passages": [{"text": "t", "embedding": numbers}]}

    def as_f16(numbers):
        return struct.pack("3e", *numbers)

    def vectors():
        return {url: p["passages"][0].get("embedding") for url, p in dump_pages().items()}

    exact = {"fine": [0.1, 1.2345678, -100.01], "wide": [1, 0, 70000]}
    pillar.put(with_vector(*each) for each in exact.items())
    pillar("destinations", "pages", "--precision", "f16")
    pillar.work()
    assert '"wide" goes without model "default"' in pillar.lorry().err
    half = vectors()
    assert half["wide"] is None and half["fine"] != exact["fine"]
    assert as_f16(half["fine"]) == as_f16(exact["fine"])

    pillar("destinations", "pages", "--precision", "i8")
    pillar.deliver()
    steps = [round(number / 100.01 * 127, 2) for number in vectors()["fine"]]
    assert steps == [0, 2, -127]
    pillar("destinations", "pages", "--precision", "f32")
    pillar.deliver()
    assert vectors() == exact


def test_background_work_does_not_wait_for_a_lorry_that_has_finished(make_pillar):
    pillar = make_pillar(shards=1)
    pillar("destinations", "pages")
    pillar.put([page("0")])
    pillar.deliver()
    pillar.put(pages([str(n) for n in range(120)]).values())
    pillar.work()
    is_congested = "SET search_path = pillar; SELECT is_congested(0)"
    assert pillar.sql(is_congested) == [(False,)]

    # One that stays does hold it back, though never a live update.
    pillar.add_lorry("--batch-age", "1h")
    wait_until(lambda: pillar.sql(is_congested) == [(True,)])
    pillar("destinations", "pages", "--afresh")
    pillar.put([page("live")])
    pillar.add_worker()
    wait_until(lambda: pillar.progress("pages")["pages"] == 121)
    assert pillar.progress()["shards_sweeping"] == 1


def test_an_index_reads_each_change_until_it_gives_the_cursor_back(spread_pillar):
    pillar = spread_pillar
    for name in "search", "other":
        pillar("destinations", name, "--kind", "index")
    pillar.put(pages().values())
    pillar.work()
    first, early = pillar.export("--limit", 5)
    assert len(first) == 5 and early["more"]
    assert pillar.export("--limit", 5) == (first, early)
    rest, late = pillar.export("--after", early["cursor"])
    assert pillar.export("--after", early["cursor"]) == pillar.export() == (rest, late)
    assert by_url(first + rest) == pages(models=[]) and not late["more"]
    assert pillar.export("--after", late["cursor"]) == ([], late)
    assert pillar.progress("search")["exports_waiting"] == 0

    for name, cursor, words in [
        ("search", early["cursor"], "no longer reaches"),
        ("search", late["cursor"][:-1], "no longer reaches"),
        ("search", late["cursor"].rpartition(".")[0], "not a cursor"),
        ("other", late["cursor"], "not a cursor"),
        ("pages", "", "is a table"),
        ("absent", "", "no destination"),
    ]:
        refused = pillar("export", name, "--after", cursor, status=1)
        assert words in refused.err and not refused.out
    assert "search index" in pillar.lorry(table="search", status=1).err


def test_an_index_gets_a_good_cursor_before_any_worker_has_spread_its_definition(spread_pillar):
    pillar = spread_pillar
    restore = pillar.back_up(database=1)
    pillar("destinations", "search", "--kind", "index")
    restore()
    _, last = pillar.export()
    assert pillar.export("--after", last["cursor"]) == ([], last)
