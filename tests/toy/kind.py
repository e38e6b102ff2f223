"""The smallest whole kind. `test_new_kind.py` copies this folder into `conformance/kinds/`."""

import os

from msgspec import Struct

from conformance.campaign.interfaces import Executor, Kind, Part
from conformance.campaign.render import new_finding
from conformance.campaign.search import Search
from conformance.core.check_result import CheckResult
from conformance.core.violation import Violation

CLAUSE = "admit.choice-is-literal"


class Word(Struct, frozen=True, tag="toy"):
    text: str


class WordExecutor(Executor):
    part = Part(layer="toy")

    def check(self, case, patient=False):
        """A real executor would ask its target. Here the environment says what is refused."""
        if set(os.environ.get("TOY_REFUSES", "")).isdisjoint(case.text):
            return CheckResult(held={CLAUSE})
        expected = f"{case.text!r} is accepted"
        return CheckResult(
            [Violation(CLAUSE, "word", "refused", frozenset(), expected, "it is not")]
        )

    def candidates(self, case):
        return (Word(case.text[:n] + case.text[n + 1 :]) for n in range(len(case.text)))

    def confirm(self, case, violation):
        return "The word is one of the choices."

    def render(self, found):
        return new_finding(self.spec.id, self.part, found, str), "raise SystemExit(1)\n"


class WordSearch(Search):
    def __call__(self, texts):
        self.check(self.draws(20).drawn(texts, 1, lambda text, _: Word(text)))


class WordKind(Kind):
    case_type, clauses, arguments, search = Word, (CLAUSE,), ("words",), WordSearch

    def executors(self, spec, families, run):
        return [WordExecutor(run.target(spec))] if "admit" in families else []

    def size(self, case, violation):
        return (len(case.text),)


KIND = WordKind()
