"""TLS and tokens on CobbleDB's own protocol."""

import json
import random
import re
import socket
import ssl
from pathlib import Path

import pytest

import programs
from fronts import Authority, Tokens, fetch, open_front, replace_file, server_only
from programs import MIB, Server, cobble, get, load, wait_until
from protocol import DENIED, TOKEN, Connection, frame, get_frame, header, values_of

ROWS = {b"a": b"1", b"b": b"2"}


def as_user(front, name="reader"):
    Path("token").write_text(front.tokens[name] + "\n")
    return "--ca", front.authority.file, "--token-file", "token"


def refusal(source, *arguments, table="t", **options):
    done = cobble("get", source, table, "a", *arguments, status=1, **options)
    assert not done.out
    return done.err


def connect(front, name):
    client = Connection(front.address, tls=front.authority.context())
    if name:
        client.send(frame(front.tokens[name].encode(), 0, TOKEN))
    return client


def test_a_token_reads_its_tables_and_learns_nothing_of_others(make_front):
    front = make_front(secured=True)
    load(ROWS)
    load({b"a": b"hidden"}, table="other")
    assert get(front.source, [b"a", b"c"], *as_user(front)) == [b"1", None]
    for table in ("other", "absent"):
        said = refusal(front.source, *as_user(front), table=table)
        assert f'token "reader" may not read table "{table}"' in said
    assert get(front.source, [b"a"], *as_user(front, "everything"), table="other") == [b"hidden"]
    assert "may not read" in refusal(front.source, *as_user(front, "watcher"))

    trust = "--ca", front.authority.file
    Path("marked").write_text(front.tokens["reader"] + "\r\n", encoding="utf-8-sig")
    assert get(front.source, [b"a"], *trust, "--token-file", "marked") == [b"1"]
    assert "a token is needed" in refusal(front.source, *trust)
    assert "not known" in refusal(front.source, *trust, variables={"COBBLE_TOKEN": "x" * 32})
    right = {"COBBLE_TOKEN": front.tokens["reader"]}
    assert cobble("get", front.source, "t", "a", *trust, variables=right).lines[0]["value"] == "1"
    assert not any(secret in front.read_log() for secret in front.tokens.values())


@pytest.mark.threads
def test_values_of_every_size_cross_tls_whole(make_front):
    front = make_front(secured=True)
    draw = random.Random(1)
    sizes = [0, 1, 16383, 16384, 16385, 65536, 3 * MIB, *(draw.randrange(9000) for _ in range(300))]
    rows = {draw.randbytes(draw.randrange(1, 4000)): draw.randbytes(size) for size in sizes}
    load(rows)
    assert get(front.source, list(rows), *as_user(front)) == list(rows.values())
    with connect(front, "reader") as client:  # Its small window keeps the server in debt.
        client.send(b"".join(get_frame([key], n + 1) for n, key in enumerate(list(rows)[:20])))
        for n, value in enumerate(list(rows.values())[:20]):
            assert values_of(client.receive(1, n + 1)) == [value]


@pytest.mark.parametrize(
    ("names", "host", "under", "cause"),
    [
        ("DNS:elsewhere.example", "localhost", (), "hostname mismatch"),
        ("DNS:localhost", "127.0.0.1", (), "IP address mismatch"),
        ("IP:127.0.0.1", "127.0.0.1", ("faketime", "-f", "-5d"), "has expired"),
    ],
)
def test_a_certificate_must_be_current_and_name_the_host(names, host, under, cause):
    load(ROWS)
    authority = Authority()
    server = Server(*authority.issue(names, under=under))
    assert cause in refusal(f"cobbles://{host}:{server.address[1]}", "--ca", authority.file)


def test_certificates_are_checked_by_default():
    load(ROWS)
    authority = Authority()
    server = Server(*authority.issue())
    assert "certificate is not trusted" in refusal(server.source)
    assert "certificate is not trusted" in refusal(server.source, "--ca", Authority("other").file)
    system = {"SSL_CERT_FILE": authority.file}
    assert cobble("get", f"cobbles://localhost:{server.address[1]}", "t", "a", variables=system).out
    assert "No such file" in refusal(server.source, "--ca", "absent.pem")


def test_each_end_says_when_the_other_has_the_wrong_scheme():
    load(ROWS)
    authority = Authority()
    secure, plain = Server(*authority.issue()), Server()
    assert "write cobbles://" in refusal(secure.source.replace("cobbles", "cobble"))
    assert "does not speak TLS" in refusal(plain.source.replace("cobble", "cobbles"))
    assert "write cobbles://" in refusal(plain.source, "--ca", authority.file)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_versions_of_tls_are_refused():
    load(ROWS)
    authority = Authority()
    server, context = Server(*authority.issue()), authority.context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with Connection(server.address, tls=context) as client:
        assert values_of(client.get([b"a"])) == [b"1"]
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with socket.create_connection(server.address) as raw, pytest.raises(OSError):
        context.wrap_socket(raw, server_hostname="localhost").close()


def test_a_token_does_not_leave_the_machine_in_the_clear():
    """In a network namespace that has nothing but its own addresses."""
    script = 'ip link set lo up; ip address add 192.0.2.1/32 dev lo; "$0" serve store --listen '
    script += "192.0.2.1:7400 --tokens tokens.json --trusted-network & "
    script += 'until "$0" "$@" --trusted-network; do :; done; "$0" "$@"; kill $!; wait'
    load(ROWS)
    done = cobble(
        *("get", "cobble://192.0.2.1:7400", "t", "a"),
        under=("unshare", "--map-root-user", "--net", "sh", "-c", script),
        variables={"COBBLE_TOKEN": Tokens()["reader"]},
    )
    assert done.lines == [{"key": "a", "value": "1"}]
    assert "would cross the network in the clear" in done.err


@pytest.mark.parametrize("option", ["--listen", "--http"])
def test_only_tls_with_tokens_opens_a_port_to_the_network(option):
    load(ROWS)
    tls, tokens = Authority().issue(), Tokens().options
    unassigned = "--listen", "127.0.0.1:0", option, "192.0.2.1:1"
    for guards in ((), tls, tokens):
        assert "--trusted-network" in cobble("serve", "store", *unassigned, *guards, status=1).err
    assert "cannot listen" in cobble("serve", "store", *unassigned, *tls, *tokens, status=1).err


@server_only
def test_a_stranger_is_refused_before_its_request_has_come(make_front):
    front = make_front(secured=True)
    with connect(front, None) as client:
        client.send(header(16 * MIB))
        assert client.receive_all()[0].code == DENIED
    with connect(front, None) as client:
        for byte in frame(front.tokens["reader"].encode(), 0, TOKEN):
            client.send(bytes([byte]))
        assert values_of(client.get([b"a"])) == [None]


@pytest.mark.threads
def test_tokens_change_under_open_connections(make_front):
    front = make_front(secured=True)
    load(ROWS)
    with connect(front, "reader") as reader, connect(front, "everything") as other:
        assert values_of(reader.get([b"a"])) == [b"1"]
        replace_file(Tokens.file, '{"half')
        front.await_log(r"reloading the tokens has failed.*line 1, column")
        assert values_of(reader.get([b"a"])) == [b"1"]

        front.tokens.withdraw("reader")
        front.await_log("reloading the tokens is done")
        reader.send(get_frame([b"a"]))
        assert {n: reply.code for n, reply in reader.receive_all().items()} == {0: DENIED}
        assert values_of(other.get([b"a"])) == [b"1"]


def test_a_certificate_is_renewed_without_a_restart(make_front):
    front = make_front(secured=True)
    load(ROWS)
    with connect(front, "reader") as before:
        old_authority, front.authority = front.authority, Authority("next")
        front.authority.issue(name="next-server")
        replace_file("server.pem", Path("next-server.pem").read_text())
        front.await_log("reloading the certificate has failed")
        with Connection(front.address, tls=old_authority.context()):
            pass

        replace_file("server.key", Path("next-server.key").read_text())
        front.await_log("reloading the certificate is done")
        assert get(front.source, [b"a"], *as_user(front)) == [b"1"]
        assert values_of(before.get([b"a"])) == [b"1"]


@pytest.mark.threads
def test_a_cluster_is_guarded_on_every_hop(cluster):
    cluster.authority, cluster.tokens = Authority(), Tokens()
    guards = *cluster.authority.issue(), *Tokens.options
    cluster.start(nodes=0, router=False)
    nodes = [cluster.add_node(*guards) for _ in range(2)]
    rows = {b"%d" % n: b"x" * n for n in range(200)}
    load(rows)
    load(ROWS, table="other")

    seed = nodes[0].source
    assert get(seed, list(rows), *as_user(cluster)) == list(rows.values())
    assert "may not read" in refusal(seed, *as_user(cluster), table="other")
    assert "a token is needed" in refusal(seed, "--ca", cluster.authority.file)

    replace_file("router-token", cluster.tokens["reader"])
    router = cluster.add_router("--ca", cluster.authority.file, "--token-file", "router-token")
    assert get(router.source, list(rows)) == list(rows.values())
    plain = open_front(cluster)
    assert re.search("the router's --token-file and --ca.*needs TLS", refusal(plain.source))
    assert fetch(plain, "/get", {"table": "t", "keys": ["a"]}).status == 503

    replace_file("router-token", cluster.tokens["everything"])
    router.await_log("credentials for the nodes is done")
    assert get(router.source, list(ROWS), table="other") == list(ROWS.values())
    cluster.tokens.withdraw("reader")
    wait_until(lambda: all("tokens is done" in node.read_log() for node in nodes))
    assert get(router.source, list(rows)) == list(rows.values())
    assert "authenticating" not in router.read_log()
    plain.await_log("authenticating with the nodes has failed.*needs TLS")


SECRET = "0123456789abcdef"


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (f'{{"a": {{"secret": {SECRET}}}}}', "line 1, column"),
        (
            f'{{"a": {{"secret": "{SECRET}"}},\n"a": 1}}',
            "line 2, column 3: this name has been used",
        ),
        ([SECRET], 'write {"NAME"'),
        ({SECRET: "a"}, "token 1: it must be an object"),
        ({"a": {"secret": SECRET, "table": ["t"]}}, "and nothing else"),
        ({"a": {"secret": SECRET[1:]}}, "16 to 256"),
        ({"a": {"secret": SECRET + " "}}, "no space"),
        ({"a": {"secret": SECRET, "tables": "t"}}, "must be a list"),
        ({"a": {"secret": SECRET, "tables": ["t", "t*"]}}, 'item 2 of "tables"'),
        ({"a/b": {"secret": SECRET}}, "the name of token 1"),
        ({"a": {"secret": SECRET}, "b": {"secret": SECRET}}, "have the same secret"),
    ],
)
def test_a_bad_file_of_tokens_is_explained_and_not_quoted(tokens, cause):
    load(ROWS)
    Path("bad.json").write_text(tokens if isinstance(tokens, str) else json.dumps(tokens))
    said = cobble("serve", "store", "--tokens", "bad.json", status=1).err
    assert '"bad.json"' in said and cause in said and SECRET[1:] not in said


def test_bad_certificates_and_token_files_are_named():
    load(ROWS)
    tls = Authority().issue()
    Authority().issue(name="other")
    serve = "serve", "store", "--listen", "127.0.0.1:0"
    assert "go together" in cobble(*serve, *tls[:2], status=2).err
    assert '"other.key": key values mismatch' in cobble(*serve, *tls[:3], "other.key", status=1).err
    assert 'certificate "server.key"' in cobble(*serve, tls[0], tls[3], *tls[2:], status=1).err
    Path("two").write_text(f"{SECRET}\n{SECRET}\n")
    assert "must hold one token" in refusal(programs.default_store, "--token-file", "two")


def test_the_manual_s_example_works():
    load({b"https://example.org/": b"text"}, table="pages")
    example = (programs.ROOT / "docs/security.md").read_text().split("```sh\n")[1].split("```")[0]
    with programs.reserve_port() as reservation:
        port = reservation.getsockname()[1]
        example = example.replace(" &\n", f" --listen localhost:{port} &\n")
        script = 'PATH=${0%/*}:$PATH; trap "kill \\$!; wait" EXIT\n' + example
        done = cobble(under=("bash", "-ec", script.replace("7400", str(port))))
    assert done.lines == [{"key": "https://example.org/", "value": "text"}]
