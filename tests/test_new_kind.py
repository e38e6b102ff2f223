"""A new kind of case is one folder and one line. All else is the campaign's."""

import json
import shutil
import sys

from support import ROOT, execute


def test_a_toy_kind_is_drawn_reduced_gated_replayed_and_reported(tmp_path):
    package, uncompiled = tmp_path / "conformance", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "conformance", package, ignore=uncompiled)
    shutil.copytree(ROOT / "tests/toy", package / "kinds/toy", ignore=uncompiled)
    registry = package / "kinds/registry.py"
    registry.write_text(registry.read_text().replace('"kernel"]', '"kernel", "toy"]'))

    def conformance(*arguments, refuses="|"):
        command = sys.executable, "-m", "conformance", *arguments  # which finds the copy first
        return execute(*command, cwd=tmp_path, TOY_REFUSES=refuses)

    def run(*arguments, **how):
        options = "--target=seeded", "--suite=admit", "--depth=quick", "--out=out"
        done = conformance("run", *options, *arguments, **how)
        return done, json.loads((tmp_path / "out/results.json").read_text())

    done, results = run()
    (finding,), (cell,) = results["findings"], [c for c in results["cells"] if c["layer"]]
    assert (done.returncode, cell["layer"], cell["outcome"], cell["cases"]) == (
        1,
        "toy",
        "fail",
        20,
    )
    case = shutil.copy(tmp_path / "out" / finding["case"], tmp_path / "case.json")
    assert json.loads(case.read_text())["case"] == {"type": "toy", "text": "|"}

    assert conformance("replay", case, "--target=seeded").returncode == 1
    assert conformance("replay", case, "--target=seeded", refuses="").returncode == 0

    assert conformance("report", "out", "--out=site").returncode == 0
    page = tmp_path / "site" / finding["repro"].replace(".py", ".html")
    assert "The word is one of the choices." in page.read_text()

    assert run("--baseline=known.json", "--update-baseline")[0].returncode == 0
    done, results = run("--baseline=known.json")
    assert (done.returncode, [each["in_baseline"] for each in results["findings"]]) == (0, [True])
    done, _ = run("--baseline=known.json", refuses="")
    assert done.returncode == 0 and "Fixed in seeded: admit.choice-is-literal" in done.stdout
