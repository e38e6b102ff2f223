"""Servers that word the same API otherwise: other fields, narrow keys, and routers."""

import os
import subprocess
from contextlib import suppress

import pytest
from proxy import correct, proxy, says
from support import assert_one_line, conformance, outcomes, quick_run

from conformance.core.vocabulary.markers import LIKELY_IDS
from conformance.targets.http.openai import ODD_TEXT
from conformance.targets.http.tiny_server import url_when_ready, write_model

MAIN = "stop.masked-until-complete"


def test_a_server_may_want_max_completion_tokens(tmp_path, llama):
    def newer(body, forward):
        if "max_tokens" in body:
            return 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
        return correct(body | {"max_tokens": body["max_completion_tokens"]}, forward)

    with proxy(llama, newer) as target:
        _, results = quick_run(tmp_path, f"--target={target}", "--suite=stop")
    assert outcomes(results, target)[MAIN] == "pass"


def test_a_key_need_not_be_allowed_to_list_models(tmp_path, llama):
    routes = dict.fromkeys(("/v1/models", "/models"), lambda _: (403, {"error": "no"}))
    with proxy(llama, correct, "openai:tiny", routes) as target:
        _, results = quick_run(tmp_path, f"--target={target}", "--suite=stop", "--allow-crash")
    assert outcomes(results, target)["stop.allowed-when-complete"] == "pass"


def test_an_ignored_keyword_is_found_with_no_risky_probe(tmp_path, llama):
    def ignores_min_items(body, forward):
        with suppress(KeyError):
            del body["response_format"]["json_schema"]["schema"]["properties"]["a"]["minItems"]
        return correct(body, forward)

    with proxy(llama, ignores_min_items) as faulty, proxy(llama, correct) as sound:
        _, results = quick_run(tmp_path, f"--target={faulty}", f"--target={sound}", "--suite=admit")
    assert [(f["target"], "item-count" in f["cause"]) for f in results["findings"]] == [
        (faulty, True)
    ]
    assert "the common keywords are enforced" in str(results["targets"][1]["answer"]["unchecked"])


@pytest.mark.parametrize(("first", "outcome"), [(ODD_TEXT, "fail"), ("zq7", "unsupported")])
def test_structured_outputs_are_tried_once_they_are_seen_to_work(tmp_path, llama, first, outcome):
    def ignores_choices(body, forward):
        if fields := body.get("structured_outputs"):
            return says(first if "zq7" in fields.get("regex", "") else "none of those")
        return correct(body, forward)

    with proxy(llama, ignores_choices) as target:
        _, results = quick_run(tmp_path, f"--target={target}", "--suite=admit")
    assert outcomes(results, target)["admit.choice-is-literal"] == outcome


def test_llama_cpps_router(tmp_path, needs_llama):
    (models := tmp_path / "models").mkdir()
    for name in ("one", "two"):
        write_model(models / f"{name}.gguf")
    command = "llama-server", "--models-dir", models, "--host", "127.0.0.1", "--port", "0"
    own = os.environ | {"LLAMA_CACHE": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    with (log := tmp_path / "log").open("wb") as sink:
        router = subprocess.Popen([*command, "--threads", "1"], stdout=sink, stderr=sink, env=own)
    try:
        url = url_when_ready(router, log)
        for target in (f"llamacpp:two@{url}", f"openai:one@{url}"):
            _, results = quick_run(tmp_path / "out", f"--target={target}", "--suite=stop")
            assert outcomes(results, target)["stop.allowed-when-complete"] == "pass"
        done = conformance("run", f"--target=llamacpp@{url}", "--out", tmp_path / "out")
        assert_one_line(done, "name one as llamacpp:MODEL@URL: one, two")
    finally:
        router.terminate()
        router.wait()


def test_the_stop_ids_of_glm_5_and_llama_4_are_candidates():
    assert {154820, 154827, 154829, 200001, 200007, 200008} <= {*LIKELY_IDS}
