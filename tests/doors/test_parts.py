"""A large read is made in parts, which must not come from two versions of a table."""

import pytest
import redis

from fronts import ANY_PORT, fetch, open_front
from programs import MIB, Server, address_text, cobble, load
from proxies import Proxy

MARK = b"the first part has been read"


def replace_after_the_first_part(proxy):
    def on_reply(data):
        if MARK in data:
            load({b"a": b"new"}, "--replace")

    proxy.on_reply = on_reply


def test_get():
    keys = [b"a", *(b"%016384d" % n for n in range(1100))]
    load({b"a": MARK})
    with Proxy(Server().address) as proxy:
        replace_after_the_first_part(proxy)
        source = f"cobble://{address_text(proxy.address)}"
        done = cobble("get", source, "t", "--keys", "-", send=b"\n".join(keys), status=1)
    assert "version changed" in done.err


@pytest.mark.parametrize("door", ["http", "resp"])
def test_doors(cluster, door):
    cluster.start(nodes=0, router=False)
    node = cluster.add_watched_node()
    load({b"a": MARK, b"large": b"x" * MIB}, "--compress", "zstd", "--partitions", 1)
    front = open_front(cluster, "--resp", ANY_PORT)
    replace_after_the_first_part(node.proxy)
    keys = ["a", *["large"] * 40]
    if door == "http":
        response = fetch(front, "/get", {"table": "t", "keys": keys})
        assert response.status == 503 and b"version changed" in response.body
    else:
        with pytest.raises(redis.RedisError, match="version changed"):
            redis.Redis("127.0.0.1", front.resp_port).mget(f"t:{key}" for key in keys)
