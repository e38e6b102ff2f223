"""A correct engine passes, each engine clause catches a fault, and a misfit is never a finding."""

import json
import sys
from itertools import pairwise

import jsonschema
import pytest
from engine_faults import SEEDED
from support import (
    ROOT,
    campaign_on,
    conformance,
    execute,
    findings,
    outcomes,
    quick_run,
    seeded_script,
)

from conformance.campaign.stored import CaseFile
from conformance.core import files
from conformance.core.constraint import Json, Raw, Regex
from conformance.core.constraint.pattern import Dot, Repeat, Text
from conformance.core.contract import ENGINE_CLAUSES, family
from conformance.kinds.chat.judge import CONTENT, OF_TOOLS, PAIRED, THOUGHT_STREAM
from conformance.kinds.engine.case import (
    END_THINK,
    EOS,
    LONGEST,
    SPECIAL,
    Request,
    Scenario,
    plain_scenario,
)
from conformance.kinds.engine.frontends import for_a_server
from conformance.kinds.engine.judge import judge
from conformance.kinds.registry import AnyCase
from conformance.targets import Spec
from conformance.targets.transcript import Reply
from conformance.worker.model import ScriptedModel

# The servers' tests and the parsers' seed the rest.
IN_PROCESS = {*ENGINE_CLAUSES} - {
    "finish.stream-agrees",
    *OF_TOOLS,
    CONTENT,
    THOUGHT_STREAM,
    PAIRED,
}


def test_every_engine_clause_has_a_seeded_fault():
    assert {clauses[0] for clauses in SEEDED.values()} >= IN_PROCESS


def test_a_correct_engine_passes_every_clause(tmp_path):
    done, results = quick_run(tmp_path, "--target=seeded-engine")
    assert (done.returncode, results["findings"]) == (0, [])
    assert {cell["outcome"] for cell in results["cells"]} == {"pass"}
    assert {cell["clause"] for cell in results["cells"]} >= IN_PROCESS
    assert {cell["layer"] for cell in results["cells"]} == {"engine"}
    assert results["targets"][0]["libraries"] == {"seeded": "1.0"}


@pytest.mark.parametrize("suite", dict.fromkeys(family(each[0]) for each in SEEDED.values()))
def test_each_fault_is_caught_by_its_clause(tmp_path, suite, start):
    faults = {f"seeded-engine:{name}": c for name, c in SEEDED.items() if family(c[0]) == suite}
    done, results = quick_run(tmp_path, f"--suite={suite}", *(f"--target={t}" for t in faults))
    assert done.returncode == 1
    jsonschema.validate(results, json.loads((ROOT / "docs/results.schema.json").read_text()))

    correct = campaign_on(start("seeded-engine"))
    for target, clauses in faults.items():
        assert {finding["clause"] for finding in findings(results, target)} == {*clauses}
        finding = findings(results, target)[0]
        assert finding["blame"]["side"] == "wiring"

        script = seeded_script(tmp_path / finding["repro"])
        assert (script.returncode, script.stdout[-22:]) == (1, "The fault is present.\n")
        source = (tmp_path / finding["repro"]).read_text()
        fixed = source.replace(f"select({target.partition(':')[2]!r})", "select('Engine')")
        (tmp_path / "fixed.py").write_text(fixed)
        assert seeded_script(tmp_path / "fixed.py").returncode == 0

        stored = files.load(tmp_path / finding["case"], CaseFile[AnyCase], "case")
        assert correct.replay(stored.case, stored.clause) == []


@pytest.mark.parametrize("is_gated", [False, True])
def test_a_leak_that_one_family_finds_blocks_the_pass_of_another(tmp_path, is_gated):
    leaky = next(name for name, c in SEEDED.items() if c[0] == "stop.masked-until-complete")
    target = f"seeded-engine:{leaky}"
    options = f"--target={target}", *([f"--against={target}"] if is_gated else [])
    _, results = quick_run(tmp_path, "--suite=stop", "--suite=finish", *options)
    assert outcomes(results, target)["finish.stop-means-valid"] == "not-run"


def test_an_engines_finding_replays_and_can_be_known(tmp_path):
    target, baseline = "--target=seeded-engine:BonusIsUnmasked", f"--baseline={tmp_path}/known.json"
    _, results = quick_run(tmp_path, "--suite=draft", target, baseline, "--update-baseline")
    assert conformance("replay", tmp_path / results["findings"][0]["case"], target).returncode == 1
    script = tmp_path / results["findings"][0]["repro"]
    script.write_text(script.read_text().replace("'BonusIsUnmasked'", "'RefusesEveryConstraint'"))
    assert execute(sys.executable, script).returncode == 2  # which is not to say that it is fixed
    done, results = quick_run(tmp_path, "--suite=draft", target, baseline)
    assert (done.returncode, {each["in_baseline"] for each in results["findings"]}) == (0, {True})


@pytest.mark.parametrize(("level", "status"), [("MUST", 0), ("SHOULD", 1)])
def test_a_fault_that_became_a_clean_refusal_is_fixed(tmp_path, level, status):
    requests = Request((*b"a", EOS), Regex(Text("a"))), Request((*b"1", EOS), Json({"const": 1}))
    stored = CaseFile(1, "admit.order-independent", "", Scenario(requests, in_turn=True), level)
    files.save(tmp_path / "case.json", stored)
    done = conformance(
        "replay", tmp_path / "case.json", "--target=seeded-engine:RefusesASecondKind"
    )
    assert (done.returncode, "SHOULD" in done.stdout) == (status, True)


def test_a_case_for_a_frontend_that_skips_validation_goes_over_grpc():
    path = ROOT / "tests/format1/cases/simulated-frontend.json"
    (request,) = files.load(path, CaseFile[AnyCase], "case").case.requests
    assert request.grpc


def test_a_server_gets_each_admission_over_each_route():
    fitted = for_a_server([plain_scenario("regex")], ("http", "grpc"), ("admit.choice-is-literal",))
    routes = [[(each.grpc, each.tool_call) for each in one.requests] for one in fitted]
    assert routes == [[(False, False)], [(True, False)], [(False, True), (True, False)]]


@pytest.mark.parametrize("name", ["vllm", "vllm-rs", "vllm-serve"])
def test_a_targets_name_is_not_taken_for_a_package(name):
    assert Spec.parse(f"{name}==0.36.0").distribution == "vllm"


def test_no_bias_or_penalty_reorders_the_scripted_logits():
    model = ScriptedModel([{"script": [5], "lures": [[0, 7], [0, 6]]}])
    (row,) = model.logits(0, 0, 1, 9)
    order = sorted(range(9), key=row.__getitem__, reverse=True)[:4]
    assert order == [7, 6, 5, 0]
    for better, worse in pairwise(map(row.__getitem__, order)):
        assert 2 * better - 100 - 2 * LONGEST - 2 > worse + 100 + 2 * LONGEST + 2


@pytest.mark.parametrize("variant", ["Moved", "MovedWhereConstraintsGo"])
def test_a_release_whose_internals_moved_gives_no_verdict(tmp_path, variant):
    target = f"--target=seeded-engine:{variant}"
    done = conformance("run", "--depth=quick", "--suite=draft", target, "--out", tmp_path)
    assert done.returncode == 2
    assert "adapter does not support this release" in " ".join((done.stdout + done.stderr).split())
    assert not (tmp_path / "findings").exists()


def violation_in(request, *tokens, finish="stop", **settings):
    reply = Reply(list(tokens), finish, bytes(t for t in tokens if t < 256).decode())
    return next(iter(judge(Scenario((request,), **settings), [reply], None).violations), None)


@pytest.mark.parametrize(
    ("schema", "output", "cause"),
    [
        ({"type": "integer", "minimum": 10}, b"1", "range"),
        ({"minimum": 10}, b"1", "untyped"),
        ({"not": {"enum": [1]}}, b"1", "not"),
        ({"type": "object", "propertyNames": {"enum": ["a"]}}, b'{"b":1}', "propertyNames"),
    ],
)
def test_an_ignored_keyword_is_named_and_not_taken_for_a_leak(schema, output, cause):
    violation = violation_in(Request((*output, EOS), Json(schema)), *output, EOS)
    assert (violation.clause, violation.traits) == ("admit.enforced-or-refused", {cause})


def test_an_unsatisfiable_constraint_is_no_witness():
    assert violation_in(Request((*b"1", EOS), Json({"not": {}})), *b"1", EOS) is None


def test_a_librarys_fault_does_not_hide_one_in_the_wiring():
    def blocked(pattern, **settings):
        return violation_in(Request((*b"a", EOS), Regex(pattern)), *b"b", EOS, **settings)

    assert not blocked(Dot()).explains(blocked(Text("a"), drafts=1))
    assert blocked(Text("a")).explains(blocked(Dot(), drafts=1))

    def leak(constraint, stop):
        request = Request((*b'"abc"', EOS), constraint, adversarial_tokens=((0, stop),))
        return violation_in(request, stop, stop_ids=(SPECIAL,))

    as_text = leak(Regex(Repeat(Dot(), 1, None)), EOS)
    assert not as_text.explains(leak(Json({"type": "string"}), SPECIAL))


A, AB, BROKEN = Regex(Text("a")), Regex(Text("ab")), Raw("regex", (("(", 1),))


@pytest.mark.parametrize(
    ("request_", "reply", "symptom"),
    [
        (Request((*b"ax", EOS), AB), Reply([*b"a", EOS], "stop", "a"), "invalid"),
        (Request((*b"ax", EOS), AB), Reply([*b"ab"], "crash", error="Oops: x"), "crash"),
        (Request((*b"a", EOS), BROKEN), Reply([*b"a"], "crash", error="Oops: x"), "crash"),
        (Request((*b"a", EOS), BROKEN), Reply([], None), "unfinished"),
        (Request((*b"ab", EOS), AB, cancel_at=1), Reply([97], "crash", cancelled=True), "crash"),
        (Request((*b"a", EOS, 0), A), Reply([*b"a", EOS], "abort", "a"), "stop-misreported"),
        (Request((*b"a", EOS), A, ignore_eos=True), Reply([*b"a", EOS], None), "unfinished"),
        (
            Request((*b"ab", EOS), AB, stop_string="b"),
            Reply([*b"ab", EOS], "stop", "a"),
            "stop-string-hidden",
        ),
    ],
)
def test_a_wrong_ending_counts_however_the_reply_came_to_it(request_, reply, symptom):
    result = judge(Scenario((request_,)), [reply], None)
    assert [each.symptom for each in result.violations] == [symptom]


@pytest.mark.parametrize(
    ("request_", "reply", "reasoning"),
    [
        (
            Request((200, END_THINK, 97, EOS), A),
            Reply([200, END_THINK, 97, EOS], "stop", "\ufffd</think>a"),
            "gated",
        ),
        (Request((97, EOS, 98), min_tokens=3), Reply([97, 0, 98], "length", "a\0b"), None),
        (Request((34, SPECIAL), Json({"type": "string"})), Reply([34, 32], "length", '" '), None),
        (Request((97, EOS), A), Reply([], "refused"), None),
    ],
)
def test_what_a_correct_engine_replies_is_no_finding(request_, reply, reasoning):
    assert judge(Scenario((request_,), reasoning=reasoning), [reply], None).violations == []


def test_an_engine_that_fails_in_either_order_passes_in_neither():
    scenario = Scenario((Request((*b"ab", EOS), AB),) * 2, in_turn=True)
    crash, refusal = Reply([97], "crash", error="Oops: x"), Reply([], "refused")
    result = judge(scenario, [crash, crash], [crash])
    assert (result.held, {each.symptom for each in result.violations}) == (set(), {"crash"})
    (violation,) = judge(scenario, [refusal, Reply([], "crash")], [refusal]).violations
    assert (violation.clause, violation.level) == ("admit.order-independent", "MUST")
