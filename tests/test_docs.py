"""The generated docs are up to date."""

import re
import runpy

from support import ROOT

from conformance.core.contract import CLAUSES


def test_generated_pages_match_the_code():
    stale = [
        name
        for name, text in runpy.run_path(str(ROOT / "publish/docs.py"))["pages"]().items()
        if (ROOT / "docs" / name).read_text() != text
    ]
    assert stale == [], "run `python publish/docs.py`"


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall("(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in (re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)


def test_one_search_leads_from_a_clause_to_the_code_that_checks_it():
    code = "".join(path.read_text() for path in (ROOT / "conformance/kinds").rglob("*.py"))
    assert [clause for clause in CLAUSES if f'"{clause}"' not in code] == []
