"""By default a probe leaks no key, risks no server, and says no only on evidence."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing, suppress

import httpx
import msgspec
import pytest
from proxy import (
    EOS,
    OTHER_STOP,
    SIZE,
    STOPS,
    bias_of,
    correct,
    is_constrained,
    proxy,
    refuses_constraints,
    says,
)
from support import campaign_on, conformance, quick_run, serving

from conformance.core import vocabulary
from conformance.core.constraint import Json
from conformance.core.errors import UsageError
from conformance.core.results import Results
from conformance.core.vocabulary import Model
from conformance.kinds.engine import case as engine
from conformance.kinds.engine.case import Request, Scenario
from conformance.kinds.engine.server.answer import add_answers
from conformance.kinds.engine.server.target import Server
from conformance.targets import Spec
from conformance.targets.http.tiny_server import write_model

KEY = "sk-very-secret-key"
NO_SIZE = {"/v1/models": lambda _: (200, {"data": [{"id": "tiny"}]})}


def server_of(target, models=(), allow_crash=False, sole=False):
    return Server(Spec.parse(target), models, 1000, allow_crash=allow_crash, sole=sole)


def survey_of(*arguments, **more):
    with closing(server_of(*arguments, **more)) as server:
        return server.capabilities


@pytest.mark.parametrize("api", ["openai", "llamacpp"])
@pytest.mark.parametrize(
    ("variables", "second", "sent", "message"),
    [
        ({"OPENAI_API_KEY": KEY, "LLAMA_API_KEY": KEY}, False, None, "in CONFORMANCE_API_KEY "),
        ({"CONFORMANCE_API_KEY": KEY}, False, KEY, "the key in CONFORMANCE_API_KEY "),
        ({"CONFORMANCE_API_KEY": KEY}, True, None, "set CONFORMANCE_API_KEYS to 'URL=KEY'"),
        ({"CONFORMANCE_API_KEYS": f"URL0=a URL/v1={KEY}=="}, True, f"{KEY}==", "not accept"),
    ],
)
def test_a_server_gets_only_its_own_key(tmp_path, api, variables, second, sent, message):
    seen = set()
    with serving(lambda request, _: seen.add(request.headers["Authorization"]) or (401, {})) as url:
        targets = [f"--target={api}@{url}", *["--target=openai@http://127.0.0.1:1"] * second]
        variables = {name: value.replace("URL", url) for name, value in variables.items()}
        done = conformance("run", *targets, "--jobs=1", "--out", tmp_path, **variables)
    assert (done.returncode, seen) == (2, {sent and f"Bearer {sent}"})
    assert message.replace("URL", url) in done.stderr


def test_a_key_follows_no_redirect(monkeypatch):
    seen = []
    monkeypatch.setenv("CONFORMANCE_API_KEY", KEY)
    with (
        serving(lambda *request: seen.append(request)) as elsewhere,
        serving(lambda *_: (307, b"", ("Location", elsewhere))) as url,
        pytest.raises(UsageError, match="no redirect is followed"),
    ):
        survey_of(f"openai@{url}", sole=True)
    assert seen == []


def tokenizes(body):
    return 200, {"tokens": [1, 2, EOS, 198] if "messages" in body else [OTHER_STOP]}


@pytest.mark.parametrize(
    ("source", "found"),
    [("nothing", []), ("tokenizer", STOPS[:3]), ("model", STOPS), ("flag", STOPS)],
)
def test_no_id_outside_the_vocabulary_is_sent_unasked(llama, tmp_path, source, found):
    outside = []

    def refuses_unknown_ids(body, forward):
        outside.extend(beyond := [token for token in bias_of(body) if token >= SIZE])
        return (400, {"error": "out of vocabulary"}) if beyond else forward(body)

    write_model(tmp_path / "tiny.gguf")
    models = [vocabulary.load(Model(str(tmp_path / "tiny.gguf")))] if source == "model" else []
    routes = NO_SIZE | ({"/tokenize": tokenizes} if source == "tokenizer" else {})
    with proxy(llama, refuses_unknown_ids, routes=routes) as target:
        capabilities = survey_of(target, models, allow_crash=source == "flag")
    assert (sorted(capabilities.stop_ids), bool(outside)) == ([*found], source == "flag")
    assert ("--allow-crash to try ids from 256 up" in str(capabilities.doubts)) == (not found)


@pytest.mark.parametrize("named", [True, False])
def test_a_stop_id_that_is_no_candidate_is_found_or_missed_aloud(llama, named):
    def ends_its_turn(body, forward):
        if bias_of(body).get(5) == 100:
            return says("")
        if body["max_tokens"] == 128 and EOS not in bias_of(body):
            return says("1", stop_reason=EOS if named else None)
        return forward(body)

    with proxy(llama, ends_its_turn, routes=NO_SIZE) as target:
        capabilities = survey_of(target)
    assert (EOS in capabilities.stop_ids, "was not found" in str(capabilities.doubts)) == (
        named,
        not named,
    )


@pytest.mark.parametrize("good", [1, 2, 5, 30])
@pytest.mark.parametrize("failure", [(500, {"error": "dead"}), (200, {"error": "dead"})])
def test_a_server_that_begins_to_fail_everything_is_left_alone(llama, good, failure):
    sent = []

    def fails(body, forward):
        sent.append(body)
        return failure if len(sent) > good else forward(body)

    with proxy(llama, fails) as target, pytest.raises(UsageError, match="fails a plain request"):
        survey_of(target)
    assert len(sent) <= good + 3


@pytest.mark.parametrize(
    ("leaking", "advice"),
    [([OTHER_STOP], '`logit_bias` of {"263": -100}'), (STOPS, None)],
)
def test_a_ban_is_advised_only_if_a_reply_can_still_end(llama, tmp_path, leaking, advice):
    def leaks(body, forward):
        pushed = any(bias_of(body).get(token) == 100 for token in leaking)
        return says('{"a":"') if pushed and is_constrained(body) else forward(body)

    with proxy(llama, leaks) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite=stop")
    (trouble,) = results["targets"][0]["answer"]["troubles"]
    assert advice in trouble["fix"] if advice else "logit_bias" not in trouble["fix"]


def test_a_schema_that_does_not_compile_has_its_own_advice(llama, tmp_path):
    def cannot_compile(body, forward):
        return says("") if "Length" in json.dumps(body) else correct(body, forward)

    with proxy(llama, cannot_compile) as target:
        _, results = quick_run(tmp_path, "--target", target, "--suite=stop", "--suite=admit")
    assert {each["cause"].partition(":")[0] for each in results["findings"]} == {"empty-reply"}
    (trouble,) = results["targets"][0]["answer"]["troubles"]
    assert ("cannot compile" in trouble["what"], "-100" in trouble["fix"]) == (True, False)


def test_only_a_whole_probe_with_no_gap_says_no(llama, tmp_path):
    with proxy(llama, correct) as target:
        done, stored = quick_run(tmp_path, "--target", target)
    answer = stored["targets"][0]["answer"]
    assert (done.returncode, answer["affected"]) == (0, "no")
    assert [cell for cell in stored["cells"] if cell["gap"]] == []
    assert "Other ids were not tried" in answer["unchecked"][-1]

    interrupted, partial, gapped = (msgspec.convert(stored, Results) for _ in range(3))
    interrupted.complete = False
    partial.targets[0].run.suites = ["stop"]
    gapped.cells[-1].gap = "machine"
    for results in (interrupted, partial, gapped):
        add_answers(results, [target])
        assert results.targets[0].answer.affected == "unknown"


def test_a_server_that_refuses_every_constraint_passes_nothing(llama, tmp_path):
    with proxy(llama, refuses_constraints) as target:
        done, results = quick_run(tmp_path, "--target", target, "--suite=admit", "--allow-crash")
    assert (done.returncode, results["targets"][0]["answer"]["affected"]) == (2, "unknown")
    cells = {(cell["outcome"], cell["gap"]) for cell in results["cells"]}
    assert cells == {("not-run", "refused"), ("unsupported", None)}


@pytest.mark.parametrize(
    "then",
    [
        refuses_constraints,
        lambda *_: (500, {"error": "dead"}),
        lambda *_: (200, b"{", ("Content-Length", "99")),
        lambda *_: time.sleep(2.5) or (500, {}),
    ],
    ids=["refuses", "errs", "breaks-off", "hangs"],
)
def test_a_server_that_fails_after_the_survey_is_left_alone(llama, then):
    late = []

    def changes(body, forward):
        if late or "enum" in str(body):
            late.append(body)
        return then(body, forward) if late else forward(body)

    case = Scenario((Request((*b"1", engine.EOS), Json({"enum": [1]})),))
    with proxy(llama, changes, routes=NO_SIZE) as target, closing(server_of(target)) as server:
        campaign, server.client.seconds = campaign_on(server), 2
        for _ in range(5):
            with pytest.raises(UsageError):  # which makes each cell an error
                campaign.executor.check(case)
    assert len(late) <= 4


def test_our_own_server_does_not_outlive_a_killed_harness(needs_llama, tmp_path):
    program = (
        "from conformance.targets.http.tiny_server import llama_server\n"
        "with llama_server() as (url, _, _): print(url, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes) as harness:
        url = harness.stdout.readline().strip()
        harness.kill()

    def is_up():
        with suppress(httpx.TransportError):
            return bool(httpx.get(f"{url}/health", trust_env=False))
        return False

    assert url.startswith("http://127.0.0.1:")
    assert not all(is_up() and not time.sleep(0.1) for _ in range(50))
