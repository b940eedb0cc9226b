"""Finds where a peer did better than CobbleDB, so that the page cannot fail to say so."""

from collections.abc import Iterator

from results import Results, Table, markdown_of_rows, over

CONTESTS = [
    ("cold", "RocksDB", ["p50", "p99", "CPU"]),
    ("cached", "RocksDB", ["p50", "p99"]),
    ("cached", "LMDB", ["p50", "p99"]),
    ("cached-tcp", "Redis", ["p50", "p99", "CPU"]),
    ("ingest", "RocksDB", ["busy p50", "busy p99", "p99 ratio"]),
    ("build", "RocksDB", ["wall", "CPU"]),
]


def contests(results: Results) -> Iterator[tuple[str, str, Table, list[str]]]:
    for suite, peer, columns in CONTESTS:
        yield suite, peer, results.table(suite), columns
    pages = results.table("real-pages").where("values", "pages")
    for path, peer in ("cold", "RocksDB"), ("cached", "RocksDB"), ("cached-tcp", "Redis"):
        for compression in "none", "zstd":
            table = pages.where("reads", path).where("compression", compression)
            yield f"real-pages, {path}, compression {compression}", peer, table, ["p50"]
    packed = pages.where("reads", "cold").where("compression", "zstd")
    yield "real-pages, compression zstd", "RocksDB", packed, ["stored %"]


def losses(results: Results) -> str:
    rows = []
    for contest, peer, table, columns in contests(results):
        for column in columns:
            ratios = over(table.of("CobbleDB"), table.of(peer), column)
            by_size = zip(table.distinct("value"), ratios, strict=True)
            if lost := [f"{ratio:.2f}x at {size}" for size, ratio in by_size if ratio >= 1.01]:
                rows.append([f"{contest}: {column}", peer, ", ".join(lost)])
    if not rows:
        return "In this run, no peer did."
    return markdown_of_rows(["measure", "peer", "CobbleDB's figure over the peer's"], rows)
