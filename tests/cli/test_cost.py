"""`cobble cost`, against its manual, bills worked by hand and a second calculation."""

import json
import random
import re
from pathlib import Path

import pytest

from cost_model import expected_cluster, expected_dynamodb
from programs import ROOT, cobble

DEFAULT = (ROOT / "ops/cost/prices.json").read_text()
SMALL = "--corpus-size 50G --item-size 2K --batch-keys 10 --reads 50 --writes 5"


def cost(options, prices=None, status=0):
    if prices is not None:
        Path("prices.json").write_text(prices if isinstance(prices, str) else json.dumps(prices))
        options += " --prices prices.json"
    return cobble("cost", *options.split(), status=status)


def bills(options, prices=None):
    return {(line["system"], line["plan"]): line for line in cost(options, prices).lines}


def test_the_manual_shows_what_the_command_prints():
    manual = (ROOT / "docs/cost.md").read_text()
    examples = re.findall(r"\$ cobble cost (.*?) >/dev/null\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 3
    for options, shown in examples:
        assert cost(options).err == shown
    [shown] = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)
    assert shown.splitlines() == cost(SMALL).out.decode().splitlines()[0:3:2]


def test_the_page_on_scaling_agrees_with_the_command():
    manual = (ROOT / "docs/scaling.md").read_text()
    [common] = re.findall(r"with `(--reads .*?)`", manual)
    rows = re.findall(r"^\| `(--.*?)` \|(.*)\|$", manual, re.MULTILINE)
    assert len(rows) == 4
    for options, cells in rows:
        size = cost(f"{common} {options}").lines[0]["size"]
        used = [f"{size['percent_used'][name]}%" for name in ("network", "disk_io", "cpu")]
        shown = [cell.strip(" *") for cell in cells.split("|")]
        assert shown == [f"{size['nodes']:,}", size["machine"], f"{size['partitions']:,}", *used]


def test_the_printed_prices_are_the_default_however_an_editor_saves_them():
    assert cost("--print-prices").out.decode() == DEFAULT
    for text in DEFAULT, "\ufeff" + DEFAULT.replace("\n", "\r\n"):
        assert cost(SMALL, text).out == cost(SMALL).out


@pytest.mark.parametrize(
    ("size", "read_units", "write_units", "parts"),
    [
        (1, 500, 1000, 1),
        (1025, 500, 2000, 1),
        (4096, 500, 4000, 1),
        (4097, 1000, 5000, 1),
        (409_600, 50_000, 400_000, 1),
        (409_601, 50_500, 401_000, 2),
    ],
)
def test_dynamodb_rounds_each_item_up(size, read_units, write_units, parts):
    done = cost(f"--corpus-size 1G --item-size {size} --batch-keys 10 --reads 100 --writes 1000")
    expected = {"read_units": read_units, "write_units": write_units, "item_parts": parts}
    assert done.lines[-1]["size"] == expected
    assert ("400 KB" in done.err) == (parts > 1)


def test_a_dynamodb_bill_worked_by_hand():
    # 9,000 units a second are 23,652 million a month, or 10,000 provisioned, of which 25 are free.
    found = bills("--corpus-size 1000G --item-size 4K --batch-keys 18 --reads 1000")
    plans = "on_demand", "provisioned", "reserved_1_year", "reserved_3_years"
    charges = [found["dynamodb", plan]["charges"] for plan in plans]
    assert [each["reads"] for each in charges] == [2957, 947, 437, 218]
    assert {(each["writes"], each["storage"]) for each in charges} == {(0, 250)}


def random_case(rng):
    """Every number in the prices is changed, so that none can be built in or mistaken."""

    def whole(text):
        return max(1, round(int(text) * rng.uniform(0.5, 1.5)))

    prices = json.loads(
        DEFAULT, parse_int=whole, parse_float=lambda text: float(text) * rng.uniform(0.5, 1.1)
    )
    prices["sizing"]["zones"] = rng.choice([1, 2, 3, 5])
    item = round(2 ** rng.uniform(5, 21))
    workload = {
        "corpus-size": round(2 ** rng.uniform(28, 45)),
        "item-size": item,
        "batch-keys": rng.choice([1, 12, 120]),
        "reads": 2 ** rng.uniform(20, 33) / (item + 8192) / 12,
        "writes": rng.choice([0, 2 ** rng.uniform(10, 26) / item]),
        "peak": rng.choice([1, 2.5]),
        "hit-rate": rng.choice([0, 80, 100]),
        "commit-every": rng.choice([1, 600]),
    }
    return workload | ({"select": item // 16} if rng.random() < 0.4 else {}), prices


def test_the_model_agrees_with_a_second_calculation():
    rng, limits = random.Random(6), set()
    for _ in range(40):
        workload, prices = random_case(rng)
        given = workload | {"commit-every": f"{workload['commit-every']}s"}
        found = bills(" ".join(f"--{name} {value}" for name, value in given.items()), prices)
        size, use, charges = expected_cluster(workload, prices)
        charges |= expected_dynamodb(workload, prices)

        sizing = found["cobbledb", "on_demand"]["size"]
        percent = {name: 100 * share for name, share in use.items()}
        assert sizing.pop("percent_used") == pytest.approx(percent, abs=0.501), workload
        assert sizing == size, workload
        assert found.keys() == charges.keys()
        for plan, line in found.items():
            assert line["charges"] == pytest.approx(charges[plan], abs=0.501), (workload, plan)
            assert line["monthly_dollars"] == sum(line["charges"].values())
        limits.add(size["limit"])
    assert limits == {"disk_space", "disk_io", "network", "cpu"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"per_gb": 0.02', '"per_gb": 0,02', "line {line}, column"),
        ('"per_gb": 0.02', '"per_gb": 1, "per_gb": 2', "duplicate"),
        ('"per_gb": 0.02', '"per_gb": "$0.02"', '"cross_zone": "per_gb" must be a number'),
        ('"per_gb": 0.02', '"per_gb": -1', "from 0 to 1000000000, not -1"),
        ('"per_gb": 0.02', '"per_gib": 0.02', '"cross_zone": there is no setting "per_gib"'),
        ('"key_us": 0.8,', "", '"cpu": "key_us" is missing'),
        ('"cores": 2', '"cores": 0', '"machines": type 2: "cores" must be a number from'),
        ('"i4i.large"', '"\\u001b[2J"', 'type 1: "name" must be'),
        ('"zones": 3', '"zones": 2.5', "a whole number from 1 to 7"),
        ('"utilisation": 0.7', '"utilisation": 70', "from 0.01 to 1, not 70"),
        ('"date": "2026",', "", '"postgresql": "date" must be'),
        ('"wring.co/blog/aws-dynamodb-pricing-guide"', '""', '"source" must say'),
        ('"s3_storage"', '"s3"', 'section "s3_storage": it is missing'),
        ('"about"', '"dax"', 'there is no section "dax"'),
        pytest.param(DEFAULT, "[]", "must be an object", id="list"),
        pytest.param(DEFAULT, "", "invalid JSON", id="empty"),
        pytest.param(DEFAULT, DEFAULT + " " * 2**20, "limit of 1 MiB", id="long"),
    ],
)
def test_a_bad_price_file_is_refused_with_its_place_and_cause(old, new, words):
    line = DEFAULT[: DEFAULT.index(old)].count("\n") + 1
    failed = cost(SMALL, DEFAULT.replace(old, new, 1), status=1)
    assert "prices.json: " in failed.err and words.format(line=line) in failed.err
    assert not failed.out


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--reads nan", 2, "--reads takes a number"),
        ("--reads 200,000", 2, "--reads takes a number"),
        ("--hit-rate 0.8", 2, "whole number"),
        ("--item-size 65M", 2, "64 MiB"),
        ("--corpus-size 50", 2, "more than --corpus-size"),
        ("--select 3K", 2, "more than --item-size"),
        ("--prices absent.json", 1, "absent.json"),
        ("--reads 1e9 --batch-keys 16384", 1, "4096 nodes in each zone"),
    ],
)
def test_a_workload_that_makes_no_sense_is_refused(options, status, words):
    failed = cost(f"{SMALL} {options}", status=status)
    assert words in failed.err and not failed.out


def test_a_bill_too_large_to_count_is_refused():
    prices = DEFAULT.replace('"per_gb_month": 0.25', '"per_gb_month": 1e9')
    assert "too large" in cost(f"{SMALL} --corpus-size 1000T", prices, status=1).err
