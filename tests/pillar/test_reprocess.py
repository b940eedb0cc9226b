"""`cobble pillar reprocess`, with programs of good and bad habits."""

from pathlib import Path

import pytest

from crawls import URLS, cut, page, pages, passages, program, texts_of
from programs import wait_until

BOTH = ["default", "large"]


@pytest.fixture
def filled(spread_pillar):
    spread_pillar("destinations", "pages", *(f"--model={model}" for model in BOTH))
    spread_pillar.put(pages().values())
    return spread_pillar


def embed(pillar, *habit, jobs=1):
    return pillar.start("reprocess", "--model", "large", "--jobs", jobs, *program("large", *habit))


def counts(queued, failed=0):
    return [{"queued": queued, "failed": failed}]


@pytest.mark.threads
def test_it_embeds_and_cuts_only_the_pages_that_lack_the_result(filled):
    # More than a pipe holds, for a program that answers only when it has read it all.
    long = {"url": "long", "passages": passages(["x" * 200000])}
    filled.put([long, {"url": "empty", "passages": []}])
    assert embed(filled, "reverse", jobs=2).finish().lines == counts(len(URLS) + 1)
    assert embed(filled).finish().lines == counts(0)
    filled.put([page(URLS[0], 2)])
    assert embed(filled).finish().lines == counts(1)
    table = filled.deliver()
    assert table.pop("long")["passages"] == passages(["x" * 200000], BOTH)
    assert table.pop("empty") and table == pages(models=BOTH) | pages(URLS[:1], 2, models=BOTH)

    filled("delete", "long", "empty", URLS[0])
    cutting = "reprocess", "--from", "default", "--chunker", "words", "--jobs", 2, *program("cut")
    assert filled(*cutting).lines == counts(len(URLS) - 1)
    filled("destinations", "pages", "--chunker", "words", "--model", "default")
    assert filled.deliver() == {
        url: {"url": url, "passages": passages(cut(texts_of(url)))} for url in URLS[1:]
    }
    assert filled(*cutting).lines == counts(0)


def test_it_resumes_after_any_end_of_the_program_or_of_itself(filled):
    assert "exited with status 3" in embed(filled, "fail").finish(1).err
    assert embed(filled, "quit").finish(1).err
    stalled = embed(filled, "stall")
    wait_until(lambda: filled.count("embeddings WHERE model = 'large'") == 9)
    stalled.kill()
    assert embed(filled).finish().lines == counts(len(URLS) - 9)
    assert filled.deliver() == pages(models=BOTH)


def test_a_bad_answer_costs_only_its_page(filled):
    filled.put([page("known", models=BOTH)])
    spoilt = embed(filled, "spoil").finish(1)
    assert spoilt.lines == counts(len(URLS) - 5, failed=5)
    for words in "line 1", "was given 2", "text has changed", "dimensions", "never-sent", "twice":
        assert words in spoilt.err
    assert embed(filled).finish().lines == counts(5)
    assert filled.deliver() == pages([*URLS, "known"], models=BOTH)


def test_the_wrong_program_or_names_stop_it(filled):
    for arguments, words in [
        (("--model", "large", "--", "./absent"), "No such file"),
        (("--model", "large", "--", "yes"), 'output of "yes"'),
        (("--model", "large", "--", "sh", "-c", "kill -9 $$"), "signal 9"),
        (("--model", "large", "--chunker", "absent", "cat"), 'chunker "absent"'),
    ]:
        assert words in filled("reprocess", *arguments, status=1).err
    filled.put([page(URLS[0])], "--part", "chunks", "--new-chunker", "old")
    filled("prune", "--chunker", "old")
    assert "retired" in filled("reprocess", "--from=default", "--chunker=old", "cat", status=1).err
    assert filled.deliver() == pages()


def test_a_recrawl_or_takedown_that_races_with_it_wins(filled):
    racing = embed(filled, "dawdle")
    wait_until(Path("has-read").exists)
    rival = embed(filled).finish()
    assert rival.lines == counts(0) and "another reprocess" in rival.err
    filled.put([page(URLS[0], 2)])
    filled("delete", URLS[1])
    filled.work()
    Path("go-on").touch()
    assert racing.finish().lines == counts(len(URLS))

    # The older crawl now has more models, but a destination never goes back.
    table = filled.deliver()
    assert table.pop(URLS[0]) == page(URLS[0], 2)
    assert table == pages(URLS[2:], models=BOTH)
    assert filled.count("embeddings WHERE model = 'large'") == len(URLS) - 1
    assert embed(filled).finish().lines == counts(1)
    assert filled.deliver()[URLS[0]] == page(URLS[0], 2, models=BOTH)


def test_a_live_update_overtakes_its_results(make_pillar):
    pillar = make_pillar(shards=1)
    pillar("destinations", "search", "--kind", "index", "--model", "large")
    pillar.put(pages().values())
    embed(pillar).finish()
    pillar.put([page("live", models=["large"])])
    pillar.work()
    changes, _ = pillar.export()
    assert len(changes) == len(URLS) + 1 and changes[0]["url"] == "live"
