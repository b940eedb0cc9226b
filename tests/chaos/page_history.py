"""The history of a table that Lorry feeds.

An export names a page, and Lorry takes the page as it is by then. So a commit's checkpoints leave a
few possibilities for each page that it delivers: from the last export that they cover, to the last
that had been queued. The first answer settles which, for every replica and until the next delivery.
"""

import functools
import json
import random
from collections import defaultdict, deque, namedtuple

from history import History, require
from pages import best_of, matrix_of, random_page, random_vectors, scores_of
from protocol import OK, decode_selection, parts_ask, selection_ask
from second_reader import EMBEDDINGS, METADATA, decode_page

# A crawl is known by its time: an even second has a page, and an odd one is a takedown.
NO_PAGE = -1
VECTOR = random_vectors(0, 12).tolist()
WHOLE, PARTS, SELECT = b"", parts_ask(METADATA | EMBEDDINGS), selection_ask(VECTOR)
ASKS = WHOLE, PARTS, SELECT

Export = namedtuple("Export", "shard position crawl is_takedown")
# `possible` has a set of crawls for each URL. A version's checkpoints may be set back while it is
# kept for rollback, and `furthest` is where they had been.
Content = namedtuple("Content", "checkpoints furthest possible")


def row_of(url, crawl):
    """Some pages are large enough to be read in pieces."""
    if crawl % 2:
        return {"url": url, "delete": True, "crawled_at": crawl}
    text_size = random.Random(crawl).choices([40, 3000, 20000], [20, 3, 1])[0]
    return random_page(url, 4, text_size, seed=crawl) | {"crawled_at": crawl}


@functools.lru_cache(maxsize=2000)
def expected(url, crawl, ask):
    if crawl % 2:
        return None
    page = row_of(url, crawl)
    texts, matrix = [passage["text"].encode() for passage in page["passages"]], matrix_of(page)
    if ask == SELECT:
        scores = scores_of(matrix, VECTOR)
        return [(index, scores[index], texts[index]) for index in best_of(scores)]
    metadata = {"title": page["title"], "crawled_at": crawl}
    return metadata, texts if ask == WHOLE else [], {"default": matrix.tolist()}


def decoded(key, ask, value):
    if ask == SELECT:
        return [passage[:3] for passage in decode_selection(value)]
    page = decode_page(key, value)
    return json.loads(page.metadata), [text for text, _ in page.passages], page.embeddings


def last_crawl(exports):
    return exports[-1].crawl if exports else NO_PAGE


def checkpoints_of(version):
    return {int(shard): at[0] for shard, at in version.feed.checkpoints.items()} if version else {}


class PageHistory(History):
    empty = Content({}, {}, {})

    def __init__(self, name):
        super().__init__(name)
        self.exports = defaultdict(lambda: deque(maxlen=100))

    def divide(self, url, checkpoints):
        """Its exports that those cover, and the rest."""
        exports = list(self.exports[url])
        covered = sum(each.position <= checkpoints.get(each.shard, 0) for each in exports)
        return exports[:covered], exports[covered:]

    def delivered(self, table, kept, is_rebuild):
        """The live version, and the one that is kept for rollback, which takedowns reach."""
        old, checkpoints = self.live.content, checkpoints_of(table.live)
        furthest = {shard: max(at, old.furthest.get(shard, 0)) for shard, at in checkpoints.items()}
        live = Content(checkpoints, furthest, dict(old.possible))
        previous = Content(checkpoints_of(table.previous), kept.furthest, dict(kept.possible))
        for url in self.exports:
            covered, later = self.divide(url, checkpoints)
            news = covered[len(self.divide(url, old.checkpoints)[0]) :]
            if not news and not is_rebuild:
                continue
            live.possible[url] = {last_crawl(covered), *(each.crawl for each in later)}

            # It may lose a page only if going on from its own checkpoints would mend that.
            had, lacks = self.divide(url, previous.checkpoints)
            _, never_had = self.divide(url, kept.furthest)
            if any(each.is_takedown and each in never_had for each in news):
                previous.possible[url] = {NO_PAGE}
            elif last_crawl(had) % 2 or any(each.is_takedown for each in lacks):
                previous.possible[url] = kept.possible.get(url, set()) | {NO_PAGE}
        return live, previous

    def written(self, _, table):
        kept = self.previous.content if self.previous else self.empty
        return self.delivered(table, kept, is_rebuild=False)

    def rebuilt(self, _, table):
        return self.delivered(table, self.live.content, is_rebuild=True)

    def check_answer(self, content, key, ask, answer):
        url = key.decode()
        found = decoded(key, ask, answer.value) if answer.code == OK else None
        possible = content.possible.get(url, {NO_PAGE})
        fitting = {crawl for crawl in possible if expected(url, crawl, ask) == found}
        require(fitting, f"it is {str(found or 'missing')[:100]}, not of crawls {sorted(possible)}")
        possible &= fitting
        return found is not None

    def check_delivered(self, crawls):
        """`pillar wait` has returned, and those had been put before. This holds Pillar's exports,
        which the rest takes on trust, against its input."""
        if self.is_rolled_back:
            return
        for url, crawl in crawls.items():
            possible = self.live.content.possible.get(url, {NO_PAGE})
            about = f"crawl {crawl} of {url} is lost: commit {self.commit} has {sorted(possible)}"
            possible -= {each for each in possible if each < crawl}
            require(possible, about)
        self.tally["wait"] += 1
