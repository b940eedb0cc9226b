"""A wheel and the programs, installed outside the checkout."""

import json
import os
import re
import shutil
import zipfile

import pytest

import programs
from dynamo import load_items
from fronts import ANY_PORT, open_front
from installs import SYSTEM_PYTHON, check_examples, install
from metrics import scraping
from programs import BUILD, ROOT, output_of, wait_until

pytestmark = pytest.mark.plain


def build_wheel(directory):
    options = "--no-build-isolation", "--no-deps", "--no-index", "--wheel-dir", directory
    output_of(SYSTEM_PYTHON, "-m", "pip", "wheel", *options, ROOT)
    [wheel] = directory.glob("cobbledb-*-cp311-abi3-*.whl")
    assert {"cobbledb/py.typed", "cobbledb/_native.pyi"} < set(zipfile.ZipFile(wheel).namelist())
    for cache in ROOT.glob("build/wheel/*/CMakeCache.txt"):
        assert not re.search("CMAKE_CXX_COMPILER:|libpq|curl|simdjson|jansson", cache.read_text())
    return wheel


def test_the_wheel_boto3_redis_py_and_prometheus_share_one_installed_server(tmp_path, monkeypatch):
    output_of("cmake", "--install", BUILD, "--prefix", prefix := tmp_path / "prefix")
    monkeypatch.setattr(programs, "BUILD", prefix)
    monkeypatch.setenv("PATH", os.environ["PATH"].replace(str(BUILD / "bin"), str(prefix / "bin")))
    load_items([{"id": {"N": "7"}, "name": {"S": "Ada"}}], "id", table="users")
    server = open_front(None, "--resp", ANY_PORT, secured=True)
    given = {
        "source": server.source,
        "url": server.url,
        "resp": server.resp_port,
        "authority": server.authority.file,
        "token_name": "everything",
        "token": server.tokens["everything"],
    }

    # It is started first, since it takes seconds to find its target.
    with scraping(server, prefix / "share/cobbledb/alerts.yml") as ask:
        python = install(tmp_path, "--no-index", build_wheel(tmp_path))
        check_examples(python, tmp_path)
        program = shutil.copy(ROOT / "tests/python/adopter.py", tmp_path)
        output_of(python, program, json.dumps(given))

        def labels(query, name):
            return {series["metric"][name] for series in ask(query)}

        doors = {"native", "resp", "dynamodb"}
        wait_until(lambda: labels("cobble_keys_total > 0", "door") == doors)
        assert labels("cobble_table_commit", "table") == {"users", "pages", "stars", "titles"}
        # The tests' certificates last two days, so one of the installed rules must notice.
        wait_until(lambda: labels("ALERTS", "alertname") == {"CobbleCertificateExpiring"})
