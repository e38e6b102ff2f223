"""A constraint that an engine cannot compile is told from a stop id that leaks at once."""

import pytest
from support import campaign_on

from conformance.core.constraint import Json, Raw
from conformance.kinds.engine.case import EOS, SPECIAL, Request, Scenario
from conformance.kinds.engine.judge import judge
from conformance.targets.transcript import Reply

STRING = Json({"type": "string"})


def scenario(*adversarial_tokens):
    return Scenario((Request((*b'"a"', EOS), STRING, adversarial_tokens),), stop_ids=(SPECIAL,))


def test_an_empty_reply_has_its_own_cause_whatever_is_pushed(start):
    faulty = campaign_on(start("seeded-engine:StopsWhereItCannotCompile"))
    correct = campaign_on(start("seeded-engine"))
    for case in (scenario(), scenario((0, EOS)), scenario((0, SPECIAL))):
        (fault,) = faulty.executor.check(case).violations
        assert (fault.clause, fault.symptom) == ("admit.enforced-or-refused", "empty-reply")
        assert correct.replay(case, fault.clause) == []
    assert "compiler's error" in faulty.render(faulty.confirm(case, fault)).finding.remedy


def test_a_stop_id_that_leaks_at_once_is_still_a_leak(start):
    leaky = campaign_on(start("seeded-engine:AllowsTheEosAnywhere"))
    assert [each.symptom for each in leaky.executor.check(scenario((0, EOS))).violations] == [
        "stop-leaks"
    ]


@pytest.mark.parametrize("tokens", [[], [EOS]])
def test_an_empty_reply_is_no_refusal(tokens):
    reply = Reply(tokens, "stop", "")
    assert [each.symptom for each in judge(scenario(), [reply], None).violations] == ["empty-reply"]
    broken = Scenario((Request((*b"a", EOS), Raw("json_schema", (("{", 1),))),))
    assert judge(broken, [reply], None).held == set()
