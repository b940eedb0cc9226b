"""The targets, each judged on every row of the run that it covers."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from results import Results, Table, markdown, over

SENSES = {
    "at most": operator.le,
    "under": operator.lt,
    "at least": operator.ge,
    "over": operator.gt,
}
MOST_NAMED_MISSES = 4


@dataclass
class Target:
    measure: str
    sense: str
    limit: float
    figures: list[float]
    cases: list[str] | None = None  # A name for each figure, if there are several.
    unit: str = "x"

    def spell(self, figure: float) -> str:
        return f"{figure:.2f}" if self.unit == "x" else f"{figure:,.10g}"

    def wanted(self) -> str:
        return f"{self.sense} {self.limit:,g}{self.unit}"

    def result(self) -> str:
        ends = dict.fromkeys(map(self.spell, (min(self.figures), max(self.figures))))
        return " to ".join(ends) + self.unit

    def verdict(self) -> str:
        met = [SENSES[self.sense](figure, self.limit) for figure in self.figures]
        if all(met):
            return "met"
        if not any(met) or not self.cases:
            return "**missed**"
        missed = [case for case, good in zip(self.cases, met, strict=True) if not good]
        if len(missed) > MOST_NAMED_MISSES:
            return f"**missed** in {len(missed)} cases of {len(met)}"
        return f"**missed**: {'; '.join(missed)}"


def each_size(measure: str, sense: str, limit: float, rows: Table, column: str) -> Target:
    return Target(measure, sense, limit, rows.numbers(column), rows["value"])


def speedup(table: Table, peer: str, column: str = "p50") -> list[float]:
    return over(table.of(peer), table.of("CobbleDB"), column)


def cases(table: Table, form: str, *headings: str) -> list[str]:
    return [form.format(*cells) for cells in zip(*map(table.__getitem__, headings), strict=True)]


def reads(results: Results) -> Iterator[Target]:
    cold, cached, tcp = map(results.table, ("cold", "cached", "cached-tcp"))
    for measure, limit, rows, column in [
        ("cold, in process: p50 over the disk floor's", 1.1, cold.of("disk floor"), "p50 ratio"),
        ("cold: CPU over RocksDB's", 0.5, cold.of("RocksDB"), "CPU ratio"),
    ]:
        yield each_size(measure, "at most", limit, rows, column)
    gain = speedup(cold.where("value", "1 KiB"), "RocksDB")
    yield Target("cold, 1 KiB: faster than RocksDB", "at least", 3, gain)

    gain, sizes = speedup(cached, "RocksDB"), cached.distinct("value")
    yield Target("cached, in process: faster than RocksDB", "over", 1, gain, sizes)
    measure = "cached, in process: p50 over LMDB's"
    yield each_size(measure, "at most", 1.5, cached.of("LMDB"), "p50 ratio")

    measure = "cached, over TCP: p50 over the TCP floor's"
    yield each_size(measure, "at most", 1.15, tcp.of("TCP floor"), "p50 ratio")
    measure = "cached, over TCP: p50 over the spinning floor's"
    yield each_size(measure, "at most", 1.15, tcp.of("spinning floor"), "p50 ratio")
    gain = speedup(tcp.where("value", "50 KiB"), "Redis")
    yield Target("cached, over TCP, 50 KiB: faster than Redis", "at least", 2, gain)
    floors = results.table("cold-tcp").of("floors added")
    yield each_size("cold, over TCP: p50 over both floors'", "at most", 1.1, floors, "p50 ratio")


def writes(results: Results) -> Iterator[Target]:
    ingest = results.table("ingest").where("contender", "CobbleDB server", "CobbleDB")
    ways = cases(ingest, "{}, {}", "contender", "value")
    # A calm tail proves nothing at a rate that was not reached.
    rates, tails = ingest.numbers("ingest MB/s"), ingest.numbers("p99 ratio")
    yield Target("loads paced at 100 MB/s: rate", "at least", 95, rates, ways, " MB/s")
    yield Target("p99 during those loads, over idle", "at most", 1.5, tails, ways)
    build = results.table("build")
    gain, sizes = speedup(build, "RocksDB", "wall"), build.distinct("value")
    yield Target("building: faster than RocksDB's bulk load", "at least", 2, gain, sizes)


def overload(results: Results) -> Iterator[Target]:
    during = results.table("overload").where("phase", "during")
    trials = cases(during, "{}, {} connections, {} ms", "reads", "connections", "timeout")
    shares = during.numbers("useful/peak")
    yield Target("at 3x capacity: useful rate over the peak", "at least", 0.8, shares, trials)


def pages(results: Results) -> Iterator[Target]:
    redis = results.table("select").of("Redis, then rank")
    for gain, limit, column in ("fewer bytes", 10, "bytes x"), ("faster", 5, "time x"):
        figures = redis.numbers(column)
        yield Target(f"`select`: {gain} than Redis", "at least", limit, figures, redis["stored"])
    kernel = results.table("kernel")
    shapes = cases(kernel, "{} x {} from {}", "rows", "dimensions", "from")
    yield Target("kernel: time over `sgemv`'s", "at most", 1.3, kernel.numbers("f32"), shapes)


def pillar(results: Results) -> Iterator[Target]:
    intake = results.table("pillar", "applied / COPY")
    ways = cases(intake, "`{}`, {}, {} KB", "by", "embeddings", "stored KB")
    for stage in "durable", "applied":
        shares = intake.numbers(f"{stage} / COPY")
        yield Target(f"Pillar: {stage} rate over `COPY`'s", "at least", 0.5, shares, ways)
    lorry = results.table("pillar", "Lorry / intake")
    shares, routes = lorry.numbers("Lorry / intake"), cases(lorry, "{}, {} KB", "into", "stored KB")
    yield Target("Lorry: rate over Pillar's", "at least", 1, shares, routes)
    worst = max(results.table("pillar", "readable worst").numbers("readable worst"))
    yield Target("from put to readable, at worst", "under", 2000, [worst], unit=" ms")


def features(results: Results) -> Iterator[Target]:
    table = results.table("features")
    ours = table.where("source", "CobbleDB")
    cached, redis = ours.where("reads", "cached"), table.where("source", "Redis MGET")
    yield Target(
        "cached features: p50 over the TCP floor's", "at most", 2.5, cached.numbers("ratio")
    )
    yield Target("cached features: faster than Redis", "at least", 3, over(redis, cached, "p50"))
    rate = ours.where("reads", "no row cache").numbers("M/s")
    yield Target("features a CPU second, no row cache", "at least", 10, rate, unit=" million")
    crossings = ours.where("reads", "new minute", "midnight")
    measure = "features: p99 across a minute, over steady"
    yield Target(measure, "at most", 3, crossings.numbers("ratio"), crossings["reads"])
    rate = results.table("tiler", "events a CPU second").numbers("events a CPU second")
    yield Target("tiler: events a CPU second", "at least", 500_000, rate, unit="")
    worst = results.table("tiler", "worst").numbers("worst")
    yield Target("from event to served, at worst", "under", 2000, worst, unit=" ms")


def clients(results: Results) -> Iterator[Target]:
    python = results.table("python")
    yield Target("Python: p50 over C's", "at most", 1.2, python.numbers("ratio"), python["reads"])


def targets(results: Results) -> str:
    groups = reads, writes, overload, pages, pillar, features, clients
    judged = [target for group in groups for target in group(results)]
    return markdown(
        [
            ("measure", [target.measure for target in judged]),
            ("target", [target.wanted() for target in judged]),
            ("result", [target.result() for target in judged]),
            ("verdict", [target.verdict() for target in judged]),
        ]
    )
