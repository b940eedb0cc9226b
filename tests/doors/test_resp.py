"""Redis's protocol, with Redis's own clients."""

import contextlib
import csv
import json
import os
import random
import socket
import subprocess
import threading

import pytest
import redis

from fronts import ANY_PORT, Tokens, either_front_and_guard, has_read_all, open_front, server_only
from pages import load_pages, random_page
from programs import MIB, PATIENCE, allow_most_descriptors, cobble, load, status, wait_until
from samples import damage, random_rows, segment_files


@pytest.fixture
def make_door(make_front):
    return lambda **options: make_front("--resp", ANY_PORT, **options)


def serve(*arguments, **options):
    """For what does not depend on where the values come from."""
    return open_front(None, "--resp", ANY_PORT, *arguments, **options)


def client(front, token="everything", **options):
    if front.authority:
        trust = {"ssl": True, "ssl_ca_certs": front.authority.file}
        options = trust | {"password": front.tokens.get(token)} | options
    return redis.Redis("127.0.0.1", front.resp_port, socket_timeout=PATIENCE, **options)


def connect(front):
    raw = socket.socket()
    raw.settimeout(PATIENCE)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    raw.connect(("127.0.0.1", front.resp_port))
    if front.authority:
        return front.authority.context().wrap_socket(raw, server_hostname="localhost")
    return raw


def encode(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def converse(front, sent):
    """The lines that come before the server hangs up."""
    with connect(front) as raw, raw.makefile("rb") as stream:
        raw.sendall(sent)
        return stream.read().split(b"\r\n")[:-1]


def kinds(lines):
    return b" ".join(line.split()[0] for line in lines).decode()


def run_tool(front, program, *arguments, token="everything"):
    options = ["-h", "127.0.0.1", "-p", str(front.resp_port)]
    if front.authority:
        options += ["--tls", "--cacert", front.authority.file]
        options += ["-a", front.tokens[token]] if token else []
    command = [program, *options, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)


@pytest.mark.threads
@either_front_and_guard
def test_reads_agree_with_a_dictionary(make_door, secured):
    front, draw, model = make_door(secured=secured), random.Random(1), {}
    for table, compress in ("t", "none"), ("u", "zstd"):
        sizes = [0, 1, 2047, 2048, 16384, MIB, *(draw.randrange(4) ** 8 for _ in range(100))]
        rows = {b"\r\n:\0%d" % n: draw.randbytes(size // 2) * 2 for n, size in enumerate(sizes)}
        load(rows, "--compress", compress, table=table)
        model |= {table.encode() + b":" + key: value for key, value in rows.items()}
    names = [*model, b"t:absent", b"u:", b"u:t:a"]

    with client(front) as db:
        for transaction in False, True:
            pipeline, expected = db.pipeline(transaction), []
            for _ in range(400):
                asked = draw.choices(names, k=draw.randrange(1, 20))
                values = [model.get(name) for name in asked]
                if (kind := draw.random()) < 0.9:
                    pipeline.get(asked[0])
                    expected.append(values[0])
                elif kind < 0.95:
                    pipeline.mget(asked)
                    expected.append(values)
                else:
                    pipeline.exists(*asked)
                    expected.append(len(values) - values.count(None))
            agree = pipeline.execute() == expected
            assert agree
        agree = db.mget(names) == [model.get(name) for name in names]
        assert agree

        # What goes wrong for one key of a pipeline is no other key's concern.
        pipeline = db.pipeline(transaction=False)
        bad = [b"absent:a", b"no table", b"t\0u:a", b":a", b"t:" + b"k" * 16385]
        for name in bad:
            pipeline.get(name).get(names[2]).mget(names[2], name).exists(name)
        replies = pipeline.execute(raise_on_error=False)
        assert replies[1::4] == [model[names[2]]] * len(bad)
        del replies[1::4]
        assert all(isinstance(reply, redis.ResponseError) for reply in replies)
        assert '"absent"' in str(replies[0]) and "TABLE:KEY" in str(replies[3])


def test_pages_come_as_get_prints_them_and_the_most_keys_fit(make_door):
    front, pages = make_door(), [random_page(f"https://{n}/", n) for n in range(4)]
    load_pages(pages)
    rows = {b"%d" % n: b"%d" % -n for n in range(16384)}
    load(rows)
    with client(front) as db:
        values = db.mget([f"p:{page['url']}" for page in pages])
        assert list(map(json.loads, values)) == pages
        assert values[3] in cobble("get", front.source, "p", "https://3/").out
        assert db.exists("p:https://0/", "p:other") == 1

        assert db.mget([b"t:" + key for key in rows]) == list(rows.values())
        with pytest.raises(redis.ResponseError, match="limit of 16384 arguments"):
            db.mget(["t:1"] * 16385)


def test_damage_is_never_nil():
    rows = random_rows(3, 5000)
    load(rows)
    [segment] = segment_files()
    damage(segment, rows[b"key-1"])
    with client(serve()) as db:
        for read in db.mget, db.exists:
            with pytest.raises(redis.ResponseError, match="is damaged"):
                read("t:key-0", "t:key-1")
        replies = db.pipeline().get("t:key-1").get("t:key-2").execute(raise_on_error=False)
        assert "is damaged" in str(replies[0]) and replies[1] == rows[b"key-2"]


def test_what_clients_send_besides_reads():
    load({b"a": b"1", b'a "b"\n': b"2"})
    front = serve()
    with client(front, client_name="me", decode_responses=True) as db:
        assert db.ping() and db.echo("\r\n") == "\r\n" and db.client_getname() == "me"
        assert db.info()["loading"] == 0 and db.config_get("append*") == {"appendonly": "no"}
        assert db.command()["mget"]["last_key_pos"] == -1 and db.command()["get"]["arity"] == 2
        assert db.command_count() == len(db.command())
        with pytest.raises(redis.ReadOnlyError):
            db.set("t:a", "2")
        with pytest.raises(redis.ResponseError, match="cannot change data"):
            db.pipeline().get("t:a").delete("t:a").execute()
        assert db.get("t:a") == "1"

    typed = b"get t:a\n\r\n mget \"t:a \\\"b\\x22\\n\" 't:\\'' \r\nquit\nping\n"
    assert kinds(converse(front, typed)) == "$1 1 *2 $1 2 $-1 +OK"
    lines = converse(front, b"hello 3 setname me\nget t:b\nreset\nget t:b\nclient getname\nquit\n")
    assert lines[0] == b"%7" and kinds(lines[-5:]) == "_ +RESET $-1 $-1 +OK"
    asked = b"select 0\nselect 1\nclient setinfo lib-name x\nhello 4\nget\nexec\nquit\n"
    assert kinds(converse(front, asked)) == "+OK -ERR +OK -NOPROTO -ERR -ERR +OK"
    asked = b"multi\nget t:a\ndiscard\nmulti\nping\nset a b\nexec\nmulti\nexec\nquit\n"
    expected = "+OK +QUEUED +OK +OK +QUEUED -READONLY -EXECABORT +OK *0 +OK"
    assert kinds(converse(front, asked)) == expected

    [quoted, _] = converse(front, encode(b"x\r\n+OK\r\n\xff") + b"quit\n")
    assert quoted.startswith(b"-ERR unknown command 'x  +OK  ?'")
    for sent, cause in {
        b"*1\r\n$16777217\r\n": b"limit of 16777216 bytes",
        b"*16386\r\n": b"limit of 16384 arguments",
        b"x" * 65537: b"limit of 65536 bytes",
        b"*" + b"1" * 30: b"does not end",
        b"*-1\r\n": b"a length must follow",
        b"*1\r\n:1\r\n": b"must begin with '$'",
        b"*1\r\n$1\r\nab": b"does not end where",
        b'get "a\n': b"quotes",
        b"POST / HTTP/1.1\r\n\r\nget t:a\r\n": b"not HTTP",
        b"\x16\x03\x01": b"no TLS",
    }.items():
        [pong, refusal] = converse(front, b"ping\n" + sent)
        assert pong == b"+PONG" and refusal.startswith(b"-ERR") and cause in refusal


@pytest.mark.threads
@pytest.mark.parametrize("secured", [False, True])
def test_redis_cli_and_redis_benchmark(secured):
    load({b"a": b"one"})
    front = serve(secured=secured)
    for version in "-2", "-3":
        said = run_tool(front, "redis-cli", version, "--csv", "mget", "t:a", "t:b")
        assert said.stdout == '"one",NULL\n'
    if secured:
        assert "NOAUTH" in run_tool(front, "redis-cli", "get", "t:a", token=None).stdout

    # It exits with a failure at the first error that it is sent.
    load_options = "--csv", "-n", "800", "-c", "4", "-P", "8"
    done = run_tool(front, "redis-benchmark", *load_options, "get", "t:a")
    [result] = csv.DictReader(done.stdout.splitlines())
    assert result["test"] == "get t:a" and not done.stderr
    with pytest.raises(subprocess.CalledProcessError):
        run_tool(front, "redis-benchmark", *load_options, "get", "absent:a")


@server_only
def test_tokens(make_door):
    front = make_door(secured=True)
    load({b"a": b"1"})
    token = front.tokens["reader"].encode()
    asked = b"get t:a\nping\nset a b\nhello 3\nauth wrong\nhello 3 auth me wrong\nauth %s\n"
    asked += b"auth wrong\nget t:a\nget other:a\nreset\nget t:a\nquit\n"
    expected = (
        "-NOAUTH " * 4 + "-WRONGPASS -WRONGPASS +OK -WRONGPASS $1 1 -NOPERM +RESET -NOAUTH +OK"
    )
    assert kinds(converse(front, asked % token)) == expected

    large = encode(b"exists", *[b"t:a"] * 5000)
    assert kinds(converse(front, large[:7])) == "-NOAUTH"
    assert kinds(converse(front, b"*2\r\n$4\r\nAUTH\r\n$3000\r\n")) == "-NOAUTH"
    assert converse(front, b"hello 3 auth me %s\n%squit\n" % (token, large))[-2] == b":5000"
    with pytest.raises(redis.RedisError, match="needs TLS"):
        redis.Redis("127.0.0.1", front.resp_port).ping()

    with client(front, "reader", username="anyone") as db, connect(front) as waiting:
        assert db.get("t:a") == b"1"
        stream = waiting.makefile("rb")
        waiting.sendall(b"auth %s\nmulti\nget t:a\n" % token)
        assert kinds(stream.readline() for _ in range(3)) == "+OK +OK +QUEUED"
        front.tokens.withdraw("reader")
        front.await_log("reloading the tokens is done")
        with pytest.raises(redis.AuthenticationError, match="withdrawn"):
            db.get("t:a")
        waiting.sendall(b"exec\n")
        assert stream.readline().startswith(b"-NOAUTH")
        waiting.sendall(b"auth %s\nget t:a\n" % front.tokens["everything"].encode())
        assert kinds(stream.readline() for _ in range(3)) == "+OK $1 1"


def hurried(times):
    """What runs a program, as the same process, on a clock that many times as fast."""
    [library] = subprocess.check_output(["faketime", "now", "printenv", "LD_PRELOAD"]).split()
    return "env", f"LD_PRELOAD={library.decode()}", f"FAKETIME=+0 x{times}"


def test_a_stop_does_not_wait_out_each_read_of_a_pipeline(cluster):
    cluster.start(nodes=1, router=False)
    load({b"a": b"1"})
    router = open_front(cluster, "--resp", ANY_PORT, under=hurried(30))
    with connect(router) as raw, raw.makefile("rb") as stream:
        wait_until(lambda: raw.sendall(b"exists t:a\n") or stream.readline() == b":1\r\n")
        with cluster.nodes[0].paused():
            raw.sendall(b"mget t:a\n" * 20)
            router.stop()
        replies = stream.read().splitlines()
    assert len(replies) == 20 and replies[-1] == b"-TRYAGAIN the server is stopping"


def test_a_stranger_is_shown_out_however_it_talks():
    load({})
    tokens = Tokens()
    front = serve(*tokens.options, under=hurried(10))
    with connect(front) as known, connect(front) as silent, connect(front) as talking:
        known.sendall(b"auth %s\n" % tokens["reader"].encode())
        with pytest.raises(ConnectionError):
            wait_until(lambda: talking.sendall(b"reset\nauth wrong\n"))
        assert silent.recv(1) == b""
        known.sendall(b"quit\n")
        assert known.makefile("rb").read() == b"+OK\r\n" * 2


@pytest.mark.parametrize("secured", [False, True])
def test_a_pipeline_may_be_sent_whole_before_any_reply_is_read(secured):
    """Each direction carries more than the kernel will hold."""
    key, value = b"k" * 4000, random.Random(2).randbytes(4000)
    load({key: value})
    with client(serve(secured=secured)) as db:
        pipeline = db.pipeline(transaction=False)
        for _ in range(6000):
            pipeline.get(b"t:" + key)
        assert pipeline.execute().count(value) == 6000


def test_a_client_whose_tls_breaks_during_a_reply_is_dropped():
    load({b"a": b"x" * MIB})
    front = serve(secured=True)
    with connect(front) as broken:
        broken.sendall(b"auth %s\n" % front.tokens["reader"].encode() + b"get t:a\n" * 20)
        assert broken.recv(1) == b"+"
        with socket.socket(fileno=os.dup(broken.fileno())) as bare:
            bare.settimeout(PATIENCE)
            bare.sendall(b"\x17\3\3\0\x20" + bytes(32))
            wait_until(lambda: has_read_all(front.resp_port))
            received = 0
            while piece := bare.recv(4096):
                received += len(piece)
    assert received < 20 * MIB


@pytest.mark.threads
def test_a_stop_answers_what_has_arrived_and_clients_may_vanish():
    value = random.Random(3).randbytes(MIB)
    load({b"a": value})
    front = serve()
    with connect(front) as gone:
        gone.sendall(b"get t:a\n" * 100)
        assert gone.recv(1) == b"$"
    with connect(front), connect(front) as owed, owed.makefile("rb") as stream:
        owed.sendall(b"get t:a\n" * 10)
        assert stream.peek()
        front.popen.terminate()
        whole = stream.read() == b"$%d\r\n%s\r\n" % (MIB, value) * 10
        assert whole
        front.finish()


@pytest.mark.plain
def test_a_thousand_clients_that_never_read_do_not_keep_another_from_being_served():
    allow_most_descriptors()
    rows = random_rows(400, 200_000)
    load(rows | {b"small": b"served"})
    front, draw = serve("--cache", "32M", "--buffers", "192M"), random.Random(4)

    def flood(raw):
        with raw, contextlib.suppress(ConnectionError):
            for _ in range(100_000):  # What follows a refusal is thrown away for a second.
                raw.sendall(encode(b"echo", b"x" * MIB))
            flooded.set()

    flooded = threading.Event()
    flooder = threading.Thread(target=flood, args=[connect(front)])
    with contextlib.ExitStack() as stack, client(front) as db:
        for n in range(1000):
            names = [b"t:" + key for key in draw.choices(list(rows), k=100)]
            asked = b"".join(encode(b"get", name) for name in names)
            stack.enter_context(connect(front)).sendall(encode(b"mget", *names) * (n % 2) + asked)
            assert n % 10 or db.get("t:small") == b"served"
        flooder.start()
        flooder.join()
        assert not flooded.is_set()

        def is_served_in_full():
            with contextlib.suppress(redis.ResponseError):
                return db.mget([b"t:" + key for key in rows][:50]) == list(rows.values())[:50]

        wait_until(is_served_in_full)
    assert front.peak_memory() <= (32 + 192 + 64) * MIB + status()["index_bytes"]
