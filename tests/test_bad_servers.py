"""A slow, erroring or nonsensical server gets a clear message, and never a hang or a traceback."""

import itertools
import socket
import time

import pytest
from support import assert_one_line, conformance, serving

KEY = "sk-very-secret-key"
REPLY = {"choices": [{"message": {"content": "x"}, "finish_reason": "stop"}]}


def drip():
    while True:
        yield b" "
        time.sleep(0.05)


def run(tmp_path, url, api="openai", **variables):
    arguments = f"--target={api}@{url}", "--depth=quick", "--suite=stop", f"--out={tmp_path}"
    return conformance("run", *arguments, **variables)


@pytest.mark.parametrize("api", ["openai", "llamacpp"])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: (401, {"error": "no"}), "wants a key; put it in CONFORMANCE_API_KEY"),
        (lambda: (429, b"", ("Retry-After", "3600")), "asks for a pause of 3600 s"),
        (lambda: (503, b"", ("Retry-After", "0")), "still unavailable after 5 tries"),
        (lambda: (302, b"", ("Location", "/elsewhere")), "no redirect is followed"),
        (lambda: (200, b"<html>\x1b[2J"), r"did not answer in JSON: '<html>\x1b[2J'"),
        (lambda: (200, b"[" * 100_000), "did not answer in JSON"),
        (lambda: (200, itertools.repeat(b" " * 65536)), "more than the limit"),
        (lambda: (200, b"{", ("Content-Length", "99")), "broke off its answer"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_cause_is_named(tmp_path, api, answer, message):
    with serving(lambda *_: answer()) as url:
        assert_one_line(run(tmp_path, url, api), message)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((500, {"error": {"message": "out of memory"}}), "HTTP 500: out of memory"),
        ((200, {"hello": 1}), "unusable reply"),
        ((200, {"choices": [{"message": {"content": 7}}]}), "$.choices[0].message.content"),
        ((200, {"choices": [{"message": {}}]}), "no finish reason"),
        ((200, {"choices": []}), "no finish reason"),
        ((200, {"data": [{"id": "one"}, {"id": "two"}]}), "openai:MODEL@URL: one, two"),
    ],
)
def test_so_is_that_of_a_reply_that_makes_no_sense(tmp_path, answer, message):
    with serving(lambda *_: answer) as url:
        assert_one_line(run(tmp_path, url), message)


def test_a_server_that_is_not_llama_cpp_is_told_apart(tmp_path):
    with serving(lambda *_: (404, b"")) as url:
        assert_one_line(run(tmp_path, url, "llamacpp"), f"try openai@{url}")


def test_a_server_that_drips_its_answer_is_timed_out(tmp_path):
    with serving(lambda *_: (200, drip())) as url:
        done = run(tmp_path, url, CONFORMANCE_DEADLINE="0.05")
    assert_one_line(done, "did not answer within 0.5 s")


def test_a_refused_connection_is_named(tmp_path):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        done = run(tmp_path, f"http://127.0.0.1:{unlistening.getsockname()[1]}")
    assert_one_line(done, "Connection refused")


def test_a_key_that_the_server_repeats_is_hidden(tmp_path):
    with serving(lambda request, _: (401, {"error": request.headers["Authorization"]})) as url:
        done = run(tmp_path, url, CONFORMANCE_API_KEY=KEY)
    assert_one_line(done, "does not accept the key in CONFORMANCE_API_KEY (HTTP 401: Bearer [key])")


def test_no_request_goes_to_a_proxy_and_a_constant_reply_never_passes(tmp_path):
    proxied = []
    with serving(lambda *_: (200, REPLY)) as url, serving(lambda *r: proxied.append(r)) as proxy:
        done = run(tmp_path, url, http_proxy=proxy, HTTP_PROXY=proxy, no_proxy="", NO_PROXY="")
    assert (done.returncode, proxied) == (2, [])
    assert "affected? Unknown." in done.stdout


@pytest.mark.parametrize("named", [True, False])
def test_the_key_goes_to_no_server_that_only_the_projects_settings_name(tmp_path, named):
    keys = set()

    def answer(request, _):
        keys.add(request.headers.get("Authorization"))
        return 401, {"error": "who are you?"}

    with serving(answer) as url:
        (tmp_path / "pyproject.toml").write_text(f'[tool.conformance]\ntarget = "openai@{url}"')
        flags = [f"--target=openai@{url}"] if named else []
        conformance("run", *flags, cwd=tmp_path, CONFORMANCE_API_KEY="a-secret")
    assert keys == {"Bearer a-secret" if named else None}
