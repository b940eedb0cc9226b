"""A Pillar in databases of its own, and the table "pages" that Lorry fills from it."""

import contextlib
import itertools
import json

import psycopg2

import programs
from pages import by_url
from programs import Daemon, Process, cobble, json_lines, wait_until
from second_reader import partition_of

serial_numbers = itertools.count()


def dump_pages(store=None, table="pages"):
    return by_url(cobble("dump", store or programs.default_store, table).lines)


class Pillar(contextlib.ExitStack):
    """`pillar("show", URL)` runs `cobble pillar show PILLAR URL`."""

    def __init__(self, postgres, shards=2, databases=1, init=True):
        super().__init__()
        self.postgres, self.shards = postgres, shards
        self.names = [self.add_database() for _ in range(databases)]
        self.url, *self.other_urls = map(postgres.url, self.names)
        if init:
            self("init", "--shards", shards, *(f"--database={url}" for url in self.other_urls))

    def __exit__(self, *failure):
        self.callback(programs.end_leftovers)
        return super().__exit__(*failure)

    def add_database(self, options=""):
        name = f"pillar{next(serial_numbers)}"
        self.postgres.sql(f"CREATE DATABASE {name} {options}")
        self.callback(self.postgres.sql, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        return name

    def database_of(self, url):
        return partition_of(url.encode(), self.shards.bit_length() - 1) % len(self.names)

    # Commands

    def start(self, command, *arguments, **options):
        return Process("cobble", "pillar", command, self.url, *arguments, **options)

    def __call__(self, command, *arguments, status=0, send=None, **options):
        return self.start(command, *arguments, **options).finish(status, send)

    def put(self, rows, *arguments, **options):
        return self("put", "-", *arguments, send=json_lines(rows), **options)

    def work(self):
        self("run", "--once")

    def start_lorry(self, *arguments, store=None, table="pages"):
        store = store or programs.default_store
        return Process("cobble", "lorry", self.url, store, table, "--once", *arguments)

    def lorry(self, *arguments, status=0, **options):
        return self.start_lorry(*arguments, **options).finish(status)

    def deliver(self, *arguments):
        """Applies and delivers all that is queued, and returns the table's pages."""
        self.work()
        self.lorry(*arguments)
        return dump_pages()

    def add_worker(self):
        worker = Daemon("pillar", "run", self.url)
        worker.await_log("working on")
        return worker

    def add_lorry(self, *arguments):
        lorry = Daemon("lorry", self.url, programs.default_store, "pages", *arguments)
        lorry.await_log("delivering destination")
        return lorry

    def export(self, *arguments, name="search"):
        """The changes, and the line with the cursor."""
        *changes, last = self("export", name, *arguments).lines
        return changes, last

    def progress(self, destination=None):
        lines = self("show").lines
        return next(line for line in lines if line.get("destination") == destination)

    # Its databases

    def sql(self, statement, *values, database=0):
        return self.postgres.sql(statement, *values, database=self.names[database])

    def put_by_sql(self, rows, part="page", model="default", chunker="default"):
        """A row is a dict, or the very text to give."""
        texts = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        statement = "SELECT pillar.put(page, %s, %s, %s) FROM unnest(%s::text[]) page"
        self.sql(statement, part, model, chunker, texts)

    def total(self, query):
        """The sum, over the databases, of a query for one number."""
        return sum(self.sql(query, database=d)[0][0] or 0 for d in range(len(self.names)))

    def count(self, *tables):
        counts = (f"(SELECT count(*) FROM pillar.{table})" for table in tables)
        return self.total("SELECT " + " + ".join(counts))

    @contextlib.contextmanager
    def holding(self, statement, database=0):
        """Keeps a statement's locks. Yields a function that waits until they block someone."""
        url = self.postgres.url(self.names[database])
        with contextlib.closing(psycopg2.connect(url)) as session:
            session.cursor().execute(statement)
            blocked = "SELECT FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
            yield lambda: wait_until(lambda: self.sql(blocked, session.get_backend_pid()))

    def end_sessions(self, database):
        self.postgres.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
            self.names[database],
        )

    @contextlib.contextmanager
    def down(self, database):
        allow = f"ALTER DATABASE {self.names[database]} ALLOW_CONNECTIONS "
        self.postgres.sql(allow + "false")
        self.end_sessions(database)
        try:
            yield
        finally:
            self.postgres.sql(allow + "true")

    def back_up(self, database=0):
        """Returns a function that puts the database back as it is now."""
        name = self.names[database]
        copy = self.add_database(f"TEMPLATE {name}")

        def restore():
            self.postgres.sql(f"DROP DATABASE {name} WITH (FORCE)")
            self.postgres.sql(f"CREATE DATABASE {name} TEMPLATE {copy}")

        return restore
