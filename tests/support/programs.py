"""Runs CobbleDB's programs as separate processes."""

import base64
import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COBBLE_BUILD", ROOT / "build")).resolve()
MIB = 1 << 20
PATIENCE = int(os.environ.get("COBBLE_PATIENCE", 120))  # Seconds. Only a hang takes this long.

# A sanitizer's usual exit status is 1, which would pass for a failure that a test expects.
SANITIZER_STATUS = 86
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

# A child's peak starts at its parent's size, so a small parent measures it.
PRINTING_PEAK_KIB = [
    sys.executable,
    "-c",
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)",
]

# A signal to the tests' process group does not reach the programs.
ENDING_WITH_THE_TEST = "setpriv", "--pdeathsig", "TERM"

# Nothing of the user's may lead a program to a server that the tests did not start.
OUTSIDE_SETTING = re.compile(r"AWS_.*|PG.*|COBBLE_S3_.*|COBBLE_TOKEN|.*_proxy", re.IGNORECASE)
for name in list(filter(OUTSIDE_SETTING.fullmatch, os.environ)):
    del os.environ[name]

# A test may change these two, and they are put back after it.
default_store = "store"
environment = os.environ | {
    **{f"{name}SAN_OPTIONS": f"exitcode={SANITIZER_STATUS}" for name in ("A", "UB", "T")},
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "PGPASSFILE": "/dev/null/none",
}


def command_line(program, *arguments):
    return [str(word) for word in (BUILD / "bin" / program, *arguments)]


class Process:
    """A running program. Pipes are the default for all three streams."""

    running = set()  # noqa: RUF012

    def __init__(self, program, *arguments, under=(), variables=(), **options):
        """`under` is a command that runs the program, such as prlimit."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.popen = subprocess.Popen(
            [*under, *command_line(program, *arguments)],
            env=environment | dict(variables),
            # In the tests' own group, one that is paused would be sent SIGHUP if the shell that
            # started them exited.
            process_group=0,
            **streams | options,
        )
        self.out, self.err = b"", ""
        self.running.add(self)

    def finish(self, status=0, send=None):
        """Waits for the program, which must exit with `status` and no sanitizer's report."""
        out, err = self.popen.communicate(send, timeout=PATIENCE)
        self.running.remove(self)
        self.out += out or b""
        self.err = self.read_log() if err is None else err.decode(errors="replace")
        assert not SANITIZER_REPORT.search(self.err), self.err
        assert self.popen.returncode == status, self.err
        return self

    def read_log(self):
        return ""

    def kill(self):
        self.popen.kill()
        return self.finish(-signal.SIGKILL)

    @contextlib.contextmanager
    def paused(self):
        self.popen.send_signal(signal.SIGSTOP)
        os.waitpid(self.popen.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.popen.send_signal(signal.SIGCONT)

    def feed(self, data):
        """Leaves standard input open."""
        self.popen.stdin.write(data)
        self.popen.stdin.flush()
        return self

    def end_input(self):
        self.popen.stdin.close()
        self.popen.stdin = None
        return self

    @property
    def lines(self):
        """Standard output, which must be JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def commit(self):
        [line] = self.lines
        assert line.keys() == {"commit"}
        return line["commit"]

    def peak_memory(self):
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])

    def descriptor_count(self):
        return len(os.listdir(f"/proc/{self.popen.pid}/fd"))


class Daemon(Process):
    """A `cobble` command that runs until it is stopped. If a test leaves it running, it is sent
    SIGTERM and must exit 0. Its log is shown when the test fails."""

    def __init__(self, *arguments, **options):
        self.arguments, self.options = arguments, options
        self.start()

    def start(self):
        """Also starts it again, with a new log."""
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        options = self.options | {"under": (*ENDING_WITH_THE_TEST, *self.options.get("under", ()))}
        super().__init__("cobble", *self.arguments, stderr=self.log, **options)
        return self

    def read_log(self):
        return os.pread(self.log.fileno(), 16 * MIB, 0).decode(errors="replace")

    def finish(self, status=0, send=None):
        with self.log:
            try:
                return super().finish(status, send)
            finally:
                print(*self.arguments, f"logged:\n{self.read_log()}")

    def await_log(self, pattern):
        def search():
            has_ended = self.popen.poll() is not None
            self.err = self.read_log()
            found = re.search(pattern, self.err)
            assert found or not has_ended, self.err
            return found

        return wait_until(search)

    def await_serving(self):
        found = self.await_log(r"cobbles?://(127\.0\.0\.1):(\d+)\s")
        self.source, self.address = found[0].strip(), (found[1], int(found[2]))
        return self

    def stop(self):
        self.popen.terminate()
        return self.finish()


class Server(Daemon):
    """`cobble serve` on a free port."""

    def __init__(self, *arguments, store="store", **options):
        super().__init__("serve", store, "--listen", "127.0.0.1:0", *arguments, **options)
        self.await_serving()


def end_leftovers():
    with contextlib.ExitStack() as endings:
        for process in Process.running:
            process.popen.send_signal(
                signal.SIGTERM if isinstance(process, Daemon) else signal.SIGKILL
            )
            endings.callback(Process.running.discard, process)
            endings.callback(process.popen.kill)
            endings.callback(process.finish if isinstance(process, Daemon) else process.kill)


def allow_most_descriptors():
    """To this process, and those that it starts from now on. Returns how many that is."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def reserve_port():
    """A socket that keeps a port from all but a server that asks for it by number."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


def address_text(address):
    return "{}:{}".format(*address)


def run(program, *arguments, status=0, send=None, **options):
    return Process(program, *arguments, **options).finish(status, send)


def cobble(*arguments, **options):
    return run("cobble", *arguments, **options)


def output_of(*command, **options):
    """For a command that is not ours."""
    options |= {"stdout": subprocess.PIPE, "text": True, "timeout": 5 * PATIENCE}
    done = subprocess.run(command, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def wait_until(condition):
    """Returns the condition's first true value."""
    began = asked = time.monotonic()
    while not (value := condition()):
        waited, cost = time.monotonic() - began, time.monotonic() - asked
        assert waited < PATIENCE, "the condition never came true"
        time.sleep(min(0.01 + waited / 10 + cost, 0.25))  # Asking may mean starting a program.
        asked = time.monotonic()
    return value


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def encode_rows(rows):
    """JSON Lines for a dict of bytes to bytes, in which None deletes."""

    def encode(key, value):
        rest = (
            b'"delete":true' if value is None else b'"value_base64":"%s"' % base64.b64encode(value)
        )
        return b'{"key_base64":"%s",%s}\n' % (base64.b64encode(key), rest)

    return b"".join(encode(key, value) for key, value in rows.items())


def decode_field(line, name):
    """The bytes of a printed key or value."""
    return line[name].encode() if name in line else base64.b64decode(line[f"{name}_base64"])


def decode_rows(lines):
    rows = {decode_field(line, "key"): decode_field(line, "value") for line in lines}
    assert len(rows) == len(lines), "a key is repeated"
    return rows


def start_load(rows, *arguments, store=None, table="t", **options):
    """It cannot commit before its input is ended."""
    loading = Process("cobble", "load", store or default_store, table, "-", *arguments, **options)
    return loading.feed(encode_rows(rows))


def start_replace(rows):
    """Returns once the new version of the store's one table has been begun."""
    replacing = start_load(rows, "--replace", "--format", "jsonl")
    wait_until(lambda: status()["building"])
    return replacing


def load(rows, *arguments, store=None, table="t", **options):
    store = store or default_store
    return cobble("load", store, table, "-", *arguments, send=encode_rows(rows), **options)


def build(directory, rows, *arguments, **options):
    return run("cobble-build", directory, "-", *arguments, send=encode_rows(rows), **options)


def publish(*arguments, table="t", **options):
    return cobble("publish", default_store, table, *arguments, **options)


def dump(store=None, table="t"):
    return decode_rows(cobble("dump", store or default_store, table).lines)


def get(source, keys, *arguments, table="t"):
    """The values in the order asked, with None for a missing key."""
    listed = b"\n".join(map(base64.b64encode, keys))
    lines = cobble("get", source, table, "--keys", "-", "--base64", *arguments, send=listed).lines
    assert [decode_field(line, "key") for line in lines] == list(keys)
    return [None if line.get("missing") else decode_field(line, "value") for line in lines]


def status(store=None):
    """The table's line in the status of a store that has one."""
    lines = cobble("status", store or default_store, "--json", "--exact").lines
    [line] = (line for line in lines if "table" in line)
    return line
