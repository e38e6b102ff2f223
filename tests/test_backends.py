"""The real backends: old releases installed on demand, and a maintainer's own interpreter."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import accept, case_of, conformance, execute, outcomes, quick_run, reduced

from conformance.core.constraint import Regex
from conformance.core.constraint.pattern import Text
from conformance.core.errors import UnavailableError
from conformance.core.operations import MatcherCase, Op
from conformance.core.vocabulary import Generated, Model, Token, load
from conformance.kinds.matcher.check import check_case
from conformance.targets.install import install


def test_a_fixed_bug_is_found_by_search_and_gone_in_its_fix(tmp_path):
    done, results = quick_run(tmp_path, "--suite=draft", "--target=llguidance==1.1.0")
    assert (done.returncode, results["targets"][0]["version"]) == (1, "1.1.0")
    at_the_stop = (each for each in results["findings"] if each["clause"] == "draft.ends-at-stop")
    finding = next(each for each in at_the_stop if "error" in each["cause"])
    # The fix ends the error, but that release still leaves the stop out of its count.
    for version, status in (("1.1.0", 1), ("1.1.1", 0)):
        done = conformance("replay", tmp_path / finding["case"], f"--target=llguidance=={version}")
        instead = "but it violates stop.answers-agree" in done.stdout
        assert (done.returncode, instead) == (1, not status)
        python, release = install("llguidance", version)
        script = execute(python, tmp_path / finding["repro"], PYTHONPATH=str(release))
        assert script.returncode == status


def test_parallel_installs_of_one_release_share_a_cache(tmp_path):
    code = (
        "from conformance.targets.install import install; print(install('llguidance', '1.1.1')[1])"
    )

    def install_it(_):
        return execute(sys.executable, "-c", code, CONFORMANCE_CACHE=str(tmp_path)).stdout

    with ThreadPoolExecutor(3) as threads:
        printed = list(threads.map(install_it, range(3)))
    (release,) = (tmp_path / "releases").iterdir()
    assert printed == [f"{release}\n"] * 3
    assert (release / "llguidance-1.1.1.dist-info").is_dir()


def test_a_worker_needs_nothing_but_its_backend(tmp_path):
    execute(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    site = next((tmp_path / "bare").glob("lib/*/site-packages"))
    target = f"llguidance@{tmp_path}/bare/bin/python"
    assert "No module named 'llguidance'" in conformance("run", "--target", target, cwd=site).stderr

    noisy = f"{install('llguidance', '1.9.1')[1]}\nimport os; os.write(1, b'noise at start-up')\n"
    (site / "backend.pth").write_text(noisy)
    _, results = quick_run(tmp_path, "--suite=stop", "--target", target)
    assert results["targets"][0]["version"] == "1.9.1"
    assert "not sampling" in results["targets"][0]["notes"][0]
    assert outcomes(results, target)["stop.masked-until-complete"] == "fail"
    script = execute(tmp_path / "bare/bin/python", tmp_path / results["findings"][0]["repro"])
    assert (script.returncode, "AssertionError: " in script.stderr) == (1, True)


@pytest.mark.parametrize("name", ["xgrammar", "llguidance", "outlines-core"])
def test_each_backend_samples_through_its_own_kernel(start, name):
    target, quote = start(name, sampling=True), ord('"')
    case = case_of(Op("sample", tokens=(quote, ord("a"))), accept('""'), Op("sample", tokens=(0,)))
    assert target.play(case, case.ops) == [None, [quote, quote], 2, [case.stop_ids[0]]]
    assert "stop.allowed-when-complete" in check_case(target, case).held


def test_the_outlines_adapter_builds_the_vocabulary_that_its_loader_does():
    from conformance.adapters.outlines_core import load_tokenizer
    from outlines_core import Vocabulary

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = load(Model(name))
    except UnavailableError as error:
        pytest.skip(str(error))
    built = load_tokenizer(model.tokenizer_json, model.size, model.eos, None)
    assert built == Vocabulary.from_pretrained(name)


def test_a_fault_that_needs_the_vocabulary_to_fill_a_word_is_shrunk(start):
    """outlines-core counts an added token twice if it is in the model's table too."""
    words = [Token(f"w{number}", "ordinary") for number in range(94)]
    tokens = Token("<eos>", "special"), Token("[x]", "added"), *words
    source, ops = Generated("byte-level", tokens, 0, 0, 256), (Op("decode", tokens=(97, 256)),)
    target, case = (
        start("outlines-core"),
        MatcherCase(source, (256,), "tokenizer", Regex(Text("a")), ops),
    )
    least, violation = reduced(target, case)
    assert (violation.cause, least.vocabulary.size) == ("stuck: mask-error", 288)
