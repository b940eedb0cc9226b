"""The Python package as a user has it, and the examples of its manual."""

import re

from programs import ROOT, output_of

SYSTEM_PYTHON = "/usr/bin/python3"  # Debian's build tools suit no other.
MANUAL = (ROOT / "docs/python.md").read_text()
EXAMPLES, [SPARK_EXAMPLE] = (
    re.findall(r"```python\n(.*?)```", part, re.DOTALL) for part in MANUAL.split("\n## Spark\n")
)


def install(directory, *arguments):
    """Into a new environment that has the system's NumPy. Returns its interpreter."""
    python = directory / "venv/bin/python"
    output_of(
        SYSTEM_PYTHON,
        "-m",
        "venv",
        "--system-site-packages",
        "--without-pip",
        "venv",
        cwd=directory,
    )
    output_of(python, "-m", "pip", "install", "--no-deps", *arguments)
    assert str(directory) in output_of(python, "-c", "import cobbledb; print(cobbledb.__file__)")
    return python


def check_examples(python, directory):
    """The comment after each print() is what it prints."""
    program = directory / "examples.py"
    program.write_text(text := "\n".join(EXAMPLES))
    expected = re.findall(r"print\(.*\)  # (.*)", text)
    assert expected and output_of(python, program, cwd=directory).splitlines() == expected
