"""From a call and what it left in memory to violations. Nothing here touches a kernel itself."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.check_result import CheckResult, Obstacle
from ...core.contract import KEEPS_WORKING
from ...core.violation import Observed, Violation, bits_at, places_in
from ...targets.transcript import Applied, Died, KernelProfile
from .case import KernelCase
from .reference import Array, bitmask_memory, departures, logits_memory, rows_of, unpacked
from .traits import FORMS, traits_of

EXACT, IN_BOUNDS, LAYOUT = "kernel.exact", "kernel.in-bounds", "kernel.layout-honoured-or-refused"
TAIL, AGREE = "kernel.tail-masked", "kernel.backends-agree"

EAGER = "torch.compile fell back to eager"


def has_places(violation: Violation) -> bool:
    return violation.check not in ("alive", "declined")


def places_of(violation: Violation, case: KernelCase) -> Array:
    """Its evidence, in the form that `departures` gives."""
    places = places_in(violation.evidence[0].bits)
    if violation.symptom.startswith("writes"):
        return places
    return np.column_stack(divmod(places, case.logits.width))


@dataclass
class CallChecker:
    """A case, with the memory that the kernel is given."""

    case: KernelCase
    profile: KernelProfile

    def __post_init__(self) -> None:
        self.call, self.traits = self.case.as_call(), traits_of(self.case)
        self.logits = logits_memory(self.call, self.case.values)
        self.bitmask = bitmask_memory(self.call, self.case.words, self.case.tail)
        self.has_form = not self.traits.isdisjoint(FORMS)

    def judge(self, answer: Applied | Died) -> CheckResult:
        if isinstance(answer, Died):
            if answer.cause != "crash" and "long-rows" in self.traits:
                return CheckResult(timed_out=f"it {answer.detail}")  # a large case may be slow
            texts = "the call should return, or raise an error", f"the kernel {answer.detail}"
            return CheckResult([self._violation(LAYOUT, answer.cause, *texts, answer.stderr)])
        if answer.eager:
            return CheckResult(skipped=Obstacle("not-run", EAGER, "machine"))
        found = departures(self.call, (self.logits, self.bitmask), (answer.logits, answer.bitmask))
        after = np.frombuffer(answer.logits, self.logits.dtype)
        symptoms = [symptom for symptom, places in found.items() if len(places)]
        if answer.error:  # a refusal may come half-way through
            symptoms = [each for each in symptoms if each.startswith("writes")]
        elif {"writes-outside", "wrong-logit"}.intersection(symptoms):  # the rest follows from it
            symptoms = [each for each in symptoms if each != "past-vocab-size"]
        violations = [
            replace(
                self._violation(self._clause(each), each, *self._texts(each, found[each], after)),
                evidence=(Observed(each, self._bits(found[each])),),
            )
            for each in symptoms
        ]
        held = self._reached(refused=bool(answer.error)) - {each.clause for each in violations}
        result = CheckResult(violations, held, refused=answer.error)
        if answer.error:
            result.declined = [self._declined(answer.error)]
        else:  # refusing a call that it got wrong is a fix
            result.reached = dict.fromkeys([*found] if violations else [*found, "takes"], -1)
            for each in (each for each in found if each not in symptoms and len(found[each])):
                del result.reached[each]
        return result

    def pinpointed(self, violation: Violation, answer: Applied) -> Violation:
        """The violation, told by the places in its evidence alone."""
        after = np.frombuffer(answer.logits, self.logits.dtype)
        expected, observed = self._texts(violation.symptom, places_of(violation, self.case), after)
        return replace(violation, expected=expected, observed=observed)

    def _bits(self, places: Array) -> int:
        """The places are in memory, or pairs of a row and a column."""
        return bits_at(places if places.ndim == 1 else places @ [self.case.logits.width, 1])

    def _declined(self, error: str) -> Violation:
        texts = "the call should be handled, as on the earlier build", f"it is refused: {error}"
        about = KEEPS_WORKING, "declined", "refused", self.traits
        return Violation(*about, *texts, evidence=(Observed("takes"),))

    def _reached(self, refused: bool) -> set[str]:
        masked = not refused and bool(self.case.selected)
        reached = {
            EXACT: masked and not self.case.origin,
            IN_BOUNDS: not refused and self.profile.in_place,
            LAYOUT: self.has_form,
            TAIL: "wide-logits" in self.traits and bool(self.case.selected),
            AGREE: masked and bool(self.case.origin),
        }
        return {clause for clause, situation in reached.items() if situation}

    def _clause(self, symptom: str) -> str:
        if symptom == "tail-unmasked":
            return TAIL
        if symptom.startswith("writes") and not self._ruled_out():
            return IN_BOUNDS
        if self.case.origin and symptom == "wrong-logit":
            return AGREE
        return LAYOUT if self.has_form else EXACT

    def _ruled_out(self) -> str:
        docs = self.profile.ruled_out
        return "; ".join(dict.fromkeys(docs[each] for each in sorted(self.traits) if each in docs))

    def _violation(
        self, clause: str, symptom: str, expected: str, observed: str, stderr: str = ""
    ) -> Violation:
        check = "alive" if symptom in ("crash", "hang", "memory") else "memory"
        return Violation(
            clause,
            "real-mask" if clause == AGREE else check,
            symptom,
            self.traits,
            expected,
            observed,
            stderr=stderr,
            excuse=f"the docs rule it out ({docs})" if (docs := self._ruled_out()) else "",
        )

    def _texts(self, symptom: str, places: Array, after: Array) -> tuple[str, str]:
        """The expected and observed texts, for the first wrong place."""
        others = f", and {len(places) - 1:,} more like it" if len(places) > 1 else ""
        if symptom == "writes-mask":
            return "the mask should only be read", f"a word of its memory has changed{others}"
        if symptom == "writes-outside":
            value = self._number(after[places[0]])
            observed = f"{self._outside(int(places[0]))} is now {value}{others}"
            return "only the selected rows of the logits should be written", observed
        row, column = places[0].tolist()
        old, new = (
            rows_of(each, self.call["logits"])[row, column] for each in (self.logits, after)
        )
        if symptom == "tail-unmasked":
            due = "become -inf, since the mask has no bit for it"
        elif symptom == "past-vocab-size":
            due = f"stay {self._number(old)}, since `vocab_size` is {self.case.vocab_size}"
        elif unpacked(rows_of(self.bitmask, self.call["bitmask"])[row])[column]:
            due = f"stay {self._number(old)}, since its bit is 1"
        else:
            due = "become -inf, since its bit is 0"
        observed = f"it is {'still ' if old == new else ''}{self._number(new)}{others}"
        return f"{self.name(row, column)} should {due}", observed

    def _outside(self, place: int) -> str:
        marked = np.zeros(len(self.logits), bool)
        marked[place] = True
        if inside := np.argwhere(rows_of(marked, self.call["logits"])).tolist():
            return f"{self.name(*inside[0])}, in a row that is not selected,"
        distance = place - self.call["logits"]["offset"]
        return f"memory outside the view, at {distance:+,} elements from its start,"

    def name(self, row: int, column: int) -> str:
        return f"logits[{column if self.case.logits.order == 'flat' else f'{row}, {column}'}]"

    def _number(self, bits: int) -> str:
        if self.case.dtype == "float16":
            return str(np.uint16(bits).view(np.float16))
        shift = 16 if self.case.dtype == "bfloat16" else 0
        return str(np.uint32(int(bits) << shift).view(np.float32))
