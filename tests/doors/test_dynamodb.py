"""DynamoDB's door, with boto3."""

import json
import random
import time
from decimal import Decimal

import pytest

from dynamo import SCHEMA_KEYS, connect, export_lines, load_items
from fronts import fetch, open_front, server_only
from programs import Process, cobble, load, wait_until
from samples import damage, segment_files

TARGET = "DynamoDB_20120810."
MOVIE = {
    "user": {"S": 'é"'},
    "movie": {"N": "1.5"},
    "seen": {"BOOL": True},
    "more": {"M": {"a.b": {"L": [{"NULL": True}, {"SS": ["x"]}]}, "n": {"NS": ["9" * 38]}}},
}


def key(name):
    return {"id": {"S": name}}


def refusal(operation, **request):
    """Such as "400 ValidationException: ..."."""
    with pytest.raises(Exception, match="An error occurred") as caught:
        operation(**request)
    response = caught.value.response
    return "{HTTPStatusCode} {Code}: {Message}".format(
        **response["ResponseMetadata"], **response["Error"]
    )


def is_invalid(text, cause):
    return text.startswith("400 ValidationException") and cause in text


@pytest.mark.threads
def test_a_reader_changes_only_its_endpoint(make_front):
    mirrored = [{"x": {"S": x}, "y": {"S": y}} for x, y in ("ab", "ba", "ac")]
    load_items([MOVIE], "user movie", table="movies")
    load_items(mirrored, "y x", table="mirrored")
    load_items([{"id": {"B": "AP8="}, "big": {"N": "1" * 38}}], "id", table="binary")
    front = make_front()
    client, resource = connect(front), connect(front, kind="resource")

    for number in "1.5", "01.50", "15e-1":
        asked = {"movie": {"N": number}, "user": MOVIE["user"]}
        for order in asked, dict(reversed(asked.items())):
            assert client.get_item(TableName="movies", Key=order)["Item"] == MOVIE
    near = asked | {"movie": {"N": "1.5" + "0" * 35 + "1"}}
    assert "Item" not in client.get_item(TableName="movies", Key=near, ConsistentRead=False)

    arn = "arn:aws:dynamodb:here:1:table/movies"
    reply = client.batch_get_item(
        RequestItems={
            "mirrored": {"Keys": [*mirrored, {"y": {"S": "a"}, "x": {"S": "c"}}]},
            arn: {"Keys": [near, asked], "AttributesToGet": ["seen", "absent"]},
            "binary": {"Keys": [{"id": {"B": b"\0"}}]},
        },
        ReturnConsumedCapacity="TOTAL",
    )
    assert reply["Responses"] == {
        "mirrored": mirrored,
        arn: [{"seen": MOVIE["seen"]}],
        "binary": [],
    }
    assert reply["UnprocessedKeys"] == {} and len(reply["ConsumedCapacity"]) == 3

    item = resource.Table("binary").get_item(Key={"id": b"\0\xff"})["Item"]
    assert item == {"id": b"\0\xff", "big": Decimal("1" * 38)}
    movies = resource.Table("movies")
    reply = movies.get_item(
        Key={"user": 'é"', "movie": Decimal("1.50")},
        ProjectionExpression="more.#dotted[1]",
        ExpressionAttributeNames={"#dotted": "a.b"},
        ReturnConsumedCapacity="INDEXES",
    )
    assert reply["Item"] == {"more": {"a.b": [{"x"}]}}
    assert reply["ConsumedCapacity"] == {"TableName": "movies", "CapacityUnits": 0}
    assert [list(part.values()) for part in movies.key_schema + movies.attribute_definitions] == [
        *(["user", "HASH"], ["movie", "RANGE"], ["user", "S"], ["movie", "N"])
    ]

    with pytest.raises(client.exceptions.ResourceNotFoundException):
        client.get_item(TableName="absent", Key=asked)
    wrong_keys = (
        {"user": MOVIE["user"]},
        {"user": MOVIE["user"], "film": MOVIE["movie"]},
        {"user": MOVIE["user"], "movie": {"S": "1.5"}},
        {"movie": MOVIE["user"], "user": MOVIE["movie"]},
        asked | key("a"),
        asked | {"user": {"S": ""}},
        {},
    )
    for wrong in wrong_keys:
        assert is_invalid(refusal(client.get_item, TableName="movies", Key=wrong), "schema")
        batch = {"movies": {"Keys": [near, wrong]}}
        assert is_invalid(refusal(client.batch_get_item, RequestItems=batch), "schema")


def test_the_schema_follows_the_data():
    load_items([MOVIE], "user movie")
    client = connect(open_front(None))
    asked = {"TableName": "items", "Key": {name: MOVIE[name] for name in ("user", "movie")}}

    load_items([key("a")], "id", "--replace")
    assert is_invalid(refusal(client.get_item, **asked), '{"id":"S"}')
    cobble("rollback", "store", "items")
    assert client.get_item(**asked)["Item"] == MOVIE
    cobble("load", "store", "copy", "-", send=cobble("dump", "store", "items").out)
    assert client.get_item(**asked | {"TableName": "copy"})["Item"] == MOVIE

    racing = Process(
        "cobble", "load", "store", "raced", "-", "--format=dynamodb", "--key=movie", "--key=user"
    )
    racing.feed(
        b" " * 200_000 + export_lines([{"Item": MOVIE}])
    )  # Past a pipe's size: it has begun.
    load_items([MOVIE], "user movie", table="raced")
    racing.finish()
    assert is_invalid(refusal(client.get_item, **asked | {"TableName": "raced"}), "two keys")

    load({b"a": json.dumps(key("a")).encode()})
    cobble("load", "store", "pages", "-", "--kind=pages", send=b'{"url":"a"}')
    for table in "t", "pages":
        text = refusal(client.get_item, TableName=table, Key=key("a"))
        assert is_invalid(text, "does not hold DynamoDB items")


def test_what_is_not_supported_is_refused():
    load_items([key("a")], "id")
    front = open_front(None)
    client = connect(front)
    for operation in client.put_item, client.delete_item, client.query, client.scan:
        assert refusal(operation, TableName="items").startswith("400 UnknownOperationException")
    said = refusal(client.get_item, TableName="items", Key=key("a" * (1 << 20)))
    assert said.startswith("413 ValidationException") and "limit" in said
    misnamed = connect(front)
    misnamed.meta.events.register(
        "before-send", lambda request, **_: request.headers.update(Host="other.example")
    )
    said = refusal(misnamed.get_item, TableName="items", Key=key("a"))
    assert said.startswith("421 AccessDeniedException") and "--http-host" in said

    names = "ExpressionAttributeNames"
    for settings, cause in (
        ({"ConsistentRead": True}, "ConsistentRead"),
        ({"ReturnConsumedCapacity": "ALL"}, "TOTAL"),
        ({"TableName": "items\0"}, "name"),
        ({"AttributesToGet": []}, "one or more"),
        ({"AttributesToGet": ["a", "a"]}, "overlap"),
        ({"AttributesToGet": ["a"], "ProjectionExpression": "a"}, "together"),
        ({names: {"#a": "a"}}, "only be specified"),
        ({names: {"#a": "a"}, "ProjectionExpression": "a"}, "unused"),
        ({names: {"#a": "a"}, "ProjectionExpression": "#a, a"}, "overlap"),
        ({"ProjectionExpression": "#a"}, "not defined"),
        ({"ProjectionExpression": "a.b, c, a"}, "overlap"),
        ({"ProjectionExpression": "a.b, a[0]"}, "conflict"),
        ({"ProjectionExpression": "a" + ".a" * 32}, "32 levels"),
        ({"ProjectionExpression": "a" * 4097}, "4096"),
        *(
            ({"ProjectionExpression": text}, "Syntax error")
            for text in ("", "a,", "a b", "a.", "a[", "a[-1]", "1a", "a-b", "[0]", "#", "# a")
        ),
    ):
        request = {"TableName": "items", "Key": key("a")} | settings
        assert is_invalid(refusal(client.get_item, **request), cause)

    keys = [key(str(n)) for n in range(100)]
    assert client.batch_get_item(RequestItems={"items": {"Keys": keys}})["UnprocessedKeys"] == {}
    for tables, cause in (
        ({"items": {"Keys": keys}, "more": {"Keys": keys[:1]}}, "Too many items"),
        ({"items": {"Keys": [{"id": {"N": "1"}}, {"id": {"N": "1.0"}}]}}, "duplicates"),
        ({"items": {"Keys": keys, "ConsistentRead": True}}, "ConsistentRead"),
        ({"items": {"Keys": []}}, "one or more"),
        ({}, "empty"),
    ):
        assert is_invalid(refusal(client.batch_get_item, RequestItems=tables), cause)
    tables = {"items": {"Keys": keys[:1]}, "absent": {"Keys": keys[:1]}}
    assert "ResourceNotFound" in refusal(client.batch_get_item, RequestItems=tables)
    for body in b"", b"{", b"[]":
        response = fetch(front, "/", body, headers={"X-Amz-Target": TARGET + "GetItem"})
        assert response.status == 400 and b"#SerializationException" in response.body


def test_projections_agree_with_a_model():
    chance = random.Random(1)

    def attribute(depth):
        kind = chance.choice("MMLLS") if depth else "S"
        if kind == "M":
            return {"M": {name: attribute(depth - 1) for name in chance.sample("abc", 2)}}
        return {"L": [attribute(depth - 1) for _ in "ab"]} if kind == "L" else {"SS": ["a", "b"]}

    def project(value, paths):
        if () in paths:
            return value
        [(kind, inside)] = value.items()
        children = {"M": dict.items, "L": enumerate}.get(kind, lambda _: ())(inside)
        kept = {
            step: part
            for step, child in children
            if (part := project(child, [path[1:] for path in paths if path[0] == step]))
        }
        return kept and {kind: kept if kind == "M" else list(kept.values())}

    def clash(a, b):
        forks = (type(x) is not type(y) for x, y in zip(a, b, strict=False) if x != y)
        return next(forks, True)

    items = [key(str(n)) | {name: attribute(3) for name in "abc"} for n in range(10)]
    load_items(items, "id")
    client = connect(open_front(None))
    for _ in range(60):
        paths = [
            (chance.choice("abcd"), *chance.choices(["a", "b", 0, 1, 2], k=chance.randrange(4)))
            for _ in range(chance.randint(1, 4))
        ]
        text = ", ".join(
            first + "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in rest)
            for first, *rest in paths
        )
        keys = [{"id": item["id"]} for item in items]
        request = {"RequestItems": {"items": {"Keys": keys, "ProjectionExpression": text}}}
        if any(clash(a, b) for i, a in enumerate(paths) for b in paths[:i]):
            assert is_invalid(refusal(client.batch_get_item, **request), "Two document paths")
        else:
            expected = [project({"M": item}, paths).get("M", {}) for item in items]
            assert client.batch_get_item(**request)["Responses"]["items"] == expected, text


@server_only
def test_a_reply_ends_at_16_mib(make_front):
    items = [key(str(n)) | {"text": {"S": "x" * 390_000}} for n in range(46)]
    load_items(items, "id", "--compress=zstd")
    load_items(items[:1], "id", table="more")
    client = connect(make_front())
    keys = [{"id": item["id"]} for item in items]
    settings = {"ProjectionExpression": "#i", "ExpressionAttributeNames": {"#i": "id"}}
    first = client.batch_get_item(
        RequestItems={"items": {"Keys": keys} | settings, "more": {"Keys": keys[:1]}}
    )
    assert len(first["Responses"]["items"]) == 43 and first["Responses"]["more"] == []
    rest = client.batch_get_item(RequestItems=first["UnprocessedKeys"])
    assert rest["UnprocessedKeys"] == {} and rest["Responses"]["more"] == items[:1]
    found = first["Responses"]["items"] + rest["Responses"]["items"]
    assert sorted(found, key=str) == sorted(keys, key=str)


def test_a_failure_never_looks_like_a_missing_item():
    good, bad = (key(name) | {"text": {"S": name * 5000}} for name in ("good", "bad"))
    load_items([good, bad], "id")
    load({b"foreign": b'1],"x":[2', b"moved": json.dumps(key("a")).encode()}, table="items")
    load_items([good], "id", table="vague")
    cobble("merge", "store", "items")
    [file] = (f for f in segment_files() if b"badbadbad" in f.read_bytes())
    damage(file, b"badbadbad")
    file = next(f for f in segment_files() if b"foreign" not in f.read_bytes())
    damage(file, SCHEMA_KEYS[0])
    client = connect(open_front(None))

    failing = [key("bad"), key("foreign"), key("moved")]
    keys = [key("good"), key("absent")]
    reply = client.batch_get_item(
        RequestItems={"items": {"Keys": failing + keys}, "vague": {"Keys": keys}}
    )
    assert reply["Responses"] == {"items": [good], "vague": [good]}
    assert reply["UnprocessedKeys"] == {"items": {"Keys": failing}, "vague": {"Keys": keys[1:]}}
    again = refusal(client.batch_get_item, RequestItems=reply["UnprocessedKeys"])
    assert again.startswith("500 InternalServerError") and "checksum" in again
    for one in failing:
        assert refusal(client.get_item, TableName="items", Key=one).startswith("500 Internal")


def test_a_lost_node_is_an_error(cluster):
    cluster.start(nodes=1, router=False)
    load_items([key("a")], "id")
    client = connect(open_front(cluster))
    assert "Item" not in client.get_item(TableName="items", Key=key("absent"))
    cluster.nodes[0].kill()
    assert refusal(client.get_item, TableName="items", Key=key("absent")).startswith("500 Internal")


def test_items_are_charged_to_the_buffers():
    load_items([key("a"), key("wide") | {"list": {"L": [{"L": []}] * 300_000}}], "id")
    client = connect(open_front(None, "--buffers", "192M"))
    assert "--buffers" in refusal(client.get_item, TableName="items", Key=key("wide"))
    assert client.get_item(TableName="items", Key=key("a"))["Item"] == key("a")


def test_signatures_over_tls(make_front):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    load_items([key("a")], "id", table="t")
    load_items([key("a")], "id", table="private")
    front = make_front(secured=True)
    asked = {"TableName": "t", "Key": key("a")}
    reader = connect(front, "reader")
    assert reader.get_item(**asked)["Item"] == key("a")
    both = {table: {"Keys": [key("a")]} for table in ("t", "private")}
    assert len(connect(front, "everything").batch_get_item(RequestItems=both)["Responses"]) == 2
    for text, kind in (
        (refusal(reader.batch_get_item, RequestItems=both), "AccessDenied"),
        (refusal(reader.describe_table, TableName="private"), "AccessDenied"),
        (refusal(reader.describe_table, TableName="absent"), "AccessDenied"),
        (refusal(connect(front, "watcher").get_item, **asked), "AccessDenied"),
        (refusal(connect(front, "nobody", "secret").get_item, **asked), "UnrecognizedClient"),
        (
            refusal(connect(front, "reader", front.tokens["everything"]).get_item, **asked),
            "InvalidSignature",
        ),
    ):
        assert text.startswith(f"400 {kind}Exception")

    body = json.dumps(asked).encode()

    def outcome(ahead=0, unsigned="", service="dynamodb", before=(), after=(), sent=body):
        """Of a request that botocore has signed, and that is then changed."""

        class Signer(SigV4Auth):
            def headers_to_sign(self, request):
                headers = super().headers_to_sign(request)
                del headers[unsigned]
                return headers

            def _modify_request_before_signing(self, request):
                moment = time.gmtime(time.time() + ahead)
                request.context["timestamp"] = time.strftime("%Y%m%dT%H%M%SZ", moment)
                super()._modify_request_before_signing(request)

        headers = {"X-Amz-Target": TARGET + "GetItem"} | dict(before)
        request = AWSRequest("POST", front.url + "/", headers, body)
        Signer(Credentials("reader", front.tokens["reader"]), service, "there").add_auth(request)
        headers = {
            name: text for name, text in (dict(request.headers) | dict(after)).items() if text
        }
        reply = json.loads(fetch(front, "/", sent, headers=headers).body)
        return (
            "Item" if "Item" in reply else reply["__type"].split("#")[1].removesuffix("Exception")
        )

    assert outcome() == outcome(-840) == outcome(840) == outcome(before={"X-A": "a   b"}) == "Item"
    for changes in (
        {"ahead": -960},
        {"ahead": 1200},
        {"sent": body + b" "},
        {"before": {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}},
        {"after": {"X-Amz-Target": TARGET + "DescribeTable"}},
        {"after": {"Host": "localhost"}},
        {"after": {"X-Amz-Date": None}},
    ):
        assert outcome(**changes) == "InvalidSignature", changes
    for changes in (
        {"unsigned": "host"},
        {"unsigned": "x-amz-target"},
        {"service": "s3"},
        {"after": {"Authorization": f"Bearer {front.tokens['reader']}"}},
    ):
        assert outcome(**changes) == "IncompleteSignature", changes
    assert outcome(after={"Authorization": None}) == "MissingAuthenticationToken"

    front.tokens.withdraw("reader")
    wait_until(lambda: outcome() == "UnrecognizedClient")
