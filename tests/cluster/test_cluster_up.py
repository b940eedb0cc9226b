"""`cobble cluster up`, as a new user meets it."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from clusters import read, repeating
from fronts import fetch
from programs import (
    SANITIZER_REPORT,
    Daemon,
    address_text,
    cobble,
    dump,
    get,
    load,
    reserve_port,
    wait_until,
)
from protocol import Connection, values_of
from samples import random_rows, real_file
from services import postgres_program


class Trial(Daemon):
    def __init__(self, directory="trial", *arguments):
        postgres_program("postgres")
        self.directory = Path(directory)
        super().__init__("cluster", "up", directory, "--port", 0, *arguments)
        self.await_log("the cluster is up")
        self.store = self.facts()["store"]
        self.source = self.facts()["source"]
        self.address = "127.0.0.1", int(self.source.rpartition(":")[2])

    def facts(self):
        return json.loads((self.directory / "cluster.json").read_text())

    def finish(self, status=0, send=None):
        super().finish(status, send)
        for log in (self.directory / "logs").iterdir():
            assert not SANITIZER_REPORT.search(log.read_text()), log.read_text()
        return self

    def restart(self, role, stop=signal.SIGKILL):
        pid = self.facts()[f"{role}_pid"]
        os.kill(pid, stop)
        wait_until(lambda: self.facts()[f"{role}_pid"] != pid)


def command_of(pid):
    """Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return []


def pids_in(facts):
    return [node["pid"] for node in facts["nodes"]] + [v for k, v in facts.items() if "_pid" in k]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param("generated", marks=pytest.mark.threads),
        pytest.param("manual-pages.jsonl.zst", marks=pytest.mark.plain),
    ],
)
def test_a_steady_reader_notices_no_failure_growth_or_change_of_version(data):
    source = None if data == "generated" else real_file(data)
    trial = Trial()
    if source:
        cobble("load", trial.store, "t", source, "--key", "url")
        cobble("load", "reference", "t", source, "--key", "url")
        old = dump("reference")
    else:
        old = random_rows(500, 2000)
        load(old, store=trial.store)
    new = {key: value[::-1] for key, value in list(old.items())[::2]}
    versions, keys, seen = {1: old, 2: new}, list(old), []

    def read_a_batch():
        batch = [keys[(len(seen) * 120 + n) % len(keys)] for n in range(120)]
        answers = client.get(batch)
        values = values_of(answers)
        [version] = {answer.version for answer in answers}
        assert values == [versions[version].get(key) for key in batch]
        seen.append(version)

    def added_node_serves():
        lines = cobble("status", trial.store, "--json").lines
        [line] = (line for line in lines if line.get("address") == address_text(added.address))
        return line["tables"]["t"]["serving"] and not line["tables"]["t"]["fetching"]

    with Connection(trial.address) as client, repeating(read_a_batch):
        os.kill(trial.facts()["nodes"][0]["pid"], signal.SIGKILL)
        trial.await_log("goes on without it")
        added = Daemon("node", trial.store, "added", "--zone", "a", "--listen", "127.0.0.1:0")
        added.await_serving()
        wait_until(added_node_serves)
        trial.restart("postgres", signal.SIGTERM)
        assert load(new, "--replace", store=trial.store).commit == 2
        assert read(trial, old) == {key: new.get(key) for key in old}
        assert cobble("rollback", trial.store, "t").commit == 3
        assert read(trial, old) == old
    assert seen[0] == seen[-1] == 1


def test_it_is_as_cluster_json_and_its_options_say_and_the_next_start_has_its_data():
    with reserve_port() as http, reserve_port() as resp:
        http, resp = (address_text(port.getsockname()) for port in (http, resp))
        doors = ["--http", http, "--resp", resp]
        trial = Trial("trial", "--nodes", 2, *doors)
    load({b"a": b"kept"}, "--replicas", 2, store=trial.store)
    facts = trial.facts()
    assert trial.store in trial.err and trial.source in trial.err
    assert Path(command_of(facts["postgres_pid"])[0]).name == "postgres"
    assert command_of(facts["router_pid"])[-len(doors) :] == doors
    trial.url = trial.await_log(r"status page is at (\S+)/")[1]
    shown = json.loads(fetch(trial, "/status.json").body)
    assert shown["role"] == "router" and len(shown["cluster"]["nodes"]) == len(facts["nodes"]) == 2
    for node in facts["nodes"]:
        assert command_of(node["pid"])[1:4] == ["node", trial.store, node["dir"]]
        assert get(f"cobble://{node['address']}", [b"a"]) == [b"kept"]
    assert "running" in cobble("cluster", "up", "trial", "--port", 0, status=1).err

    trial.stop()
    assert not any(map(command_of, pids_in(facts))) and not Path("trial/cluster.json").exists()
    again = Trial("trial", "--nodes", 2)
    assert get(again.source, [b"a"]) == [b"kept"]
    assert load({b"a": b"changed"}, store=again.store).commit == 2
    # Each start has run `cluster init`, which is what migrates the catalogue after an upgrade.
    assert Path("trial/logs/init.log").read_text().count("store_id") == 2


def test_it_restarts_what_dies_and_takes_everything_along_when_killed():
    trial = Trial("odd name, 100%", "--nodes", 1)
    for role in "router", "controller", "merger":
        trial.restart(role)
    load({b"a": b"1"}, store=trial.store)
    assert get(trial.source, [b"a"]) == [b"1"]

    pids = pids_in(trial.facts())
    trial.kill()
    wait_until(lambda: not any(map(command_of, pids)))
    assert get(Trial("odd name, 100%", "--nodes", 1).source, [b"a"]) == [b"1"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_enter_its_postgresql():
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        trial = Trial(f"{public}/trial", "--nodes", 1)
        psql = [postgres_program("psql"), "-XAt", trial.store, "-c", "SHOW listen_addresses"]
        owner = subprocess.run(psql, capture_output=True, cwd="/")
        stranger = subprocess.run(
            psql, capture_output=True, cwd="/", user="nobody", group="nogroup"
        )
        trial.stop()
    assert (owner.returncode, owner.stdout) == (0, b"\n")
    assert stranger.returncode != 0 and b"Permission denied" in stranger.stderr
