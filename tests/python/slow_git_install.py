"""pip, from a git URL, in an isolated build with Debian's wheels of the build tools."""

import shutil

from installs import check_examples, install
from programs import ROOT, output_of


def test_the_package_installs_from_a_git_url(tmp_path):
    repository = tmp_path / "repository"
    listed = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in "init -q", "add .", "commit -qm Copy":
        output_of(*git, *command.split(), cwd=repository)
    offline = "--no-index", "--find-links", "/usr/share/python-wheels"
    check_examples(install(tmp_path, *offline, f"git+{repository.as_uri()}"), tmp_path)
