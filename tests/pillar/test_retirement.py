"""A retired chunker or model loses what it had. What comes later is refused or kept, never lost."""

import json

import pytest

from crawls import URLS, page, pages, program
from programs import json_lines

NEW = "--chunker=short", "--model=large"
RETIRED = {
    "chunker": "chunks WHERE chunker = 'default'",
    "model": "embeddings WHERE model = 'default'",
}

each_kind = pytest.mark.parametrize("kind", RETIRED)


@pytest.fixture
def moved(spread_pillar):
    """Its readers have left the chunker and the model that a put takes by default."""
    pillar = spread_pillar
    pillar.put(pages().values())
    pillar.put(pages(version=2, models=["large"]).values(), "--new-chunker=short")
    pillar("destinations", "pages", *NEW)
    pillar.work()
    return pillar


@each_kind
def test_a_put_of_what_is_retired_is_refused_with_the_way_on(moved, kind):
    def assert_explains(refusal):
        assert f'{kind} "default" is retired' in refusal
        assert f"another with --{kind}" in refusal and f"prune --cancel --{kind}" in refusal

    moved("prune", f"--{kind}=default")
    row = page(URLS[0], 3, title="new")
    for options in [], ["--part=chunks"], ["--new-chunker=default"], ["--stream", "--rejects=bad"]:
        assert_explains(moved.put([row], *options, status=1).err)
    moved.put_by_sql([row, {"url": URLS[1], "delete": True}])
    moved.put([{"url": URLS[2], "delete": True}])
    assert moved.deliver() == pages([URLS[0], *URLS[3:]], 2, models=["large"])
    [aside] = moved("show", "--set-aside").lines
    assert_explains(aside["reason"])
    assert json.loads(aside["input"]) == row
    assert moved.count(RETIRED[kind]) == 0

    moved("prune", "--cancel", f"--{kind}=default")
    moved.put([row])
    moved.work()
    assert moved.count(RETIRED[kind]) == 1


@each_kind
def test_a_stream_ends_when_what_it_puts_is_retired(moved, kind):
    put = moved.start("put", "-", "--stream").feed(json_lines([page(URLS[0], 3)]))
    assert json.loads(put.popen.stdout.readline()) == {"queued": 1}
    moved("prune", f"--{kind}=default")
    put.feed(json_lines([page(URLS[1], 3)])).end_input().finish(1)
    assert "after queueing 1 row" in put.err and "is retired" in put.err


@each_kind
def test_a_put_that_a_retirement_overtakes_is_kept_until_the_next(moved, kind):
    with moved.holding("LOCK pillar.inputs") as await_blocked:
        put = moved.start("put", "-").feed(json_lines(pages(version=3).values())).end_input()
        await_blocked()
        moved("prune", f"--{kind}=default")
    put.finish()
    moved.work()
    assert moved.count(RETIRED[kind]) == len(URLS)
    moved("prune", f"--{kind}=default")
    moved.work()
    assert moved.count(RETIRED[kind]) == 0


@each_kind
def test_a_retirement_that_the_home_has_forgotten_erases_no_later_put(moved, kind):
    restore = moved.back_up()
    moved("prune", f"--{kind}=default")
    restore()
    new = [f"{url}/new" for url in URLS]
    moved.put(pages(new).values())
    moved.work()
    versions = [line["versions"] for line in moved("show", *new).lines]
    assert [[version["models"] for version in its] for its in versions] == [[["default"]]] * len(
        new
    )


def test_what_is_retired_is_neither_offered_nor_in_the_way(moved):
    moved("prune", "--chunker=default", "--model=default")
    [made] = moved("destinations", "trial").lines
    assert (made["chunker"], made["models"]) == ("short", ["large"])
    assert "has: short" in moved.put([page("a")], "--chunker=shrot", status=1).err
    recut = moved("reprocess", "--from=short", "--chunker=same", "--", "cat")
    assert recut.lines == [{"queued": len(URLS), "failed": 0}]
    embedding = moved("reprocess", "--from=short", "--chunker=words", *program("cut"), status=1)
    assert 'model "default" is retired' in embedding.err

    for name in "pages", "trial":
        moved("destinations", name, "--remove")
    for name in "short", "same":
        moved("prune", "--chunker", name)
    assert "would be retired" in moved("destinations", "pages", status=1).err
