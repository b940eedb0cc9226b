"""Rebuilding a table that has not had all of its destination's exports."""

import pytest

import programs
from crawls import URLS, page, pages
from pillars import dump_pages
from programs import cobble


def take_down_and_bring_back(pillar):
    pillar("delete", URLS[0])
    pillar.put([page(URLS[0], 2)])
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
