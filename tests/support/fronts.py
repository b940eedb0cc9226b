"""Servers and routers with their doors open, and the certificates and tokens that guard them."""

import http.client
import json
import os
import secrets
import ssl
import subprocess
from collections import namedtuple
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from programs import PATIENCE, Daemon, Server

ANY_PORT = "127.0.0.1:0"
Response = namedtuple("Response", "status headers body")

# Guards and doors are the same code in a server and in a router, so two cases do for all four.
either_front_and_guard = pytest.mark.parametrize(
    ("make_front", "secured"), [("server", False), ("router", True)], indirect=["make_front"]
)
server_only = pytest.mark.parametrize("make_front", ["server"], indirect=True)


def replace_file(path, text):
    """As a tool that renews secrets would."""
    Path(f"{path}.new").write_text(text)
    os.replace(f"{path}.new", path)


class Authority:
    def __init__(self, name="authority"):
        self.file, self.key = (str(Path(f"{name}.{kind}").absolute()) for kind in ("pem", "key"))
        self._make(name, self.file, self.key, "-addext", "keyUsage=keyCertSign")

    @staticmethod
    def _make(subject, file, key, *more, under=()):
        command = (
            *(*under, "openssl", "req", "-x509", "-nodes", "-subj", f"/CN={subject}", "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", file, "-keyout", key),
        )
        subprocess.run([*command, *more], check=True, capture_output=True)

    def issue(self, names="IP:127.0.0.1,DNS:localhost", name="server", under=()):
        """Returns the options that make a server use the certificate."""
        files = f"{name}.pem", f"{name}.key"
        extensions = ("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:false")
        self._make(name, *files, "-CA", self.file, "-CAkey", self.key, *extensions, under=under)
        return "--tls-cert", files[0], "--tls-key", files[1]

    def context(self):
        return ssl.create_default_context(cafile=self.file)


class Tokens(dict):
    """Secrets by name. "reader" may read table "t", "everything" any table, and "watcher" only
    monitor."""

    file = "tokens.json"
    options = "--tokens", file

    def __init__(self):
        self.rights = {}
        self.grant("reader", tables=["t"])
        self.grant("everything", tables=["*"])
        self.grant("watcher", monitor=True)

    def grant(self, name, **rights):
        self[name], self.rights[name] = secrets.token_hex(16), rights
        self.save()

    def withdraw(self, name):
        del self.rights[name]
        self.save()

    def save(self):
        listed = {name: {"secret": self[name], **its} for name, its in self.rights.items()}
        replace_file(self.file, json.dumps(listed))


def await_http(daemon):
    """Gives a process that was started with --http its `url`."""
    daemon.url = daemon.await_log(r"answering HTTP on (\S+)/")[1]
    return daemon


def connect_http(daemon):
    url = urlsplit(daemon.url)
    if url.scheme == "http":
        return http.client.HTTPConnection(url.netloc, timeout=PATIENCE)
    context = daemon.authority.context()
    return http.client.HTTPSConnection(url.netloc, timeout=PATIENCE, context=context)


def fetch(daemon, path, body=None, token=None, headers=(), method=None):
    """A body that is not bytes is sent as JSON."""
    connection = connect_http(daemon)
    headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
    body = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def has_read_all(port):
    """Whether the server has taken every byte that its clients have sent to that port."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    address = f"0100007F:{port:04X}"
    unsent = [its[4].split(":")[0] for its in sockets if its[2] == address]
    unread = [its[4].split(":")[1] for its in sockets if its[1] == address]
    return not any(int(size, 16) for size in unsent + unread)


def open_front(cluster, *arguments, secured=False, **options) -> Daemon:
    """A router of the cluster, or with none a server of the directory "store". A `secured` one has
    an `authority` and `tokens`, and one that is given --resp has a `resp_port`."""
    authority, tokens = (Authority(), Tokens()) if secured else (None, None)
    arguments = (
        "--http",
        ANY_PORT,
        *arguments,
        *([*authority.issue(), *tokens.options] if secured else []),
    )
    front = (cluster.add_router if cluster else Server)(*arguments, **options)
    front.authority, front.tokens = authority, tokens
    if "--resp" in arguments:
        front.resp_port = int(front.await_log(r"rediss?://127\.0\.0\.1:(\d+)\s")[1])
    return await_http(front)
