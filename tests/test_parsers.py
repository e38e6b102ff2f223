"""Correct parsers pass, each clause about parsers catches a fault, and grammars write the calls."""

import json
import sys
from functools import partial

import jsonschema
import pytest
from chat_faults import SEEDED
from proxy import correct, proxy
from support import ROOT, conformance, execute, quick_run, seeded_script

from conformance.core.coverage import Coverage
from conformance.core.results import Cell, Provenance, Results, TargetInfo
from conformance.kinds.chat.case import Call
from conformance.kinds.chat.formats import FromGrammar, Style
from conformance.kinds.chat.judge import OF_REASONING, OF_TOOLS
from conformance.kinds.chat.kind import _by_class
from conformance.kinds.chat.route import TAGS
from conformance.targets.spec import locate
from conformance.worker.chat import Speaker, new_tokenizer, read_reply
from conformance.worker.parsers import Parsers

SUITES = "--suite=tools", "--suite=reasoning"


def by_parser(results, outcome):
    found = {}
    for cell in (cell for cell in results["cells"] if cell["parser"]):
        clauses = found.setdefault(cell["parser"], set())
        clauses.update([cell["clause"]] if cell["outcome"] == outcome else [])
    return found


def assert_correct_parsers_pass(folder, *options):
    done, results = quick_run(folder, "--target=seeded-chat", *SUITES, *options)
    assert (done.returncode, results["findings"]) == (0, [])
    due = {"json": {*OF_TOOLS}, "xml": {*OF_TOOLS}, "json_think": {*OF_REASONING}}
    assert by_parser(results, "pass") == due


def test_correct_parsers_pass_every_clause(tmp_path):
    assert_correct_parsers_pass(tmp_path)
    assert "| xml | pass | pass |" in (tmp_path / "matrix.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_correct_parsers_pass_at_standard_depth(tmp_path, seed):
    assert_correct_parsers_pass(tmp_path, "--depth=standard", f"--seed={seed}")


def test_each_fault_is_caught_by_its_clause(tmp_path):
    assert {*SEEDED.values()} == {*OF_TOOLS, *OF_REASONING}
    done, results = quick_run(tmp_path, "--target=seeded-chat:faulty", *SUITES)
    assert done.returncode == 1
    jsonschema.validate(results, json.loads((ROOT / "docs/results.schema.json").read_text()))
    failed = {k.removeprefix("json_"): v for k, v in by_parser(results, "fail").items()}
    due = {fault.__name__: {clause} for fault, clause in SEEDED.items()} | {"json": set()}
    for name in ("GatesAfterOneToken", "NeverGates"):  # the tool parser's grammar has that gate too
        due[name].add("reasoning.calls-survive")
    assert failed == due

    (finding,) = (each for each in results["findings"] if each["parser"] == "OneCallToADelta")
    script = tmp_path / finding["repro"]
    assert seeded_script(script).returncode == 1
    script.write_text(script.read_text().replace("'OneCallToADelta'", "'json'"))
    assert seeded_script(script).returncode == 0


def test_an_unknown_parser_is_named_with_the_choices(tmp_path):
    done = conformance("run", "--target=seeded-chat", *SUITES, "--parser=jsno", "--out", tmp_path)
    assert done.returncode == 2
    assert "has no parser 'jsno'; choose from json, json_think, xml" in done.stderr


def test_a_class_goes_by_the_name_that_is_most_like_its_own():
    classes = dict.fromkeys(("borrower", "qwen3_coder", "qwen3_xml"), "Qwen3Parser") | {"a": "B"}
    assert _by_class(classes) == [["a"], ["qwen3_coder", "qwen3_xml", "borrower"]]


@pytest.mark.parametrize(("asked", "gone"), [([], ["the parser is gone"]), (["a"], [])])
def test_a_parser_that_was_not_asked_for_is_not_gone(asked, gone):
    target = TargetInfo("e", "1", None, [], [], run=Provenance("", "", "", parsers=asked))
    cell = Cell("e", OF_TOOLS[0], "generated", "pass", 1, 0, None, layer="tool parser", parser="a")
    covered = Coverage({"tools": "quick"}, {OF_TOOLS[0]: ["tool parser a", "tool parser b"]})
    results = Results(1, True, "quick", 0, [target], [cell], [])
    assert [each.reason for each in covered.gone(results, "e", ["tools"])] == gone


@pytest.fixture(scope="module")
def built_in():
    parsers = Parsers(None)

    ask = partial(parsers.call_in, str(locate(TAGS)))

    return lambda name: FromGrammar(name, lambda *sent: ask("built_in_tag", name, *sent), ask)


def test_a_call_is_written_as_its_grammar_spells_it(built_in):
    turn = "So.", Call("f", {"a": [1], "b": "x y"}), Call("f", {})
    written = built_in("qwen_3_coder").write(turn, Style())
    first = "So.<tool_call>\n<function=f>\n<parameter=a>[1]</parameter><parameter=b>x y</parameter>"
    first += "\n</function>\n</tool_call>"
    assert written.text == first + "<tool_call>\n<function=f>\n\n</function>\n</tool_call>"
    assert written.call_ends == (len(first), len(written.text))


@pytest.mark.parametrize(("name", "is_open"), [("qwen_3_coder", True), ("qwen_3", False)])
def test_the_grammar_says_whether_a_text_has_two_readings(built_in, name, is_open):
    written = built_in(name).write((Call("f", {"a": 3}),), Style())
    assert built_in(name).reads_as(written, (Call("f", {"a": "3"}),), Style()) == is_open


def test_no_delta_splits_a_whole_marker_or_a_character():
    tokenizer = new_tokenizer(["<t>"])
    turn = {"says": [["é<m><t>", "<", "t>"]], "whole": ["<m>"], "cut": None, "deltas": [1]}
    speaker = Speaker(tokenizer, turn)
    deltas = speaker.deltas(0, speaker.verify(0, 0, range(99), None))
    assert tokenizer.batch_decode(deltas) == ["é", "<m>", "<t>", "<", "t", ">", "<eos>"]


def test_a_stream_is_joined_by_the_index_of_each_call():
    parts = [(0, "f", "{"), (1, "g", "[]"), (0, None, "}")]
    calls = ([{"index": n, "function": {"name": f, "arguments": a}}] for n, f, a in parts)
    chunks = ({"choices": [{"index": 0, "delta": {"tool_calls": each}}]} for each in calls)
    (choice,) = read_reply(200, "".join(f"data: {json.dumps(c)}\n\n" for c in chunks))["choices"]
    assert [(c["name"], c["arguments"]) for c in choice["calls"]] == [("f", "{}"), ("g", "[]")]


def calling(has_a_grammar):
    """A server whose model calls a tool, unless it is pushed to stop and no mask keeps it going."""

    def answer(body, forward):
        if "tools" not in body:
            return correct(body, forward)
        function = {"name": "report", "arguments": '{"ok": true}'}
        message, finish = {"tool_calls": [{"index": 0, "id": "a", "function": function}]}, "stop"
        if body["max_tokens"] < 9:
            message, finish = {}, "length"
        elif body["logit_bias"] and not has_a_grammar:
            message = {"content": ""}
        key = "delta" if body["stream"] else "message"
        reply = json.dumps({"choices": [{"index": 0, key: message, "finish_reason": finish}]})
        return 200, (f"data: {reply}\n\n" if body["stream"] else reply).encode()

    return answer


def test_a_live_server_has_to_hold_a_model_to_a_forced_call(tmp_path, llama):
    with proxy(llama, calling(False)) as faulty, proxy(llama, calling(True)) as sound:
        done, results = quick_run(tmp_path / "sound", f"--target={sound}", "--suite=tools")
        passed = {cell["clause"] for cell in results["cells"] if cell["outcome"] == "pass"}
        reachable = "choice-honoured", "calls-parse", "stream-agrees", "cut-is-reported"
        assert (done.returncode, passed) == (0, {f"tools.{each}" for each in reachable})

        done, results = quick_run(tmp_path, f"--target={faulty}", "--suite=tools")
        (finding,) = results["findings"]
        assert (done.returncode, finding["cause"]) == (1, "no-call: pushes-stop")
        script = sys.executable, tmp_path / finding["repro"]
        assert execute(*script).returncode == 1
        assert execute(*script, sound.partition("@")[2]).returncode == 0
