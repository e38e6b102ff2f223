"""The generated docs are up to date."""

from support import ROOT

from conformance.report.docs import pages


def test_generated_pages_match_the_code():
    stale = [name for name, text in pages().items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "run `python -m conformance.report.docs`"
