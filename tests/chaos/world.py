"""What runs on which host, and the supervisor that starts it again."""

import contextlib
import json
import re
import signal
import subprocess
import threading
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import psycopg2

from hosts import OWN_ADDRESS, Host, elapsed, lay_ground, tool
from programs import PATIENCE, SANITIZER_REPORT, command_line, wait_until
from services import postgres_program, postgres_url

PORT, HTTP_PORT, S3_PORT = 7400, 8000, 9000
BUCKET, KEY_ID, SECRET = "chaos", "tester", "tester-secret"
S3_ERRORS = botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError
# PostgreSQL refuses root, which is the only user here.
AS_NOBODY = "unshare", "--map-user=65534", "--map-group=65534"


def monitored(host):
    return f"--http={host.address}:{HTTP_PORT}", "--trusted-network"


class Service:
    """It may end by itself only after logging its `excuse`."""

    def __init__(self, host, words, excuse=None, **options):
        self.host, self.words, self.excuse, self.options = host, words, excuse, options
        self.start()

    def start(self):
        self.log_size, self.started_at = self.host.log_size(), elapsed()
        self.popen = self.host.start(*self.words, **self.options)

    def heeds_sigterm(self):
        """One that has just been started does not."""
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self.popen.pid}/status").read_text()
            masks = re.findall(r"Sig(?:Blk|Cgt):\s*(\w+)", status)
            return any(int(mask, 16) >> signal.SIGTERM - 1 & 1 for mask in masks)

    def revive(self):
        status = self.popen.poll()
        if status is None or elapsed() < self.started_at + 1:
            return
        if status != -signal.SIGKILL:
            log = self.host.logged_since(self.log_size)
            is_excused = status > 0 and self.excuse and re.search(self.excuse, log)
            assert is_excused, (
                f"{self.words[:2]} on {self.host.name} ended: {status}\n{log[-2000:]}"
            )
        self.start()


class Command:
    """A run of `cobble`, which may fail or be killed, but not crash or hang."""

    def __init__(self, host, words, variables):
        self.host, self.words = host, words
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.popen = host.start(*words, variables=variables, **pipes)

    def feed(self, data):
        with contextlib.suppress(BrokenPipeError):
            self.popen.stdin.write(data)

    def finish(self, send=None):
        out, _ = self.popen.communicate(send, timeout=4 * PATIENCE)
        status = self.popen.returncode
        self.host.note("ended:", status, *self.words[1:])
        assert status in (0, 1, -signal.SIGKILL), f"{self.words} on {self.host.name}: {status}"
        self.succeeded = status == 0
        self.lines = [json.loads(line) for line in out.split(b"\n")[:-1]]
        return self


class World:
    def __init__(self, logs):
        lay_ground()

        def hosts(name, count):
            return [Host(f"{name}{number}", logs) for number in range(count)]

        self.postgres, self.minio, self.router, self.vault = (
            Host(name, logs) for name in ("postgres", "minio", "router", "vault")
        )
        self.nodes, self.chores = hosts("node", 4), hosts("chores", 2)
        self.feeders, self.loaders = hosts("feeder", 2), hosts("loader", 2)
        self.clients = [*self.nodes, self.router, *self.chores, *self.feeders, *self.loaders]
        self.hosts = [*self.clients, self.postgres, self.minio]  # No fault strikes the vault.

        self.services, self.switched_off, self.supervising = [], set(), threading.Lock()
        self.log_sizes = dict.fromkeys([*self.hosts, self.vault], 0)
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{self.minio.address}:{S3_PORT}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self.start_minio()
        self.start_postgres()
        wait_until(lambda: self.minio_answers() and self.postgres_answers())
        self.s3.create_bucket(Bucket=BUCKET)

    # PostgreSQL and MinIO

    def start_postgres(self):
        data = self.postgres.disk / "data"
        settings = "--username=tester", "--auth=trust", "--encoding=UTF8", "--locale=C"
        tool(*AS_NOBODY, postgres_program("initdb"), "--no-sync", *settings, data)
        (data / "pg_hba.conf").write_text(
            f"local all all trust\nhost all all {OWN_ADDRESS}/24 trust\n"
        )
        words = *AS_NOBODY, postgres_program("postgres"), "-D", data, "-k", "/dev/shm"
        settings = "--listen_addresses=*", "--max_wal_size=64MB", "--max_connections=300"
        self.services.append(Service(self.postgres, [*words, *settings], excuse="FATAL|PANIC"))

    def connect(self):
        """By a socket that no partition cuts."""
        return psycopg2.connect(postgres_url("/dev/shm", "postgres"))

    def sql(self, statement, *values):
        with contextlib.closing(self.connect()) as session, session:
            cursor = session.cursor()
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description is not None else None

    def postgres_answers(self):
        with contextlib.suppress(psycopg2.Error):
            return self.sql("SELECT")

    def start_minio(self):
        words = "minio", "server", "--quiet", "--address", f":{S3_PORT}", self.minio.disk / "data"
        variables = {"HOME": str(self.minio.disk), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        variables |= {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
        self.services.append(Service(self.minio, words, variables=variables))
        self.s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(retries={"total_max_attempts": 1}),
        )

    def minio_answers(self):
        with contextlib.suppress(*S3_ERRORS):
            return self.s3.list_buckets()

    # CobbleDB

    def url(self, who):
        """Of the cluster, and of Pillar. The journal notes `who` beside each change."""
        return f"postgresql://tester@{self.postgres.address}/postgres?application_name={who}"

    def start(self, host, *arguments, program="cobble"):
        return Command(host, command_line(program, *arguments), self.variables)

    def run(self, host, *arguments, send=None, **options):
        return self.start(host, *arguments, **options).finish(send)

    def add_service(self, host, *arguments, excuse=None):
        words = command_line("cobble", *arguments)
        self.services.append(Service(host, words, excuse, variables=self.variables))

    def start_cluster(self):
        times = "--lease=4", "--grace=2", "--lost-after=4"
        init = "cluster", "init", self.url("init"), f"--objects=s3://{BUCKET}", *times
        self.store_id = bytes.fromhex(self.run(self.vault, *init).lines[0]["store_id"])

        def serving(host):
            return f"--listen={host.address}:{PORT}", *monitored(host), "--threads=2"

        for number, node in enumerate(self.nodes):
            arguments = "node", self.url("node"), node.disk / "node", f"--zone={number % 3}"
            memory = f"--cache={number % 2 * 4}M", "--row-cache=4M", "--scrub-rate=2M"
            has_no_room_to_join = r'NODE\.tmp": No space left'  # On a new disk that is full.
            self.add_service(node, *arguments, *serving(node), *memory, excuse=has_no_room_to_join)
        state = f"--state={self.router.disk}/routes"
        self.add_service(self.router, "router", self.url("router"), state, *serving(self.router))
        for host in self.chores:
            self.add_service(host, "controller", self.url("controller"))
            self.add_service(host, "merger", self.url("merger"), "--threads=1", *monitored(host))

    def supervise(self):
        with self.supervising:
            for host, size in self.log_sizes.items():
                self.log_sizes[host] = host.log_size()
                report = SANITIZER_REPORT.search(host.logged_since(size))
                assert not report, f"a sanitizer's report is in {host.log.name}"
            for service in self.services:
                if service.host not in self.switched_off:
                    service.revive()

    @contextlib.contextmanager
    def off(self, host):
        """Meanwhile none of its services is started again."""
        with self.supervising:
            self.switched_off.add(host)
        yield
        self.switched_off.remove(host)

    def stop(self):
        """Each of CobbleDB's services must stop politely, which is when leaks are looked for."""
        ours = [service for service in self.services if service.host in self.clients]
        wait_until(lambda: all(service.heeds_sigterm() for service in ours))
        with self.supervising:
            self.services = []
        for service in ours:
            service.popen.terminate()
        for service in ours:
            status = service.popen.wait(PATIENCE)
            assert status == 0, f"{service.words[:2]} on {service.host.name} stopped with {status}"
        self.supervise()
