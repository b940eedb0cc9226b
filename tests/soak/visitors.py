"""One store's writers and readers. Each step does a little, checks it, and is called for ever."""

import contextlib
import json
import random
import time

import redis

import dynamo
import feature_tables
from fronts import fetch
from pages import best_of, load_pages, matrix_of, random_page, random_vectors, scores_of
from programs import PATIENCE, Daemon, cobble, json_lines, load
from protocol import (
    TOKEN,
    Connection,
    decode_row,
    decode_selection,
    features_ask,
    frame,
    get_frame,
    selection_ask,
    values_of,
)

KEYS = [b"key-%d" % n for n in range(2000)]
PAGES = [random_page(f"https://example.com/{n}", 8, text_size=300) for n in range(100)]
POSTS = [f"p{n}" for n in range(100)]


def value_of(key, generation):
    return (b"%s %d;" % (key, generation)) * 100


def check_values(keys, values):
    for key, value in zip(keys, values, strict=True):
        assert value == value_of(key, int(value.split(b";")[0].split()[1]))


class Writer:
    """Keeps the amount of data the same."""

    def __init__(self, store, *layout):
        self.store, self.draw, self.generation = store, random.Random(1), 0
        self.load(KEYS, *layout)
        load_pages(PAGES, *layout, store=store)
        item = json.dumps({"Item": {"id": {"S": "a"}}}).encode()
        cobble("load", store, "items", "-", "--format=dynamodb", "--key=id", send=item)
        cobble(
            "features", "define", store, "f", feature_tables.saved(feature_tables.SIMPLE), *layout
        )
        cobble("features", "ingest", store, "f", feature_tables.saved(self.events()))
        self.tiler = Daemon("features", "ingest", store, "f", "-", "--batch-age", "200ms")

    def load(self, keys, *arguments):
        rows = {key: value_of(key, self.generation) for key in keys}
        load(rows, *arguments, store=self.store)

    @staticmethod
    def events():
        return [feature_tables.event(post, value=2) for post in POSTS]

    def step(self):
        self.generation += 1
        self.tiler.feed(json_lines(self.events()))
        if self.generation % 16 == 0:
            self.load(KEYS, "--replace")
        elif self.generation % 2:
            self.load(self.draw.sample(KEYS, 200))
        else:
            load_pages(self.draw.sample(PAGES, 20), store=self.store)
        time.sleep(0.3)


class Reader(contextlib.ExitStack):
    def __init__(self, front):
        super().__init__()
        self.front, self.draw, self.steps = front, random.Random(2), 0
        self.token = front.tokens and front.tokens["everything"]
        self.tls = front.authority and front.authority.context()
        self.dynamodb = dynamo.connect(front, self.token and "everything")
        self.lasting = self.enter_context(self.connect())
        self.lasting_redis = self.enter_context(self.connect_redis())

    def connect(self):
        client = Connection(self.front.address, self.tls)
        if self.token:
            client.send(frame(self.token.encode(), kind=TOKEN))
        return client

    def connect_redis(self):
        trust = {"ssl": True, "ssl_ca_certs": self.front.authority.file} if self.tls else {}
        return redis.Redis(
            "127.0.0.1", self.front.resp_port, password=self.token, socket_timeout=PATIENCE, **trust
        )

    def post(self, path, body):
        response = fetch(self.front, path, body, self.token)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def read_all_kinds(self, client):
        keys = self.draw.sample(KEYS, 20)
        check_values(keys, values_of(client.get(keys)))

        page, vector = self.draw.choice(PAGES), random_vectors(self.steps, 12)
        ask = selection_ask(vector)
        [value] = values_of(client.get([page["url"].encode()], table=b"p", ask=ask))
        chosen = [passage[0] for passage in decode_selection(value)]
        assert chosen == best_of(scores_of(matrix_of(page), vector))

        names, posts = ["n_30d", "total_30d"], [p.encode() for p in self.draw.sample(POSTS, 20)]
        for value in values_of(client.get(posts, table=b"f", ask=features_ask(names))):
            numbers = decode_row(value, names).numbers
            assert numbers["total_30d"] == 2 * numbers["n_30d"] > 0

    def read_redis(self, client):
        keys = self.draw.sample(KEYS, 20)
        check_values(keys, client.mget([b"t:" + key for key in keys]))

    def visit_briefly(self):
        with self.connect() as client:
            self.read_all_kinds(client)

    def visit_redis(self):
        with self.connect_redis() as client:
            self.read_redis(client)

    def leave_midway(self):
        request = get_frame(self.draw.sample(KEYS, 200))
        with self.connect() as client:
            client.send(request + request[: self.draw.randrange(len(request))])

    def post_get(self):
        keys = self.draw.sample(KEYS, 20)
        reply = self.post("/get", {"table": "t", "keys": [key.decode() for key in keys]})
        check_values(keys, [answer["value"].encode() for answer in reply["answers"]])

    def post_select(self):
        page, vector = self.draw.choice(PAGES), random_vectors(self.steps, 12)
        body = {"table": "p", "keys": [page["url"]], "vector": vector.tolist()}
        [answer] = self.post("/select", body)["answers"]
        chosen = [passage["index"] for passage in answer["passages"]]
        assert chosen == best_of(scores_of(matrix_of(page), vector))

    def post_feast(self):
        body = {"features": ["f:n_30d", "f:total_30d"], "entities": {"post": POSTS}, "at": "latest"}
        _, counts, totals = self.post("/get-online-features", body)["results"]
        assert totals["values"] == [2 * count for count in counts["values"]]

    def get_item(self):
        item = {"id": {"S": "a"}}
        assert self.dynamodb.get_item(TableName="items", Key=item)["Item"] == item

    def monitor(self):
        token = self.token and self.front.tokens["watcher"]
        for path in "/metrics", "/status.json":
            assert fetch(self.front, path, token=token).status == 200

    def step(self):
        self.steps += 1
        self.read_all_kinds(self.lasting)
        self.read_redis(self.lasting_redis)
        errands = (
            *(self.visit_briefly, self.visit_redis, self.leave_midway, self.monitor),
            *(self.post_get, self.post_select, self.post_feast, self.get_item),
        )
        errands[self.steps % len(errands)]()
