import contextlib
import os
import tempfile

import pytest

pytest.register_assert_rewrite(
    "browser",
    "clusters",
    "dynamo",
    "feature_model",
    "feature_tables",
    "forks",
    "fronts",
    "installs",
    "metrics",
    "pages",
    "pillars",
    "programs",
    "protocol",
    "proxies",
    "second_reader",
    "services",
    "shell",
)

import programs  # noqa: E402
from clusters import Cluster  # noqa: E402
from fronts import open_front  # noqa: E402
from pillars import Pillar  # noqa: E402
from services import Minio, Postgres  # noqa: E402


@pytest.fixture(autouse=True)
def scratch_directory(monkeypatch):
    """Under the build directory, because /tmp may be a file system without direct reads."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=programs.BUILD) as directory:
        monkeypatch.chdir(directory)
        monkeypatch.setattr(programs, "default_store", "store")
        monkeypatch.setattr(programs, "environment", programs.environment | {"TMPDIR": directory})
        yield
        programs.end_leftovers()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with Minio() as server:
        yield server


@pytest.fixture
def make_cluster(postgres):
    """Makes a catalogue with no roles running. The latest is the default store."""
    with contextlib.ExitStack() as clusters:
        yield lambda **options: clusters.enter_context(Cluster(postgres, **options))


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def s3_cluster(make_cluster, minio):
    return make_cluster(minio=minio)


@pytest.fixture
def make_pillar(postgres):
    with contextlib.ExitStack() as pillars:
        yield lambda **options: pillars.enter_context(Pillar(postgres, **options))


@pytest.fixture
def pillar(make_pillar):
    """Two shards in one database, and the destination "pages"."""
    made = make_pillar()
    made("destinations", "pages")
    return made


@pytest.fixture
def spread_pillar(make_pillar):
    """Likewise, with a database for each shard."""
    made = make_pillar(databases=2)
    made("destinations", "pages")
    return made


@pytest.fixture(params=["directory", "cluster"])
def store(request):
    """Each kind of store, with no tables."""
    if request.param == "directory":
        return "store"
    return request.getfixturevalue("cluster").start(nodes=1, router=False).store


@pytest.fixture(params=["directory", "server", "router", "node"])
def source(request):
    """Each way to read the default store, which starts with an empty table "t" at commit 1."""
    if request.param in ("directory", "server"):
        programs.load({})
        return "store" if request.param == "directory" else programs.Server().source
    cluster = request.getfixturevalue("cluster").start(nodes=2, router=request.param == "router")
    programs.load({}, "--replicas", 1)
    return (cluster.router or cluster.nodes[0]).source


@pytest.fixture(params=["server", "router"])
def make_front(request):
    """Opens each kind of process that has doors, on a store like that of `source`."""
    cluster = None
    if request.param == "router":
        cluster = request.getfixturevalue("cluster").start(nodes=1, router=False)
    programs.load({})
    return lambda *arguments, **options: open_front(cluster, *arguments, **options)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI may not skip a test: {report.longrepr}"
