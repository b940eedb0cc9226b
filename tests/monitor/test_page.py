"""The status page, in Chromium."""

import json
from pathlib import Path

import pytest

from browser import Browser
from clusters import steady_reads
from fronts import Tokens, await_http, fetch
from metrics import HTTP, await_metric, await_readiness, monitored
from programs import Server, load, status

ROWS = {b"key %d" % n: b"value" for n in range(20)}
MARKUP = '<img src=x onerror="window.ran=1">'


@pytest.fixture(scope="module")
def browser():
    with Browser() as opened:
        yield opened


def check_conduct(browser, process):
    """It asked only its own server, and neither the script nor the policy had a complaint."""
    asked = {event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")}
    origins = {url.rpartition("/")[0] for url in asked if not url.startswith("data:")}
    assert {origin.rpartition("@")[2].removeprefix("http://") for origin in origins} == {
        process.url.removeprefix("http://")
    }
    complaints = [event["entry"] for event in browser.heard("Log.entryAdded")]
    assert not [entry for entry in complaints if entry["source"] != "network"]
    assert not browser.heard("Runtime.exceptionThrown")
    assert not {"NaN", "undefined", "Infinity"} & set(
        browser.run("document.body.innerText").split()
    )


def await_reading(browser, label, condition):
    def holds(texts):
        values = [text.removesuffix(label) for text in texts if text.endswith(label)]
        return values[0] != "\u2013" and condition(values[0])

    browser.await_texts(".readings > div", holds)


def test_a_server_from_busy_to_silent(browser):
    load({})
    load(ROWS, "--replace")
    server = await_http(Server(*HTTP))
    browser.open(server.url)
    assert browser.texts("h2") == ["Tables "]
    name, kind, commit, _, records, _, live, kept, _ = browser.texts("td")
    assert (name, kind, int(commit), records) == ("t", "bytes", status()["commit"], "20")
    assert live.startswith("v2 ") and kept.startswith("v1 ")
    with steady_reads(server, ROWS):
        await_reading(browser, "blocks", lambda text: text == "100%")
        await_reading(browser, "median", lambda text: text.endswith("s"))
    assert browser.run("document.querySelector('[aria-label=Latency] .first').getBBox().x") > 0.5

    def brightness(scheme):
        browser.prefer(scheme)
        return int(browser.run("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    assert brightness("dark") < 50 and brightness("light") > 200
    assert "default-src 'none'" in fetch(server, "/").headers["Content-Security-Policy"]
    check_conduct(browser, server)

    assert not browser.texts("#silence")
    server.stop()
    assert "not answering" in browser.await_texts("#silence")[0]
    tokens = Tokens()
    door = "--http", server.url.removeprefix("http://")
    guarded = Server(*door, *tokens.options)
    browser.open(server.url.replace("//", f"//anyone:{tokens['watcher']}@"))
    tokens.rights["watcher"] = {"tables": ["t"]}
    tokens.save()
    browser.await_texts("#silence", lambda texts: "refuses" in "".join(texts))
    guarded.stop()


def test_a_cluster_of_4096_partitions_and_odd_names(browser, cluster):
    cluster.start(nodes=0, router=False)
    cluster.add_node("--zone", "a", "--cache", "8M")
    second = cluster.add_node("--zone", MARKUP.replace(" ", "/"), "--cache", "8M")
    load(ROWS, "--partitions", 4096, "--replicas", 1)
    router = await_http(cluster.add_router(*HTTP))
    browser.open(router.url)
    browser.await_texts(".legend span", lambda texts: texts == ["4,096 up to date"])
    assert browser.texts("#zones h3") == [f"Zone {MARKUP.replace(' ', '/')}", "Zone a"]
    with steady_reads(router, ROWS):
        await_reading(browser, "blocks", lambda text: text == "100%")

    held = cluster.status_of(second)["tables"]["t"]["serving"]
    second.stop()
    cluster.sql("UPDATE nodes SET address = %s WHERE address = %s", MARKUP, second.name)
    legend = [f"{4096 - len(held):,} up to date", f"{len(held):,} unreadable"]
    browser.await_texts(".legend span", lambda texts: texts == legend)
    browser.await_texts("#problems p", lambda texts: f"node {MARKUP} is down" in "".join(texts))
    assert MARKUP in browser.texts(".node bdi")
    assert browser.run("[document.images.length, window.ran]") == [0, None]

    red_cells = """(canvas => [...Array(4096).keys()].filter(p => {
        const at = [(p % 128 + 0.3) * canvas.width / 128, ((p >> 7) + 0.3) * canvas.height / 32];
        const [red, green] = canvas.getContext("2d").getImageData(...at, 1, 1).data;
        return red > green;
    }))(document.querySelector("canvas"))"""
    assert browser.run(red_cells) == held
    browser.run("document.querySelector('canvas').scrollIntoView()")
    box = browser.run("document.querySelector('canvas').getBoundingClientRect().toJSON()")
    row, column = divmod(held[-1], 128)
    x, y = (
        box["x"] + (column + 0.5) * box["width"] / 128,
        box["y"] + (row + 0.5) * box["height"] / 32,
    )
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
    pointed = [f"t, partition {held[-1]}: {MARKUP} (down)"]
    browser.await_texts("#pointed", lambda texts: texts == pointed)
    browser.events = [e for e in browser.events if "willReadFrequently" not in json.dumps(e)]
    check_conduct(browser, router)


def test_a_replica_that_falls_behind(browser, cluster):
    slow = cluster.start(nodes=1, router=False).add_node(*HTTP)
    load(ROWS, "--replicas", 2, "--partitions", 2)
    cluster.await_settled()
    slow.stop()
    before = cluster.objects()
    load({b"new": b"value"})
    [lost] = (path for path in cluster.objects_directory.glob("*/*") if path.name not in before)
    lost.rename("hidden")
    cluster.sql("UPDATE commits SET made_at = made_at - interval '1 minute'")

    await_readiness(await_http(slow.start()), "it is catching up with a table")
    metrics = await_metric(slow, "downloads_waiting", 1)
    assert metrics("replica_lag_commits") == 1 and metrics("replica_lag_seconds") >= 60
    browser.open(slow.url)
    browser.await_texts(".legend span", lambda texts: texts == ["2 with one over 10 s behind"])
    assert f"{slow.name} (this node)" in browser.texts(".node span")
    assert browser.texts(".node .lagging")[0].endswith(" min behind")
    check_conduct(browser, slow)
    Path("hidden").rename(lost)
    await_readiness(slow)


def test_roles_that_answer_no_reads(browser, pillar):
    worker = monitored("pillar", "run", pillar.url)
    browser.open(worker.url)
    assert browser.texts("h3") == ["Queue", "Lag", "Processor"] and not browser.texts("h2")
    with pillar.down(0):
        assert "applying input is failing" in browser.await_texts("#problems p")[0]
        assert browser.texts("#ready") == ["not ready: its work is failing"]
    check_conduct(browser, worker)
