"""The campaign's own rules, on an executor whose answers are scripted."""

from itertools import chain, repeat
from types import SimpleNamespace

import pytest
from toy.kind import CLAUSE, KIND, Word, WordExecutor

from conformance.campaign.gate import Gate
from conformance.campaign.loop import Campaign
from conformance.campaign.reducer import SLOW_CHECKS
from conformance.campaign.reproduce import RETRIES
from conformance.core.check_result import CheckResult
from conformance.core.dialect import STANDARD
from conformance.core.errors import HarnessError
from conformance.core.results import Cell, Results, TargetInfo
from conformance.core.verdict import verdict
from conformance.kinds.matcher.traits import meaning


@pytest.fixture
def campaign(monkeypatch):
    monkeypatch.setenv("TOY_REFUSES", "|")
    target = SimpleNamespace(spec=SimpleNamespace(id="toy"), describe=None)
    return Campaign(KIND, WordExecutor(target))


def shows_only(campaign, *pattern):
    """Each check shows the fault or not, as the pattern says, and none does after its end."""
    check, shows = campaign.executor.check, chain(pattern, repeat(False))
    campaign.executor.check = lambda case, patient=False: (
        check(case) if next(shows) else CheckResult()
    )
    campaign.executor.budget = 0


def test_the_reducer_keeps_to_the_rule_that_it_is_given(campaign):
    (violation,) = campaign.check(case := Word("ab|ba")).violations
    assert campaign.reproducer.reduce(case, violation, campaign.executor.same_fault)[0] == Word("|")
    assert campaign.reproducer.reduce(case, violation, lambda c, *_: "a" in c.text)[0] == Word("|a")


@pytest.mark.parametrize(("is_quick", "waits"), [(False, 1), (True, SLOW_CHECKS)])
def test_looking_for_fixes_does_not_keep_waiting_for_a_build_that_hangs(campaign, is_quick, waits):
    case, waited = Word("abcdefghijkl|"), []

    def check(word, patient=False):
        if is_quick and word == case:
            return CheckResult(held={CLAUSE})
        waited.append(word)
        return CheckResult(timed_out="it gave no answer")

    old, new = campaign.executor, WordExecutor(campaign.executor)
    new.check, old.describe = check, lambda: SimpleNamespace(notes=[])
    gated = Campaign(KIND, new, gate=Gate(new, lambda: old))
    gated.run([case], (CLAUSE,), None)
    assert (len(gated.fixed()), len(waited)) == (is_quick, waits)


def test_a_violation_that_shows_only_sometimes_is_a_finding_with_its_rate(campaign):
    shows_only(campaign, True, False, False, True, False, True)
    (found,) = campaign.run([Word("a|")], (CLAUSE,), None)
    assert found.witness.endswith(f"intermittent: it showed in 2 of {RETRIES + 1} more checks.")


def test_a_violation_that_never_shows_again_is_no_finding(campaign):
    shows_only(campaign, True)
    with pytest.raises(HarnessError, match="not deterministic"):
        campaign.run([Word("a|")], (CLAUSE,), None)
    assert campaign.findings.all == []


def test_a_finding_that_cannot_be_put_into_words_is_not_dropped(campaign):
    campaign.run([Word("|")], (CLAUSE,), None)
    campaign.executor.describe = lambda: SimpleNamespace(notes=[])
    campaign.executor.render = lambda found: next(iter(()))
    with pytest.raises(StopIteration):
        campaign.results(Results(1, True, "quick", 0, [], [], []), [None], "all")
    with pytest.raises(HarnessError, match="'unheard-of' has no meaning"):
        meaning("unheard-of")


def test_a_failed_cell_without_its_finding_is_no_pass():
    cell = Cell("toy", CLAUSE, None, "fail", 1, 0, None)
    target = TargetInfo("toy", "1", STANDARD, [], [])
    assert verdict(Results(1, True, "quick", 0, [target], [cell], [])).status == 2
