"""Rebuilding a table that has not had all of its destination's exports."""

import pytest

import programs
from crawls import URLS, pages
from pillars import dump_pages
from programs import cobble


def take_down_and_bring_back(pillar, urls=URLS[:1]):
    pillar("delete", *urls)
    pillar.put(pages(urls, 2).values())
    pillar.work()


@pytest.mark.parametrize("cause", ["restored table", "new destination"])
def test_a_takedown_that_the_table_missed_reaches_the_kept_version(pillar, cause):
    pillar.put(pages().values())
    pillar.deliver()
    take_down_and_bring_back(pillar)
    if cause == "restored table":
        cobble("backup", "store", "backup")
        pillar.lorry()
        cobble("restore", "backup", "restored")
        programs.default_store = "restored"
    else:
        pillar("destinations", "pages", "--remove")
        pillar("destinations", "pages")
    assert pillar.deliver("--rebuild") == pages() | pages(URLS[:1], 2)
    cobble("rollback", programs.default_store, "pages")
    assert dump_pages() == pages(URLS[1:])


def test_a_takedown_that_the_table_has_had_costs_a_later_rollback_nothing(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    take_down_and_bring_back(pillar)
    pillar.lorry()
    pillar.lorry("--rebuild")
    cobble("rollback", "store", "pages")
    assert dump_pages() == pages() | pages(URLS[:1], 2)


def test_a_table_that_was_rolled_back_loses_only_the_takedowns_that_it_missed(spread_pillar):
    pillar, had, missed = spread_pillar, URLS[:4], URLS[4:6]
    pillar.sql("UPDATE pillar.turns SET mark = 1e16")  # As if the home's clock had been set back.
    pillar.put(pages().values())
    pillar.deliver()
    take_down_and_bring_back(pillar, had)
    pillar.lorry()
    pillar.lorry("--rebuild")
    take_down_and_bring_back(pillar, missed)
    pillar.lorry()
    cobble("rollback", "store", "pages")
    assert pillar.deliver("--rebuild") == pages() | pages(had + missed, 2)
    cobble("rollback", "store", "pages")
    assert dump_pages() == pages(had, 2) | pages(URLS[6:])


def test_a_takedown_is_missed_though_an_earlier_pillar_had_got_past_its_position(pillar):
    pillar.put(pages().values())
    pillar.deliver()
    restore = pillar.back_up()
    pillar.put(pages(version=3).values())
    pillar.deliver()
    cobble("backup", "store", "backup")
    restore()
    take_down_and_bring_back(pillar)
    pillar.lorry("--rebuild")
    pillar.lorry("--rebuild", store="backup")
    cobble("rollback", "backup", "pages")
    assert dump_pages("backup") == pages(URLS[1:], 3)


def test_a_new_destination_takes_a_table_over_only_once_it_has_its_pages(spread_pillar):
    pillar = spread_pillar
    pillar.put(pages().values())
    pillar.deliver()
    pillar("destinations", "other")
    pillar.sql("SET search_path = pillar; SELECT work(0)")  # As far as the workers have got.
    assert "shards_sweeping" in pillar.lorry("--destination=other", "--rebuild", status=1).err
    assert dump_pages() == pages()
    assert pillar.deliver("--destination=other", "--rebuild") == pages()

    pillar("destinations", "other", "--afresh")  # Its own destination keeps its pages meanwhile.
    pillar.lorry("--destination=other", "--rebuild")
    assert dump_pages() == pages()
