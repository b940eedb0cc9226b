"""The generated parts of the pages. BLOCKS names the function that fills each."""

from collections.abc import Callable

from losses import losses
from results import Column, Results, Table, markdown, markdown_of_rows, ratio
from targets import targets

Block = Callable[[Results], str]
MOST_GROWTH_ROWS = 9


def columns_of(suite: str, *headings: str, having: str = "") -> Block:
    """Some columns of a suite's table, or with no headings all of them."""

    def block(results: Results) -> str:
        table = results.table(suite, having)
        return markdown(table.pick(*(headings or table.headings)))

    return block


def machine(results: Results) -> str:
    """What every suite said comes first, and then what each said of its peers."""
    items = dict.fromkeys(item for items in results.descriptions for item in items)
    return "\n".join(sorted(items, key=lambda item: -sum(item in d for d in results.descriptions)))


def ours(table: Table, *headings: str) -> list[Column]:
    rows = table.of("CobbleDB")
    return rows.pick("value") + rows.pick(*headings, named="CobbleDB")


def rival(table: Table, name: str, *headings: str) -> list[Column]:
    """The rival's figures, and the ratio for the first of them."""
    rows = table.of(name)
    return [*rows.pick(*headings, named=name), ("ratio", rows[f"{headings[0]} ratio"])]


def reads(suite: str, *rivals: str) -> Block:
    def block(results: Results) -> str:
        table = results.table(suite)
        theirs = [column for name in rivals for column in rival(table, name, "p50", "p99")]
        return markdown(ours(table, "p50", "p99") + theirs)

    return block


def cold_cpu(results: Results) -> str:
    table = results.table("cold")
    rivals = rival(table, "RocksDB", "CPU") + rival(table, "disk floor", "CPU")
    return markdown(ours(table, "CPU") + rivals)


def build(results: Results) -> str:
    table = results.table("build")
    rivals = rival(table, "RocksDB", "wall", "CPU") + rival(table, "disk floor", "wall")
    return markdown(ours(table, "wall", "CPU", "MB/s") + rivals)


def real_pages(results: Results) -> str:
    table = results.table("real-pages")
    cobbledb, peers = table.of("CobbleDB"), table.where("contender", "RocksDB", "Redis")
    random = cobbledb.where("values", "random")
    columns = [*random.pick("value", "reads"), ("CobbleDB, random", random["p50"])]
    for name, rows in ("pages", cobbledb.where("values", "pages")), ("peer, pages", peers):
        packed = rows.where("compression", "zstd")
        plain = rows.where("compression", "none")
        columns += [(name, plain["p50"]), ("zstd", packed["p50"]), *packed.pick("stored %")]
    return markdown(columns)


def open_loop(results: Results) -> str:
    """For each climb: the most that it served, and the step nearest half of that."""
    table, rows = results.table("open-loop"), []
    for size in table.distinct("value"):
        for name in table.distinct("contender"):
            steps = table.where("value", size).of(name)
            peak = max(steps.numbers("served/s"))
            gaps = [abs(rate - peak / 2) for rate in steps.numbers("offered/s")]
            half = gaps.index(min(gaps))
            figures = [steps[column][half] for column in ("offered/s", "p50", "p99")]
            rows.append([size, name, f"{peak:.0f}", *figures])
    return markdown_of_rows(["value", "contender", "peak/s", "at this load/s", "p50", "p99"], rows)


def overload(results: Results) -> str:
    table = results.table("overload")
    during = table.where("phase", "during")
    columns = during.pick("reads", "keys", "connections", "timeout", "offered/peak", "useful/peak")
    for phase in "before", "during", "just after":
        columns += table.where("phase", phase).pick("p99", named=phase)
    return markdown(columns + during.pick("refusal p99"))


def kernel(results: Results) -> str:
    table = results.table("kernel").where("dimensions", "256", "301", "1536")
    return markdown(
        table.pick("dimensions", "rows", "KiB", "from", "sgemv", "CobbleDB", "f32", "f16", "i8")
    )


def features(results: Results) -> str:
    table = results.table("features").where("source", "TCP floor", "CobbleDB", "Redis MGET")
    return markdown(
        table.pick("source", "reads", "p50", "p99", "worst", "server CPU", "M/s", "ratio")
    )


def feature_work(results: Results) -> str:
    table = results.table("features")
    counted = {*table["hit %"]} - {"-"}
    return markdown(
        table.where("hit %", *counted).pick("source", "reads", "hit %", "records", "tiles")
    )


def routing(results: Results) -> str:
    table = results.table("routing")
    lone, *paths = table.distinct("path")
    columns = table.where("path", lone).pick("value", "keys")
    columns += table.where("path", lone).pick("p50", named=lone)
    return markdown(columns + [(path, table.where("path", path)["p50 ratio"]) for path in paths])


def growth(suite: str) -> Block:
    """The first row, which is the size, and those that grew most."""

    def block(results: Results) -> str:
        table = results.table(suite)
        size, *measures = table["measure"]
        ratios = map(ratio, table.numbers("larger"), table.numbers("smaller"))
        grown = dict(zip(table["measure"], ratios, strict=True))
        most = sorted(measures, key=grown.__getitem__)[-MOST_GROWTH_ROWS:]
        return markdown(table.where("measure", size, *most).pick(*table.headings))

    return block


def headline(results: Results) -> str:
    def p50(rows: Table) -> str:
        return f"{rows.numbers('p50')[0]:,.0f}"

    def row(read: str, cobbledb: Table, name: str, peer: Table, floor: Table) -> list[str]:
        return [read, p50(cobbledb), f"{name} {p50(peer)}", p50(floor)]

    rows = []
    for suite, way, peer, floor in [
        ("cold", "from disk, in process", "RocksDB", "disk floor"),
        ("cached-tcp", "cached, over TCP", "Redis", "spinning floor"),
    ]:
        for size in "1 KiB", "50 KiB":
            table = results.table(suite).where("value", size)
            read = f"{table['keys'][0]} values of {size}, {way}"
            rows.append(row(read, table.of("CobbleDB"), peer, table.of(peer), table.of(floor)))

    table = results.table("select").where("from", "cache").where("stored", "f32")
    select, redis, tcp = map(table.of, ("select", "Redis, then rank", "TCP floor"))
    rows.append(row("the best passages of twelve 50 KB pages", select, "Redis", redis, tcp))
    table = results.table("features").where("reads", "cached")
    tcp, served, redis = (
        table.where("source", name) for name in ("TCP floor", "CobbleDB", "Redis MGET")
    )
    rows.append(row("64 features of 2,000 entities", served, "Redis", redis, tcp))

    return markdown_of_rows(["read", "CobbleDB", "peer", "the machine's floor"], rows)


# fmt: off
BLOCKS: dict[str, Block] = {
    "headline": headline,
    "machine": machine,
    "targets": targets,
    "losses": losses,
    "cold": reads("cold", "RocksDB", "disk floor"),
    "cold-cpu": cold_cpu,
    "cached": reads("cached", "RocksDB", "LMDB"),
    "cached-tcp": reads("cached-tcp", "Redis", "TCP floor", "spinning floor"),
    "cold-tcp": reads("cold-tcp", "floors added"),
    "real-pages": real_pages,
    "ingest": columns_of("ingest", "value", "contender", "ingest MB/s", "written MB/s",
                         "idle p50", "busy p50", "idle p99", "busy p99", "p99 ratio"),
    "build": build,
    "open-loop": open_loop,
    "overload": overload,
    "connections": columns_of("connections"),
    "memory": columns_of("memory", "value", "keys", "index B/key", "read to open", "cache + index",
                         "peak resident"),
    "select": columns_of("select", "from", "stored", "contender", "p50", "p99", "received",
                         "time x", "bytes x"),
    "kernel": kernel,
    "pillar-intake": columns_of("pillar", "by", "embeddings", "stored KB", "COPY MB/s",
                                "durable / COPY", "applied / COPY", having="COPY MB/s"),
    "pillar-lorry": columns_of("pillar", "into", "stored KB", "intake pages/s", "Lorry pages/s",
                               "Lorry / intake", "lag ms", having="lag ms"),
    "pillar-latency": columns_of("pillar", "by", "durable p50", "readable p50", "readable worst",
                                 having="readable p50"),
    "features": features,
    "feature-work": feature_work,
    "tiler-rate": columns_of("tiler", "events", "entities", "elapsed", "CPU", "events a CPU second",
                             having="elapsed"),
    "tiler-latency": columns_of("tiler", "events", "p50", "worst", having="worst"),
    "python": columns_of("python", "reads", "C", "Python", "ratio"),
    "hedging": columns_of("hedging", "cluster", "hedging", "p50", "p99", "worst", "over 25 ms",
                          "batches", "p99 ratio", "request ratio"),
    "routing": routing,
    "affinity": columns_of("affinity", "replica", "hit %", "disk KiB", "p50"),
    "freshness": columns_of("freshness", "span", "loads", "p50", "p90", "worst"),
    "merging": columns_of("merging", "batch", "write amplification", "most runs", "before merging"),
    "scale-keys": growth("scale-keys"),
    "scale-partitions": growth("scale-partitions"),
    "scale-commits": growth("scale-commits"),
    "scale-placement": growth("scale-placement"),
}
# fmt: on
