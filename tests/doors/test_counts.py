"""Each door's reads and refusals are counted as its own."""

import pytest
import redis

from dynamo import connect, load_items
from fronts import ANY_PORT, Tokens, fetch
from metrics import Metrics


def test_reads_and_refused_tokens_are_counted_by_door(make_front):
    item, tokens = {"id": {"S": "a"}}, Tokens()
    load_items([item], "id", table="t")
    front = make_front("--resp", ANY_PORT, *tokens.options)

    assert connect(front, "reader", tokens["reader"]).get_item(TableName="t", Key=item)["Item"]
    with pytest.raises(Exception, match="InvalidSignature"):
        connect(front, "reader", "wrong").get_item(TableName="t", Key=item)
    with redis.Redis("127.0.0.1", front.resp_port, password=tokens["reader"]) as db:
        assert [db.exists("t:a", "t:b") for _ in range(2)] == [1, 1]
    for password in None, "wrong":
        with (
            pytest.raises(redis.RedisError),
            redis.Redis("127.0.0.1", front.resp_port, password=password) as db,
        ):
            db.get("t:a")
    for token in None, "wrong", "worse":
        assert fetch(front, "/get", {"table": "t", "keys": ["a"]}, token).status == 401

    metrics = Metrics(front, tokens["watcher"])
    for door, reads, denials in (
        ("dynamodb", 1, 1),
        ("resp", 2, 2),
        ("http", 0, 3),
        ("native", 0, 0),
    ):
        assert metrics("requests_total", door=door) == reads + denials
        assert metrics("request_errors_total", door=door, code="denied") == denials
    assert [metrics(name, door="resp") for name in ("keys_total", "missing_keys_total")] == [4, 2]
