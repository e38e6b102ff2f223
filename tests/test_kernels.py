"""The kernel family: what it finds in real kernels, and what it says when one cannot run."""

import json
import re
import sys

import pytest
from support import campaign_on, conformance, execute, findings, outcomes, quick_run

from conformance.core.contract import KERNEL_CLAUSES
from conformance.core.coverage import Coverage
from conformance.core.results import Cell, Results
from conformance.kinds.kernel.case import KernelCase, Layout
from conformance.targets.install import install
from conformance.worker.emulation import for_host

LAYOUT = "kernel.layout-honoured-or-refused"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
EAGER = {"TORCH_COMPILE_DISABLE": "1"}  # which also spares these tests a minute of compiling


def kernel_run(out, *arguments, **variables):
    return quick_run(out, "--suite=kernel", *arguments, **NO_GPU, **variables)


def column(results, kernel, device):
    return [c for c in results["cells"] if (c["kernel"], c["device"]) == (kernel, device)]


def finding_of(results, kernel, cause):
    return next(f for f in results["findings"] if (f["kernel"], f["cause"]) == (kernel, cause))


@pytest.mark.slow
def test_the_faults_of_xgrammars_kernels_are_found_and_each_cell_says_where_it_ran(tmp_path):
    done, results = kernel_run(tmp_path, "--target=xgrammar==0.2.9", **EAGER)
    assert done.returncode == 1
    for kernel, cause, level in (
        ("cpp", "wrong-logit: partial-word, several-rows", "MUST"),
        ("triton", "wrong-logit: mask-1d", "SHOULD"),
        ("cuda", "crash: indices, no-rows", "MUST"),
        ("mlx", "wrong-logit: non-finite", "MUST"),
    ):
        finding = finding_of(results, kernel, cause)
        script = execute(sys.executable, tmp_path / finding["repro"])
        assert (finding["level"], script.returncode) == (level, 1)
        # Only the emulated CUDA kernel needs the long script.
        assert ("fault is present" if kernel == "cuda" else "AssertionError") in (
            script.stdout + script.stderr
        )
    for kernel in ("triton", "cuda"):
        assert column(results, kernel, "emulated")[0]["outcome"] == "pass"
        assert {cell["outcome"] for cell in column(results, kernel, "gpu")} == {"not-run"}
    assert column(results, "torch", "cpu")[0]["outcome"] == "pass"
    reasons = {cell["reason"] for cell in column(results, "torch-compile", "cpu")}
    assert reasons == {"torch.compile fell back to eager"}


@pytest.mark.slow
def test_the_stride_faults_of_an_old_release_are_found_and_gone_in_its_fix(tmp_path):
    _, results = kernel_run(tmp_path, "--target=xgrammar==0.1.22", **EAGER)
    python, fixed = install("xgrammar", "0.1.23")
    for kernel, cause in (
        ("cpp", "wrong-logit: logits-row-stride, several-rows"),
        ("triton", "wrong-logit: mask-row-stride, several-rows"),
        ("cuda", "wrong-logit: several-rows"),
    ):
        finding = finding_of(results, kernel, cause)
        replayed = conformance("replay", tmp_path / finding["case"], "--target=xgrammar==0.1.23")
        assert (replayed.returncode, replayed.stdout[:6]) == (0, "Clean:")
    script = execute(python, tmp_path / finding["repro"], PYTHONPATH=str(fixed))
    assert (script.returncode, script.stdout[-19:]) == (0, "The fault is gone.\n")


@pytest.mark.slow
def test_without_a_compiler_only_what_needs_one_is_not_run(tmp_path):
    done, results = kernel_run(tmp_path, "--target=llguidance", CXX="/no/compiler")
    assert {cell["outcome"] for cell in column(results, "numpy", "cpu")} == {"pass"}
    for cell in column(results, "torch", "cpu"):
        assert (cell["outcome"], cell["reason"][-12:]) == ("not-run", "it needs g++")
    assert done.returncode == 2


def test_insisting_on_a_gpu_that_is_not_there_gives_no_verdict(tmp_path):
    done = conformance(
        "run", "--device=cuda", "--suite=kernel", "--target=seeded", **NO_GPU, cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(r"finds no CUDA GPU .*\(\w+Error: .+\)", done.stderr)


@pytest.mark.parametrize(("gpu", "lost"), [("H100", 0), (None, 1)])
def test_a_gpu_host_need_not_have_the_packages_of_cpu_kernels(gpu, lost):
    absent = Cell("t", "kernel.exact", None, "not-run", 0, 0, "install numba", "numba", "cpu")
    ran = Cell("t", "kernel.exact", None, "pass", 1, 0, None, "torch", "gpu" if gpu else "cpu", gpu)
    covered = Coverage({"kernel": "quick"}, {"kernel.exact": [absent.place]})
    results = Results(1, True, "quick", 0, [], [absent, ran], [])
    assert len([*covered.lost(results, "t", ["kernel"])]) == lost


def test_what_did_not_run_never_looks_like_a_pass(tmp_path):
    expected = {
        "KernelRefusesEverything": ("not-run", "it refused every call: RuntimeError: no"),
        "KernelLacksAPackage": ("not-run", "; install no_such_package"),
        "NoKernel": ("unsupported", "its adapter names no kernel"),
    }
    done, results = kernel_run(tmp_path, *(f"--target=seeded:{name}" for name in expected))
    assert (done.returncode, len(results["cells"])) == (2, len(expected) * len(KERNEL_CLAUSES))
    for cell in results["cells"]:
        outcome, reason = expected[cell["target"].removeprefix("seeded:")]
        assert (cell["outcome"], cell["reason"][-len(reason) :]) == (outcome, reason)


def test_a_kernel_may_refuse_a_form_and_its_docs_may_rule_one_out(tmp_path):
    refuses, documents = "seeded:KernelRefusesEveryForm", "seeded:KernelDocsRuleOutGaps"
    done, results = kernel_run(tmp_path, f"--target={refuses}", f"--target={documents}")
    assert set(outcomes(results, refuses).values()) == {"pass"}
    assert "TypeError: [bold] only plain calls" in results["targets"][0]["notes"][0]
    assert "matrix.md has 1 note on what was left out" in done.stdout
    assert {(f["clause"], f["level"]) for f in findings(results, documents)} == {(LAYOUT, "SHOULD")}
    assert done.returncode == 0


def test_a_refusal_fixes_a_fault_only_if_a_plain_call_is_handled(tmp_path):
    _, results = kernel_run(tmp_path, "--target=seeded:KernelIgnoresMaskStrides")
    found, changed = results["findings"][0], tmp_path / "changed.py"
    script = (tmp_path / found["repro"]).read_text()
    for variant, status in ("KernelRefusesEveryForm", 0), ("KernelRefusesEverything", 2):
        changed.write_text(script.replace("KernelIgnoresMaskStrides", variant))
        replayed = conformance("replay", tmp_path / found["case"], f"--target=seeded:{variant}")
        assert (replayed.returncode, execute(sys.executable, changed).returncode) == (status,) * 2


def test_a_kernel_that_hangs_is_a_finding_and_ends_only_its_own_search(tmp_path):
    targets = "--target=seeded:KernelHangs", "--target=seeded"
    done, results = kernel_run(tmp_path, *targets, CONFORMANCE_DEADLINE="0.1")
    assert [(f["clause"], f["cause"]) for f in results["findings"]] == [(LAYOUT, "hang")]
    assert set(outcomes(results, "seeded:KernelHangs").values()) == {"fail", "timeout"}
    assert set(outcomes(results, "seeded").values()) == {"pass"}
    assert done.returncode == 1
    assert execute(sys.executable, tmp_path / results["findings"][0]["repro"]).returncode == 1


def test_a_baseline_entry_is_fixed_only_where_it_was_seen(tmp_path):
    path, target = tmp_path / "baseline.json", "seeded:KernelIgnoresIndices"
    gate = f"--baseline={path}", f"--target={target}"
    kernel_run(tmp_path, *gate, "--update-baseline")
    done, results = kernel_run(tmp_path, *gate, "--seed=3", f"--against={target}")
    assert (done.returncode, {f["in_baseline"] for f in results["findings"]}) == (0, {True})
    case = tmp_path / results["findings"][0]["case"]
    shown = conformance("replay", case, f"--target={target}")
    assert (shown.returncode, "in a row that is not selected" in shown.stdout) == (1, True)

    (entry, *_) = json.loads(path.read_text())["entries"]
    entries = [entry | {"target": "seeded", "device": device} for device in ("cpu", "gpu")]
    path.write_text(json.dumps({"format": 1, "entries": entries}))
    _, results = kernel_run(tmp_path, gate[0], "--target=seeded", "--update-baseline")
    assert [each["kernel"] for each in results["stale"]] == ["main"]
    assert [each["device"] for each in json.loads(path.read_text())["entries"]] == ["gpu"]


CASE = {
    "type": "kernel",
    "kernel": "main",
    "dtype": "float32",
    "logits": {"rows": 2, "width": 33},
    "bitmask": {"rows": 2, "width": 2},
    "words": [[-1]],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": "other"}, "has no kernel 'other'; it has main"),
        ({"dtype": "bfloat16"}, "no way to take one of the arguments"),
        ({"indices": [2]}, "not a row of both"),
        ({"bitmask": {"rows": 1, "width": 2}}, "the same number of rows"),
        ({"logits": {"rows": 2, "width": 9_000_000}}, "more than the limit"),
        ({"logits": {"rows": 2, "width": 33, "order": "flat"}}, "has one row"),
        ({"words": [[1 << 31]]}, "$.case.words[0][0]"),
        ({"words": [[]]}, "$.case.words[0]"),
    ],
    ids=str,
)
def test_a_call_that_cannot_be_replayed_is_never_called_clean(tmp_path, change, message):
    stored = {"format": 1, "clause": "kernel.exact", "cause": "", "case": CASE | change}
    (tmp_path / "case.json").write_text(json.dumps(stored))
    done = conformance("replay", tmp_path / "case.json", "--target=seeded")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    "line",
    ["__shared__ int s[4];", "__syncthreads();", "__shfl_down_sync(~0, v, 1);", "atomicAdd(p, 1);"],
)
def test_the_host_shim_refuses_threads_that_cooperate(line):
    with pytest.raises(NotImplementedError, match="its threads cooperate"):
        for_host(f"__global__ void k() {{ {line} }}")
    assert for_host(f"// {line}\nk<A, 4><<<g, b>>>(x);").endswith("k<A, 4>(passed...); }, x);")


def test_a_result_that_broadcasting_widened_is_judged_on_the_logits_own_width(start_kernel):
    case = KernelCase("mlx", "float32", Layout(1, 1), Layout(1, 1), ((1,),), vocab_size=2)
    result = campaign_on(start_kernel("xgrammar", "mlx")).check(case)
    assert (result.violations, "kernel.exact" in result.held) == ([], True)
