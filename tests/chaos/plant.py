"""Plants bugs in a copy of the sources, one at a time, and expects the judge's verdict on each:
plant.py DIRECTORY [BUG...]"""

import re
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

from sandbox import refusal, run_chaos

ROOT = Path(__file__).resolve().parents[2]
SECONDS, SEED = 180, 1

# `verdict` is what the judge should say, so that a bug is not caught by some other mishap.
Bug = namedtuple("Bug", "path sound broken verdict")

BUGS = {
    "damaged-block-is-missing": Bug(
        "engine/lookup.c",
        "suspect = true;\n        cobble_lookup_fail(lookup, &err);",
        "suspect = true;\n        cobble_lookup_release(lookup);",
        "it is missing",
    ),
    "merge-drops-deletes": Bug(
        "ingest/merger.c",
        "oldest ? COBBLE_KEEP_VALUES : COBBLE_KEEP_ALL",
        "COBBLE_KEEP_VALUES",
        "at commit .*: it is",
    ),
    "tiler-checkpoint-unchecked": Bug(
        "meta/feed.c",
        "moved = (now ? now->position : 0) != delivery->from[i];",
        "moved = has_one_writer && (now ? now->position : 0) != delivery->from[i];",
        "of tiles .*: it is {",
    ),
    "stale-replica-claims-newest": Bug(
        "server/cluster/plan.c",
        "if (planning.blocked) *next = *held;",
        "if (planning.blocked) *next = *held, next->commit = target->commit;",
        "at commit .*: it",
    ),
    "cached-row-unchecked": Bug(
        "engine/row_lookup.c",
        "for (size_t r = older; r < count; r++)",
        "for (size_t r = count; r < count; r++)",
        "of tiles .*: it is",
    ),
    "min-commit-ignored": Bug(
        "engine/store.c",
        "found->commit < min_commit",
        "found->commit + 1 < min_commit",
        "it is older than commit",
    ),
    "lost-reply-commits-twice": Bug(
        "meta/cluster/catalogue.c",
        "SELECT commit FROM updates WHERE id = $1",
        "SELECT commit FROM updates WHERE id = $1 AND false",
        "repeats commit",
    ),
    "takedown-misses-rollback": Bug(
        "meta/edit.c",
        "if (!rc) rc = add_run(arena, &versions[COBBLE_PREVIOUS]",
        "if (!rc && !commit->delivery) rc = add_run(arena, &versions[COBBLE_PREVIOUS]",
        "of pages .*, not of crawls",
    ),
}


def planted(bug):
    text = (ROOT / bug.path).read_text()
    assert text.count(bug.sound) == 1, f"{bug.path} has changed; bring the bug up to date"
    return text.replace(bug.sound, bug.broken)


def try_bug(directory, name, bug):
    copy = directory / "planted"
    (copy / bug.path).write_text(planted(bug))
    build = ["cmake", "--build", copy / "build", "--target", "cobble", "cobble-verify"]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    (copy / bug.path).write_text((ROOT / bug.path).read_text())

    run = run_chaos(copy / "build", directory / name, SECONDS, SEED, stdout=subprocess.PIPE)
    last_line = run.stdout.splitlines()[-1]
    is_caught = re.match(f"WRONG .*{bug.verdict}", last_line)
    outcome = f"caught\n    {last_line}" if is_caught else f"NOT CAUGHT\n{run.stdout}"
    print(f"{name}: {outcome}", flush=True)
    return is_caught


def main(directory, *names):
    if cause := refusal():
        sys.exit(f"SKIPPED: {cause}")
    if not set(names) <= set(BUGS):
        sys.exit(f"the bugs are {', '.join(BUGS)}")
    copy = Path(directory, "planted")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("build", ".*"))
    configure = ["cmake", "-S", copy, "-B", copy / "build", "-G", "Ninja"]
    subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
    caught = [try_bug(Path(directory), name, BUGS[name]) for name in names or BUGS]
    shutil.rmtree(copy)
    sys.exit(0 if all(caught) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
