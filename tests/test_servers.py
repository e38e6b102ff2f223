"""A real llama-server, on its own and behind a proxy that seeds faults."""

import json
import sys

import httpx
import jsonschema
import pytest
from proxy import chosen, proxy
from support import ROOT, conformance, execute, outcomes, quick_run

import conformance as package
from conformance.kinds.engine.server.target import MOST_REQUESTS
from conformance.targets.http.tiny_server import llama_server

KEY = "sk-very-secret-key"


def test_the_control_token_fault_and_the_ignore_eos_abort_are_found(tmp_path, needs_llama):
    done, results = quick_run(tmp_path, "--target=llamacpp", "--suite=special", "--suite=finish")
    jsonschema.validate(results, json.loads((ROOT / "docs/results.schema.json").read_text()))
    assert (done.returncode, "Is llamacpp affected? Yes." in done.stdout) == (1, True)
    assert [(each["clause"], each["cause"]) for each in results["findings"]] == [
        ("finish.options-survive", "crash: ignore-eos"),
        ("special.never-text", "control-as-text"),
    ]
    for finding in results["findings"]:
        script = execute(sys.executable, tmp_path / finding["repro"])
        assert script.stdout.endswith("The fault is present.\n"), script.stderr
        assert (
            conformance("replay", tmp_path / finding["case"], "--target=llamacpp").returncode == 1
        )


@pytest.mark.parametrize("api", ["openai", "llamacpp"])
def test_a_running_server_is_tested_from_outside_and_left_running(tmp_path, llama, api):
    done, results = quick_run(tmp_path, f"--target={api}@{llama}", "--json")
    assert json.loads(done.stdout) == results
    (target,), cells = results["targets"], outcomes(results, f"{api}@{llama}")
    assert all(str(stop) in target["notes"][-1] for stop in (261, 262, 263, 265))
    for clause in ("stop.masked-until-complete", "stop.allowed-when-complete"):
        assert cells[clause] == "pass"
    for name in ("length-is-reported", "stream-agrees", "cancel-is-clean"):
        assert cells[f"finish.{name}"] == "pass"
    assert cells["finish.stop-string-is-reported"] == {"openai": "fail", "llamacpp": "pass"}[api]
    assert cells["trigger.enforced-after"] == {"openai": "unsupported", "llamacpp": "pass"}[api]
    assert [cell for cell in results["cells"] if cell["gap"]] == []
    assert cells["finish.options-survive"] == cells["admit.bad-input-refused"] == "not-run"
    assert "--allow-crash" in str(target["answer"]["unchecked"])
    assert httpx.get(f"{llama}/health", trust_env=False).is_success


def test_a_fault_is_found_although_no_drawn_case_reaches_it(tmp_path, llama):
    _, results = quick_run(tmp_path, f"--target=openai@{llama}", "--suite=finish", "--seed=2")
    assert outcomes(results, f"openai@{llama}")["finish.stop-string-is-reported"] == "fail"


def test_with_the_flag_a_probe_may_take_it_down(tmp_path, needs_llama):
    with llama_server() as (url, process, _):
        _, results = quick_run(
            tmp_path, f"--target=openai@{url}", "--suite=finish", "--allow-crash"
        )
        assert process.wait(10) < 0
    cells = outcomes(results, f"openai@{url}")
    assert (cells["finish.options-survive"], cells["finish.length-is-reported"]) == ("fail", "pass")


def test_without_llama_server_it_says_how_to_get_it(tmp_path):
    done = conformance("run", "--target=llamacpp", "--out", tmp_path, PATH="")
    assert (done.returncode, "conda-forge" in done.stderr) == (2, True)


def leaks(body, forward):
    status, reply = forward(body)
    if body.get("logit_bias", {}).get("263") == 100 and "response_format" in body:
        chosen(reply).update(message={"content": '{"a":"'}, finish_reason="stop")
    return status, reply


def hides_the_limit(body, forward):
    status, reply = forward(body)
    if "response_format" in body:
        chosen(reply).update(finish_reason="stop")
    return status, reply


def streams_otherwise(body, forward):
    status, reply = forward(body)
    return status, reply.replace(b'"length"', b'"stop"') if isinstance(reply, bytes) else reply


def ignores_schemas(body, forward):
    return forward({name: value for name, value in body.items() if name != "response_format"})


@pytest.mark.parametrize(
    ("fault", "clause"),
    [
        (leaks, "stop.masked-until-complete"),
        (hides_the_limit, "finish.length-is-reported"),
        (streams_otherwise, "finish.stream-agrees"),
        (ignores_schemas, "admit.enforced-or-refused"),
    ],
)
def test_each_fault_is_caught_by_its_clause(tmp_path, llama, fault, clause):
    with proxy(llama, fault) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite", clause.partition(".")[0])
        (finding,) = (each for each in results["findings"] if each["clause"] == clause)
        assert results["targets"][0]["answer"]["affected"] == "yes"
        assert execute(sys.executable, tmp_path / finding["repro"]).returncode == 1
    assert (
        execute(sys.executable, tmp_path / finding["repro"], llama, "--allow-crash").returncode == 0
    )
    assert execute(sys.executable, tmp_path / finding["repro"]).returncode == 2


def ignores_bias(body, forward):
    return forward(body | {"logit_bias": {}})


def refuses_bias(body, forward):
    refusal = 400, {"error": {"message": "no logit_bias while speculating"}}
    return refusal if "logit_bias" in body else forward(body)


def refuses_bias_and_leaks(body, forward):
    """With vLLM's `return_token_ids` and `stop_token_ids`."""
    status, reply = refuses_bias(body | {"logprobs": True, "top_logprobs": 1}, forward)
    steps = (chosen(reply).get("logprobs") or {}).get("content") or []
    for place, step in enumerate(steps):
        if step["id"] in body.get("stop_token_ids", ()):
            message = {"content": "".join(e["token"] for e in steps[:place]).lstrip("`json")}
            choice = {"message": message, "finish_reason": "stop", "stop_reason": step["id"]}
            return status, {"choices": [choice]}
    return status, reply


@pytest.mark.parametrize("fault", [ignores_bias, refuses_bias])
def test_a_server_that_cannot_be_steered_never_passes(tmp_path, llama, fault):
    with proxy(llama, fault) as target:
        done, results = quick_run(tmp_path, "--target", target)
    assert set(outcomes(results, target).values()) == {"not-run", "unsupported"}
    assert (done.returncode, results["targets"][0]["answer"]["affected"]) == (2, "unknown")
    assert all(cell["gap"] for cell in results["cells"] if cell["outcome"] == "not-run")
    assert "`logit_bias`" in done.stdout.rpartition("No verdict")[2]


def sends_null_reasons_and_no_usage(body, forward):
    status, reply = hides_the_limit(
        body | {"response_format": body.get("response_format", {})}, forward
    )
    if choice := chosen(reply):
        choice["stop_reason"] = reply["usage"] = None
    return status, reply


def test_a_cut_that_a_gateway_hides_is_not_taken_for_a_leak(tmp_path, llama):
    with proxy(llama, sends_null_reasons_and_no_usage) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite=stop", "--suite=finish")
    assert {each["clause"] for each in results["findings"]} == {
        "finish.length-is-reported",
        "finish.stop-string-is-reported",
        "finish.stream-agrees",  # since it leaves streams alone
    }


def test_a_leak_that_ends_in_an_error_does_not_pass(tmp_path, llama):
    def validates(body, forward):
        status, reply = leaks(body, forward)
        cut = chosen(reply).get("message") == {"content": '{"a":"'}
        return (500, {"error": "invalid JSON"}) if cut else (status, reply)

    with proxy(llama, validates) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite=stop")
    answer = results["targets"][0]["answer"]
    assert (answer["affected"], "263" in str(answer["unchecked"])) == ("unknown", True)


def test_without_a_bias_a_token_of_its_own_output_shows_a_leak(tmp_path, llama):
    with proxy(llama, refuses_bias_and_leaks) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite=stop")
    assert [each["clause"] for each in results["findings"]] == ["stop.masked-until-complete"]


def test_requests_are_bounded_and_a_busy_server_is_waited_for(llama, monkeypatch):
    sent = []

    def busy_at_times(body, forward):
        sent.append(body)
        return (429, b"slow down", ("Retry-After", "0")) if len(sent) % 7 == 0 else forward(body)

    monkeypatch.setitem(MOST_REQUESTS, "quick", 350)
    with proxy(llama, busy_at_times) as target:
        answer = package.probe(target, depth="quick")
    assert 300 < len(sent) <= 350
    assert sent[6] == sent[7]
    assert answer.affected != "no"
    assert "the limit of 350 requests was reached" in answer.unchecked


def test_the_key_reaches_the_server_and_no_report(tmp_path, needs_llama):
    with llama_server("--api-key", KEY) as (url, _, _):
        arguments = f"--target=openai@{url}", "--suite=special"
        done, results = quick_run(tmp_path, *arguments, CONFORMANCE_API_KEY=KEY)
        script = tmp_path / results["findings"][0]["repro"]
        assert execute(sys.executable, script, CONFORMANCE_API_KEYS=f"{url}={KEY}").returncode == 1
    written = (path.read_text() for path in tmp_path.rglob("*.*"))
    assert not any(KEY in text for text in (done.stdout, done.stderr, *written))
