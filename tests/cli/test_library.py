"""libcobble as a user meets it: installed, and linked with the examples in its manual."""

import json
import re
import time
from pathlib import Path

import pytest

import programs
from pages import load_pages
from programs import BUILD, ROOT, cobble, load, output_of

pytestmark = pytest.mark.plain

MANUAL = (ROOT / "docs/library.md").read_text()
BLOCKING, NON_BLOCKING, SELECTING, FEATURES = re.findall(r"```c\n(.*?)```", MANUAL, re.DOTALL)
LINK_FLAGS = {
    kind: flags.split() for flags, kind in re.findall(r"cc example\.c (.*?) +# (\w+)", MANUAL)
}


@pytest.fixture
def prefix():
    path = Path("prefix").resolve()
    output_of("cmake", "--install", BUILD, "--prefix", path)
    return path


def compile_example(text, prefix, kind, compiler="cc"):
    [library] = prefix.rglob("libcobble.a")
    Path("example.c").write_text(text)
    paths = [f"-I{prefix}/include", f"-L{library.parent}", f"-Wl,-rpath,{library.parent}"]
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(compiler, "example.c", "-o", "example", *strict, *paths, *LINK_FLAGS[kind])
    assert ("libcobble.so" in output_of("readelf", "-d", "example")) == (kind == "shared")


@pytest.mark.parametrize(
    ("source", "kind"),
    [("directory", "shared"), ("server", "static"), ("router", "shared"), ("node", "static")],
    indirect=["source"],
)
def test_the_examples_build_and_run(prefix, source, kind):
    load({b"a": b"apple"})
    compile_example(BLOCKING, prefix, kind)
    assert output_of("./example", source, "t", "a", "b") == "value: apple\nmissing\n"
    compile_example(NON_BLOCKING, prefix, kind)
    printed = output_of("./example", source, "t", "a", "b")
    assert sorted(printed.splitlines()) == ["a: 5 bytes", "b: no value"]

    vectors = {"north": [0, 2], "south": [0, -1], "east": [5, 0], "exact": [3, 4]}
    passages = [{"text": text, "embedding": vector} for text, vector in vectors.items()]
    load_pages([{"url": "a", "passages": passages}])
    compile_example(SELECTING, prefix, kind)
    assert output_of("./example", source, "p", "a") == "1.00 exact\n0.80 north\n0.60 east\n"

    likes = {"name": "likes", "aggregate": "count", "windows": ["1h", "7d"]}
    definitions = {"entity": "post", "time": "time", "features": [likes]}
    store, now = programs.default_store, int(time.time())
    cobble("features", "define", store, "f", "-", send=json.dumps(definitions).encode())
    Path("likes.csv").write_text(f"post,time\np1,{now}\np1,{now - 86400}\n")
    cobble("features", "ingest", store, "f", "likes.csv")
    compile_example(FEATURES, prefix, kind)
    assert output_of("./example", source, "f") == "1 2, status 0\n0 0, status 1\n"


def test_cplusplus_can_use_the_header(prefix):
    text = "#include <cobble.h>\nint main() { cobble_close(nullptr); }\n"
    compile_example(text, prefix, "shared", compiler="c++")


def test_the_shared_library_exports_the_headers_functions_and_nothing_else(prefix):
    header = (prefix / "include/cobble.h").read_text()
    declared = re.findall(r"^COBBLE_API .*?(\w+)\(", header, re.MULTILINE)
    [library] = prefix.rglob("libcobble.so")
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library)
    assert sorted(exported.split()) == sorted(declared)


def test_the_programs_are_installed(prefix):
    for program in "cobble", "cobble-build", "cobble-verify":
        assert output_of(prefix / "bin" / program, "--version").startswith("CobbleDB ")
