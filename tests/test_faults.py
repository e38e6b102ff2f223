"""Root causes, titles and short scripts, on the real libraries and the baseline's cases."""

import dataclasses
import re
from contextlib import ExitStack, suppress
from itertools import permutations
from statistics import median

from support import EOS, ROOT, SMALL, campaign_on, reduced

from conformance.core.constraint import Json
from conformance.core.errors import UnavailableError
from conformance.core.operations import MatcherCase, Op
from conformance.kinds.kernel import direct_script as of_kernels
from conformance.kinds.matcher.scripts import drafts
from conformance.report.faults import faults
from conformance.runner.baseline import BaselineFile
from conformance.targets import Spec, starting

LIBRARIES = "xgrammar", "llguidance", "outlines-core"
ENTRIES = BaselineFile.load(ROOT / "reports/baseline.json").entries
# By a piece of each cause. Model-labelled from xgrammar's source; any other cause stands alone.
ROOT_CAUSES = {
    "siblings": ["beside-"],
    "unsupported": [
        *("output: contains", "dependencies", "dependentRequired", "dynamic-ref", ": if"),
        *("output: not$", "uniqueItems", "with-contains"),
    ],
    "raw pattern": ["(class|dot|escape|not-json), pattern"],
    "key trie": ["additionalProperties, (escape|not-json), properties"],
    "key trie beyond ASCII": ["additionalProperties, non-ascii"],
    "special tokens": ["^allowed: text-fits"],
    "length": [", length(?!.*tag:gemma)"],  # a model's format has a converter of its own
    "class bounds": ["class, long-token"],
    "tokens under repeat": ["tag:repeat.*, token$"],
    "class operator": ["operator-in-class"],
    "required": ["required-undeclared"],
    "recursive root": [r"\$ref, long-token", "recursion"],
    "length beside": ["format, m..Length", "maxLength, pattern"],
    "multipleOf": ["multipleOf"],
}


def explained(campaign, entry):
    violations = campaign.replay(entry.case, entry.clause)
    violation = min(violations, key=lambda each: each.cause != entry.cause)
    found = campaign.explain(campaign.confirm(entry.case, violation))
    return found, campaign.render(found)


def check_the_grouping(findings):
    def root_cause(finding):
        patterns = ((name, "|".join(pieces)) for name, pieces in ROOT_CAUSES.items())
        return next(
            (name for name, each in patterns if re.search(each, finding.cause)), finding.cause
        )

    pairs = {(root_cause(each), each.fault) for each in findings}
    assert len(pairs) == len({cause for cause, _ in pairs}) == len({fault for _, fault in pairs})
    worst = [each.title for each in faults(findings)]
    assert worst[0] == "`token_dispatch` inside `repeat` crashes the process"
    assert "`maxLength` lets raw control characters into a string" in worst[:4]
    warned = [each for each in findings if each.is_warned_of]
    assert any("ignoring multipleOf" in each.stderr for each in warned)
    assert all(each.title.endswith("with only a warning") for each in warned)


def is_right(campaign, found, faulty):
    """Another library's case counts only where this one allows or refuses the output rightly."""
    with suppress(UnavailableError):
        if not campaign.replay(found.case, found.violation.clause):
            result = campaign.executor.recheck(found.case)
            is_judged = not found.case.decodes or "mask.sound" in result.held
            return (
                is_judged
                and not result.violations
                and campaign.executor.plays_like(faulty.executor, found.case)
            )
    return False


def test_findings_group_by_root_cause_and_their_scripts_tell_faulty_from_correct():
    """One test, since the libraries take longer to start than all of this."""
    with ExitStack() as workers:
        started = starting.start(list(map(Spec.parse, LIBRARIES)), False, workers, starting.quietly)
        targets = {each.spec.name: each for each in started}
        campaigns = {name: campaign_on(target) for name, target in targets.items()}
        own = {
            name: [
                explained(campaigns[name], e)
                for e in ENTRIES
                if e.target == name and isinstance(e.case, MatcherCase)
            ]
            for name in LIBRARIES
        }
        check_the_grouping([rendered.finding for _, rendered in own["xgrammar"]])
        for name in LIBRARIES:
            assert median(rendered.script.count("\n") for _, rendered in own[name]) <= 20

        ran = dict.fromkeys(LIBRARIES, 0)
        for faulty, correct in permutations(LIBRARIES, 2):
            for found, _ in own[faulty]:
                if campaigns[correct].executor.affords(found.case) and is_right(
                    campaigns[correct], found, campaigns[faulty]
                ):
                    for script in drafts(targets[correct], found.case, found.violation, ""):
                        assert targets[correct].status_of(script, 30) == 0, script
                        ran[correct] += 1
        assert min(ran.values()) >= 10, ran


def test_a_kernels_faults_are_one_for_each_cure_and_a_correct_kernel_passes_their_scripts(
    start_kernel,
):
    campaign = campaign_on(cpp := start_kernel("xgrammar", "cpp"))
    found = [explained(campaign, e) for e in ENTRIES if (e.target, e.kernel) == ("xgrammar", "cpp")]
    grouped = faults(rendered.finding for _, rendered in found)
    assert [len(each.findings) for each in grouped] == [3, 3, 1, 1]
    assert grouped[0].title.endswith(
        "outside the logits, given a width that is not a multiple of 32"
    )
    assert "covers only 32 tokens" in grouped[2].finding.stderr
    assert max(rendered.script.count("\n") for _, rendered in found) <= 30

    correct = dataclasses.replace(cpp, name="torch", profile=cpp.worker.profile.kernels["torch"])
    for each, _ in (pair for pair in found if pair[0].violation.symptom != "tail-unmasked"):
        script = of_kernels.draft(correct, each.case, each.violation, "")
        assert cpp.worker.status_of(script, 60) == 0, script


def test_a_case_shrinks_towards_the_ordinary(start):
    xgrammar = start("xgrammar")

    def shrunk(schema, output):
        ops = (Op("decode", tokens=(*output, EOS)),)
        case, _ = reduced(xgrammar, MatcherCase(SMALL, (EOS,), "tokenizer", Json(schema), ops))
        return case.constraint.schema, bytes(case.ops[0].tokens[:-1])

    # A key may be named like a word of the schema.
    keyed = {"type": "object", "required": ["object"]}
    assert shrunk(keyed, b"{}") == (keyed | {"required": ["name"]}, b"{}")
    number, string = {"type": "number"}, {"type": "string"}
    assert shrunk({"type": "integer", "multipleOf": 0.3}, b"4") == (
        number | {"multipleOf": 5},
        b"7",
    )
    assert shrunk(string | {"maxLength": 1}, b'"\0"') == (string | {"maxLength": 10}, b'"a\tb"')
    assert shrunk(string | {"pattern": "^\\W$"}, b'"\\""')[0] == string | {"pattern": "^.+$"}
