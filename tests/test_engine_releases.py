"""The real engines: each known fault is found by search, and is gone in its fix."""

import json

import pytest
from support import conformance, execute

from conformance.targets import Spec
from conformance.targets.install import install

pytestmark = pytest.mark.slow

# For a release and the one that fixed it, if any has: the clause and cause of each fault.
FAULTS = {
    ("vllm:xgrammar==0.24.0", "0.27.1"): {
        "reasoning.enforced-after-end": "escapes: drafts, reasoning"
    },
    ("vllm:xgrammar==0.27.1", "0.28.0"): {
        "stop.masked-until-complete": "stop-leaks: other-stop-id"
    },
    ("vllm:xgrammar==0.28.0", "0.29.0"): {
        "draft.ends-at-stop": "differs: batch, past-stop",
        "state.reset-is-fresh": "differs: over-stop, reset",
        "finish.options-survive": "error-at-stop: ignore-eos",
    },
    ("vllm:outlines==0.27.1", "0.35.0"): {"stop.allowed-when-complete": "error-at-stop"},
    ("vllm:auto==0.27.1", "0.34.0"): {"admit.order-independent": "depends-on-order: in-turn"},
    ("vllm:outlines==0.35.0", None): {"stop.masked-until-complete": "stop-leaks: other-stop-id"},
    ("vllm:guidance==0.35.0", None): {
        "stop.masked-until-complete": "stop-leaks: not-special, other-stop-id",
        "state.reset-is-fresh": "differs: over-stop, reset",
        "trigger.shapes-agree": "internal-error: format-shape, tags, unvalidated",
    },
    ("vllm:xgrammar==0.35.0", None): {
        "reasoning.hint-survives": "depends-on-route: framed, reasoning, responses, route",
        "mask.no-dead-end": "dead-end: spelled-by-stop",
    },
    ("transformers:xgrammar==5.27.1", None): {
        "stop.default-loading": "stop-leaks: other-stop-id, untold"
    },
    ("sglang:xgrammar==1.0.1", None): {
        "kernel.layout-honoured-or-refused": "wrong-logit: logits-row-stride, several-rows"
    },
}


def script_status(target, script):
    spec = Spec.parse(target)
    python, release = install(spec.name, spec.version, spec.recipe)
    return execute(python, script, PYTHONPATH=str(release)).returncode


@pytest.mark.parametrize(("buggy", "fix"), FAULTS)
def test_a_known_fault_is_found_by_search_and_gone_in_its_fix(tmp_path, buggy, fix):
    faults = FAULTS[buggy, fix]
    families = {clause.partition(".")[0] for clause in faults}
    conformance("run", "--target", buggy, "--out", tmp_path, *(f"--suite={f}" for f in families))
    results = json.loads((tmp_path / "results.json").read_text())
    found = {(each["clause"], each["cause"]): each for each in results["findings"]}
    assert found.keys() >= faults.items()

    for finding in map(found.get, faults.items()):
        assert script_status(buggy, tmp_path / finding["repro"]) == 1
        if fixed := fix and f"{buggy.partition('==')[0]}=={fix}":
            replayed = conformance("replay", tmp_path / finding["case"], "--target", fixed)
            assert (replayed.returncode, replayed.stdout[:6]) == (0, "Clean:")
            assert script_status(fixed, tmp_path / finding["repro"]) == 0
