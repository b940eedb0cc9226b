"""A second calculation of what `cobble cost` prints, for a workload `w` and prices `p`."""

from fractions import Fraction
from math import ceil

KIB, GIB, HOURS, SECONDS = 2**10, 2**30, 730, 730 * 3600


def size_zone(w, p, machine):
    """Divides a zone's whole demand by a node's capacity, where the command tries each count."""
    cpu, sizing = p["cpu"], p["sizing"]
    batches = w["reads"] * w["peak"] / max(sizing["zones"] - 1, 1)
    keys = batches * w["batch-keys"]
    misses = keys * (100 - w["hit-rate"]) / 100
    sent = keys * w.get("select", w["item-size"])
    read = misses * max(w["item-size"], 4096)
    fetched = w["writes"] * w["item-size"] * sizing["write_amplification"] * w["peak"]
    core_us = (
        keys * cpu["key_us"]
        + misses * cpu["disk_read_us"]
        + (sent + fetched) / KIB * cpu["sent_kib_us"]
        + (read + fetched) / KIB * cpu["disk_kib_us"]
        + ("select" in w) * keys * w["item-size"] / KIB * cpu["selected_kib_us"]
    )
    reading = max(misses / machine["disk_reads_per_second"], read / machine["disk_read_mb"] / 10**6)
    whole_nodes = {
        "disk_space": w["corpus-size"] * sizing["versions"] / GIB / machine["disk_gib"],
        "disk_io": reading + fetched / machine["disk_write_mb"] / 10**6,
        "network": max(sent, fetched) / (machine["network_mbit"] * 125_000),
        "cpu": core_us / machine["cores"] / 10**6,
    }
    # Until there are more nodes than keys in a batch, every node gets every batch.
    requests, room = batches * cpu["request_us"] / machine["cores"] / 10**6, sizing["utilisation"]
    for_cpu = [(whole_nodes["cpu"] + requests * w["batch-keys"]) / room]
    if requests < room:
        for_cpu.append(whole_nodes["cpu"] / (room - requests))
    nodes = ceil(max(min(for_cpu), *(need / room for need in whole_nodes.values())))
    whole_nodes["cpu"] += requests * min(nodes, w["batch-keys"])
    return nodes, {name: need / nodes for name, need in whole_nodes.items()}


def expected_cluster(w, p):
    sizing, workers, database = p["sizing"], p["workers"], p["postgresql"]
    zones, database_share = sizing["zones"], database["per_hour"] / database["for_nodes"]
    choices = [(*size_zone(w, p, machine), machine) for machine in p["machines"]["types"]]
    zone, use, machine = min(
        (choice for choice in choices if choice[0] <= 4096),
        key=lambda choice: choice[0] * (choice[2]["on_demand_per_hour"] + database_share),
    )
    partitions = 16
    while partitions < 4096 and (partitions < 4 * zone or w["corpus-size"] > partitions * 32 * GIB):
        partitions *= 2
    written = w["writes"] * w["item-size"] * sizing["write_amplification"]
    busy = written * w["peak"] / workers["ingest_mb"] / 10**6 / sizing["utilisation"]
    size = {
        "machine": machine["name"],
        "nodes": zone * zones,
        "partitions": partitions,
        "workers": max(ceil(busy), workers["at_least"]),
        "limit": max(use, key=use.get),
    }
    commits = SECONDS / w["commit-every"]
    puts = 2 * min(commits * partitions, w["writes"] * SECONDS) + written * SECONDS / GIB
    replies = w["reads"] * w["batch-keys"] * w.get("select", w["item-size"]) * SECONDS / GIB
    shared = {
        "s3": w["corpus-size"] * sizing["versions"] / GIB * p["s3_storage"]["per_gb_month"]
        + puts / 1000 * p["s3_requests"]["per_thousand_puts"]
        + puts * (zones + 1) / 1000 * p["s3_requests"]["per_thousand_gets"],
        "postgresql": ceil(size["nodes"] / database["for_nodes"]) * database["per_hour"] * HOURS,
        "cross_zone": (zones > 1)
        * replies
        * sizing["cross_zone_share"]
        * p["cross_zone"]["per_gb"],
    }
    plans = {
        "on_demand": lambda rented: rented["on_demand_per_hour"] * HOURS,
        "reserved_3_years": lambda rented: rented["reserved_per_year"] / 12,
    }
    charges = {
        ("cobbledb", plan): shared
        | {"nodes": size["nodes"] * rent(machine), "workers": size["workers"] * rent(workers)}
        for plan, rent in plans.items()
    }
    return size, use, charges


def expected_dynamodb(w, p):
    item, provisioned, reserved = w["item-size"], p["dynamodb_provisioned"], p["dynamodb_reserved"]
    parts = [409_600] * (item // 409_600) + [item % 409_600] * (item % 409_600 > 0)
    units = {
        "read": w["reads"] * w["batch-keys"] * sum(ceil(part / 4096) for part in parts) / 2,
        "write": w["writes"] * sum(ceil(part / 1024) for part in parts),
    }
    stored = Fraction(w["corpus-size"], item) * sum(part + 100 for part in parts) / GIB
    storage = p["dynamodb_storage"]

    def on_demand(kind):
        return units[kind] * SECONDS / 10**6 * p["dynamodb_on_demand"][f"per_million_{kind}_units"]

    def by_the_hour(kind, discount):
        needed = max(ceil(units[kind] / p["sizing"]["dynamodb_utilisation"]), 1)
        needed, block = max(needed - provisioned["free_units"], 0), reserved["block_units"]
        choices = (blocks * block for blocks in (needed // block, needed // block + 1))
        paid = min(bought * (1 - discount) + max(needed - bought, 0) for bought in choices)
        return paid * HOURS * provisioned[f"per_{kind}_unit_hour"]

    plans = {
        "on_demand": on_demand,
        "provisioned": lambda kind: by_the_hour(kind, 0),
        "reserved_1_year": lambda kind: by_the_hour(kind, reserved["discount_1_year"]),
        "reserved_3_years": lambda kind: by_the_hour(kind, reserved["discount_3_years"]),
    }
    return {
        ("dynamodb", plan): {
            "reads": price("read"),
            "writes": price("write"),
            "storage": max(stored - storage["free_gb"], 0) * storage["per_gb_month"],
        }
        for plan, price in plans.items()
    }
