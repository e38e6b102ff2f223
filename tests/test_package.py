"""The package as it is installed elsewhere."""

import shutil
import site
import sys

from support import ROOT, execute, quick_run

ARGUMENTS = "--suite=trigger", "--target=seeded:MissesSplitTrigger"


def test_installed_from_git_it_gives_the_results_that_the_checkout_does(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for folder in ("conformance", "adapters", "suites"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (
        (*git, "init"),
        (*git, "add", "."),
        (*git, "commit", "--no-gpg-sign", "--message=Source"),
        (sys.executable, "-m", "venv", venv),
        (venv / "bin/pip", "install", "--no-deps", f"git+file://{source}"),
    ):
        done = execute(*command, cwd=source)
        assert done.returncode == 0, done.stderr
    shutil.rmtree(source)
    # Its dependencies are borrowed. A plain path does not bring the editable install along.
    next(venv.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        site.getsitepackages()[0]
    )

    done = execute(venv / "bin/conformance", "run", "--depth=quick", *ARGUMENTS, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    quick_run(tmp_path / "checkout", *ARGUMENTS)

    def contents(folder):
        return {path.name: path.read_text() for path in folder.rglob("*.*")}

    assert contents(tmp_path / "reports/latest") == contents(tmp_path / "checkout")
