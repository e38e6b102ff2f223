"""Each symptom's script tells a faulty server from a fixed one, and both from a broken one."""

import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from proxy import (
    BAD_GRAMMAR,
    OTHER_STOP,
    bias_of,
    chosen,
    correct,
    is_constrained,
    proxy,
    refuses_constraints,
    says,
    without,
)
from support import campaign_on, execute, serving

from conformance.core.constraint import Json, Raw, Regex, Structure, formats
from conformance.core.constraint.pattern import Text
from conformance.kinds.engine.case import EOS, SPECIAL, Request, Scenario
from conformance.kinds.engine.server.target import Server
from conformance.targets import Spec

KEY = "sk-very-secret-key"
STRING = Json({"type": "string", "minLength": 2, "maxLength": 3})
TAG = formats.Tag("@", Regex(Text("a")), ";")
LAZY = Structure(formats.TriggeredTags(("@",), (TAG,), False, True))


def scenario(*, stop=EOS, **more):
    request = Request((*b'"ab"', stop), STRING, **more)
    return Scenario((request,), stop_ids=(stop,) * (stop != EOS))


def on_the_case(fault):
    """The plain controls stay as they are."""

    def answer(body, forward):
        return (fault if "maxLength" in str(body) else correct)(body, forward)

    return answer


def always(*answer):
    return on_the_case(lambda *_: answer)


@on_the_case
def hides_the_limit(body, forward):
    status, reply = forward(body)
    chosen(reply).update(finish_reason="stop")
    return status, reply


def leaks(text, ids=(OTHER_STOP,)):
    def answer(body, forward):
        return says(text) if bias_of(body).keys() & ids else correct(body, forward)

    return on_the_case(answer)


@on_the_case
def masks_the_other_stop(body, forward):
    return correct(without(body, OTHER_STOP), forward)


@on_the_case
def streams_otherwise(body, forward):
    status, reply = correct(body, forward)
    return status, reply.replace(b'"length"', b'"stop"') if body.get("stream") else reply


def masks_x(body, forward):
    return forward(without(body, ord("x") - 33) if "grammar_lazy" in body else body)


def masks_the_letter(body, forward):
    pushed = not is_constrained(body) and body["max_tokens"] == 4
    return correct(without(body, *bias_of(body)) if pushed else body, forward)


def as_it_is(body, forward):
    return forward(body)


OTHER = scenario(stop=SPECIAL)
LONG = Json({"type": "string", "minLength": 8})
LURED = Scenario((Request((*b'"abcdefgh"', EOS), LONG, ((9, SPECIAL),)),))
TEMPTED = scenario(stop=SPECIAL, adversarial_tokens=((2, SPECIAL),))
BAD = Scenario((Request((*b"a", EOS), Raw("ebnf", ((BAD_GRAMMAR, 1),))),))
RUNS_ON = says('"ab"' + " " * 30, "length")[1] | {"usage": {"completion_tokens": 34}}
FAULTS = [
    ("openai", "stop-leaks", TEMPTED, leaks('"a')),
    ("openai", "stop-leaks", TEMPTED, leaks("")),
    ("openai", "empty-reply", TEMPTED, always(*says(""))),
    ("openai", "invalid", scenario(), always(*says('"abcd"'))),
    ("openai", "unenforced", scenario(), always(*says("Sure"))),
    ("openai", "internal-error", scenario(), always(400, {"error": "it panicked"})),
    ("openai", "cannot-stop", OTHER, masks_the_other_stop),
    ("openai", "cannot-stop", scenario(), always(200, RUNS_ON)),
    ("openai", "blocked", Scenario((Request((*b"a", EOS)),)), masks_the_letter),
    ("openai", "length-misreported", scenario(max_tokens=2), hides_the_limit),
    ("openai", "stop-string-hidden", scenario(stop_string='"'), as_it_is),
    ("openai", "depends-on-streaming", scenario(max_tokens=2, stream=True), streams_otherwise),
    ("openai", "control-as-text", LURED, as_it_is),
    ("llamacpp", "control-as-text", LURED, as_it_is),
    ("llamacpp", "cannot-stop", OTHER, masks_the_other_stop),
    ("llamacpp", "prose-blocked", Scenario((Request((*b"x@a;", EOS), LAZY),)), masks_x),
    ("llamacpp", "unenforced", BAD, as_it_is),
]


@pytest.fixture(scope="module")
def servers(llama):
    """One of each API, surveyed while it is correct. `acts` can then be changed."""
    state = SimpleNamespace(acts=correct)

    def acts(body, forward):
        return state.acts(body, forward)

    def surveyed(target):
        return closing(Server(Spec.parse(target), [], 10_000, allow_crash=True, sole=False))

    with (
        proxy(llama, acts) as one,
        proxy(llama, acts, "llamacpp") as other,
        surveyed(one) as state.openai,
        surveyed(other) as state.llamacpp,
    ):
        yield state


def script_of(server, case, tmp_path):
    campaign = campaign_on(server)
    (violation,) = campaign.executor.check(case).violations
    finding = campaign.confirm(case, violation)
    (path := tmp_path / "script.py").write_text(campaign.render(finding).script)
    return violation, path


def status(script, *arguments):
    return execute(sys.executable, script, *arguments).returncode


@pytest.mark.parametrize(
    ("api", "symptom", "case", "fault"), FAULTS, ids=[f"{api}-{name}" for api, name, *_ in FAULTS]
)
def test_a_script_checks_the_fault_itself(servers, tmp_path, api, symptom, case, fault):
    server, servers.acts = getattr(servers, api), fault
    violation, script = script_of(server, case, tmp_path)
    assert violation.symptom == symptom
    statuses = []
    for servers.acts in (fault, refuses_constraints, lambda *_: (400, {"error": "no"}), correct):
        statuses.append(status(script, "--allow-crash"))
    assert statuses == [1, 2, 2, 0]
    assert campaign_on(server).replay(case, violation.clause) == []


@pytest.mark.parametrize(
    ("case", "fault", "then", "expected"),
    [
        (TEMPTED, leaks('"a'), leaks('"b'), 1),
        (TEMPTED, leaks('"a', (263, 265)), leaks('"a', (265,)), 1),
        (TEMPTED, leaks('"a'), always(400, {"error": "no"}), 2),
        (TEMPTED, leaks('"a'), lambda body, forward: forward(body | {"logit_bias": []}), 2),
        (scenario(), always(*says('"abcd"')), always(*says('"a"')), 1),
        (scenario(), always(*says('"abcd"')), always(400, {"error": "no"}), 0),
        (scenario(), always(*says('"abcd"')), always(500, {"error": "no"}), 2),
    ],
)
def test_another_reply_is_not_yet_a_fix(servers, tmp_path, case, fault, then, expected):
    servers.acts = fault
    _, script = script_of(servers.openai, case, tmp_path)
    servers.acts = then
    assert status(script) == expected


@pytest.mark.parametrize("api", ["openai", "llamacpp"])
def test_an_ignored_keyword_is_not_blamed_on_a_control_token(servers, api):
    servers.acts = as_it_is  # which ignores a length that has no type
    request = Request((*b'"abcdefgh"', EOS), Json({"minLength": 8}), ((9, SPECIAL),))
    result = campaign_on(getattr(servers, api)).executor.check(Scenario((request,)))
    assert [each.symptom for each in result.violations] == ["invalid"]


def test_a_script_sends_only_a_key_that_was_given_for_its_server(servers, tmp_path):
    servers.acts = always(*says("Sure"))
    _, script = script_of(servers.openai, scenario(), tmp_path)
    seen = []

    def wants_a_key(request, _):
        seen.append(request.headers["Authorization"])
        return 401, {"error": seen[-1]}

    with serving(wants_a_key) as url:
        script.write_text(script.read_text().replace(servers.openai.client.url, url))
        others = {"OPENAI_API_KEY": "a", "LLAMA_API_KEY": "b", "CONFORMANCE_API_KEY": KEY}
        baked = execute(sys.executable, script, **others)
        named = execute(sys.executable, script, url, **others)
        execute(sys.executable, script, url, CONFORMANCE_API_KEYS="http://127.0.0.1:1=c")
    assert seen == [None, f"Bearer {KEY}", None]
    assert f"set CONFORMANCE_API_KEYS to '{url}=KEY'" in baked.stderr
    assert (baked.returncode, named.returncode, KEY in named.stdout + named.stderr) == (2, 2, False)
    assert status(script) == 2  # now that it is down


def test_a_script_risks_no_server_unasked(servers, tmp_path):
    seen = []
    with serving(lambda *request: seen.append(request) or (500, {})) as url:
        servers.acts = as_it_is
        _, script = script_of(servers.llamacpp, BAD, tmp_path)
        assert (status(script), status(script, url)) == (2, 2)
        servers.acts = leaks('"a')
        _, script = script_of(servers.openai, TEMPTED, tmp_path)
        done = execute(sys.executable, script, url)  # whose model may be smaller
    assert (done.returncode, "--allow-crash" in done.stderr, seen) == (2, True, [])


def test_the_script_of_a_crash(servers, llama, tmp_path):
    case = scenario(ignore_eos=True)
    with closing(Server(Spec.parse("llamacpp"), [], 0, allow_crash=False, sole=False)) as own:
        violation, script = script_of(own, case, tmp_path)
    assert (violation.symptom, status(script, llama)) == ("crash", 2)
    statuses = []
    for servers.acts in (
        always(200, b"{", ("Content-Length", "99")),
        always(400, {"error": "no"}),
        refuses_constraints,
        lambda body, forward: forward(body | {"ignore_eos": False}),
    ):
        statuses.append(status(script, servers.llamacpp.client.url, "--allow-crash"))
    assert statuses == [1, 2, 2, 0]
