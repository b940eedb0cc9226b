"""Runs the suites, and rewrites the figures of docs/benchmarks.md and README.md, and the plots."""

import argparse
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from blocks import BLOCKS
from plots import write_plots
from results import ReportError, Results

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "build/bin"
PAGES = "docs/benchmarks.md", "README.md"
BLOCK = re.compile(r"^(<!-- bench: (\S+) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)

# Each suite, with the options that give the rows that the page shows.
SUITES = {
    "cold": "",
    "cached": "",
    "cached-tcp": "",
    "cold-tcp": "",
    "real-pages": "--values 1K,50K",
    "ingest": "",
    "build": "",
    "open-loop": "",
    "overload": "",
    "connections": "",
    "memory": "--values 100,1K,50K",
    "select": "",
    "kernel": "",
    "pillar": "",
    "features": "",
    "tiler": "",
    "python": "",
    "hedging": "",
    "routing": "--values 1K,50K",
    "affinity": "",
    "freshness": "",
    "merging": "",
    "scale-keys": "--keys 100000000",
    "scale-partitions": "",
    "scale-commits": "",
    "scale-placement": "",
}


def run(name: str, arguments: list[str], options: argparse.Namespace, raw: Path) -> None:
    """Keeps the output only if the run succeeds."""
    if name == "python":
        command = [sys.executable, str(ROOT / "bench/python/compare.py"), str(PROGRAMS)]
    else:
        command = [str(PROGRAMS / "cobble-bench"), *arguments]
        command += ["--pages", options.pages] if options.pages else []
    command += ["--directory", options.directory] + ["--quick"] * options.quick

    began = time.monotonic()
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if finished.returncode:
        raise ReportError(f"this failed: {shlex.join(command)}")
    (raw / f"{name}.md").write_text(finished.stdout)
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


def run_suites(options: argparse.Namespace, raw: Path) -> None:
    raw.mkdir(parents=True, exist_ok=True)
    if options.quick:  # Together, so that the cluster starts once.
        run("all", ["--values", "100,1K,50K"], options, raw)
        run("python", [], options, raw)
    else:
        for suite in options.suites or SUITES:
            run(suite, [suite, *SUITES[suite].split()], options, raw)


def fill(page: str, text: str, blocks: dict[str, str]) -> str:
    """Takes the blocks that it uses out of `blocks`."""

    def replace(found: re.Match[str]) -> str:
        if found[2] not in blocks:
            raise ReportError(f"{page}: the block '{found[2]}' is unknown, or stands twice")
        return f"{found[1]}\n{blocks.pop(found[2])}\n\n{found[3]}"

    return BLOCK.sub(replace, text)


def render(results: Results, into: Path) -> None:
    blocks = {name: block(results) for name, block in BLOCKS.items()}
    texts = {page: fill(page, (ROOT / page).read_text(), blocks) for page in PAGES}
    if blocks:
        raise ReportError(f"no page has a place for the blocks {', '.join(blocks)}")
    write_plots(results, into / "docs/plots")
    for page, text in texts.items():
        (into / page).write_text(text)
    print(f"Wrote {into / PAGES[0]}", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench report", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="run only these, and keep the others' output")
    add("--render", action="store_true", help="run nothing: use the output in build/report")
    add("--quick", action="store_true", help="a check, which writes only to build/report-quick")
    add("--directory", default="/var/tmp", help="for scratch files (%(default)s)")
    add("--pages", metavar="FILE", help="real pages of yours, for real-pages")
    options = parser.parse_args()
    if unknown := [suite for suite in options.suites if suite not in SUITES]:
        parser.error(f"there is no suite '{unknown[0]}'; there are {', '.join(SUITES)}")
    if options.suites and (options.quick or options.render):
        parser.error("--quick and --render take no suites")
    return options


def main() -> None:
    options = parse_options()
    scratch = ROOT / "build/report-quick"
    raw, into = (scratch / "raw", scratch) if options.quick else (ROOT / "build/report", ROOT)
    try:
        if not options.render:
            run_suites(options, raw)
        render(Results(raw), into)
    except ReportError as error:
        sys.exit(f"report: {error}")


if __name__ == "__main__":
    main()
