"""`--against`: the build that got worse fails, and the one that did not passes."""

import json
import sys

import pytest
from proxy import correct, proxy, refuses_constraints
from support import assert_one_line, case_of, conformance, execute, quick_run, seeded_script

from conformance.campaign.gate import digests
from conformance.core.check_result import CheckResult
from conformance.core.operations import Op
from conformance.core.violation import Observed, Violation
from conformance.runner.baseline import BaselineFile, Entry


def gate(out, new, old, suite, *more, name="seeded", **variables):
    builds = f"--target={name}:{new}", f"--against={name}:{old}"
    return quick_run(out, *builds, f"--suite={suite}", *more, **variables)


def listed(results, standing):
    return [each for each in results["findings"] if each["standing"] == standing]


def statuses(out, finding, new, old):
    """Of its script, on the new build and on the old."""
    script, on_old = out / finding["repro"], out / "on_old.py"
    on_old.write_text(script.read_text().replace(f"select({new!r})", f"select({old!r})"))
    return seeded_script(script).returncode, seeded_script(on_old).returncode


@pytest.mark.parametrize(
    ("name", "new", "old", "suite", "clause"),
    [
        ("seeded", "SpecialsAreText", "Matcher", "special", "special.never-text"),
        ("seeded", "AllPaddingAllowed", "PaddingAllowed", "special", "special.padding-masked"),
        ("seeded", "IgnoresMaxItems", "Matcher", "admit", "admit.enforced-or-refused"),
        ("seeded", "RefusesReferences", "Matcher", "admit", "admit.keeps-working"),
        ("seeded", "LacksValidate", "Matcher", "draft", "admit.keeps-working"),
        ("seeded", "AdapterSlips", "Matcher", "state", "admit.keeps-working"),
        ("seeded", "ResetCrashesAndRollbackSticks", "ResetCrashes", "state", "state.rollback"),
        ("seeded", "KernelAlsoSkipsAColumn", "KernelClearsNans", "kernel", "kernel.exact"),
        ("seeded", "KernelSpoilsTwoColumns", "KernelSpoilsAColumn", "kernel", "kernel."),
        ("seeded", "KernelRefusesEveryForm", "Matcher", "kernel", "admit.keeps-working"),
        ("seeded", "SlowSteps", "Hollow", "cost", "cost.no-slower"),
        ("seeded-engine", "BonusIsUnmasked", "Engine", "draft", "draft.rows-match-positions"),
        ("seeded-engine", "RefusesEveryConstraint", "Engine", "stop", "admit.keeps-working"),
    ],
)
def test_a_regression_fails_and_its_script_tells_the_builds_apart(
    tmp_path, name, new, old, suite, clause
):
    done, results = gate(tmp_path, new, old, suite, name=name)
    worse = [each for each in listed(results, "worse") if each["clause"].startswith(clause)]
    assert (done.returncode, bool(worse)) == (1, True), done.stdout
    for finding in worse[:3]:
        assert statuses(tmp_path, finding, new, old) == (1, 0)
    assert (
        conformance("replay", tmp_path / worse[0]["case"], f"--target={name}:{new}").returncode == 1
    )


@pytest.mark.parametrize(
    ("build", "suite"),
    [("SpecialsAreText", "special"), ("ResetCrashes", "state"), ("KernelClearsNans", "kernel")],
)
def test_an_unchanged_build_passes_even_strictly_with_its_faults_listed(tmp_path, build, suite):
    done, results = gate(tmp_path, build, build, suite, "--strict", "--seed=5")
    assert (done.returncode, {each["standing"] for each in results["findings"]}) == (0, {"same"})
    assert ("The same in both builds" in done.stdout, results["fixed"]) == (True, [])
    assert 'failures="0"' in (tmp_path / "junit.xml").read_text()


def test_a_flaky_fault_is_a_regression_only_if_the_old_build_never_shows_it(tmp_path):
    _, results = gate(tmp_path, "PadsNowAndThen", "PadsAtOtherTimes", "special")
    assert {each["standing"] for each in results["findings"]} == {"same"}
    done, results = gate(tmp_path, "PadsNowAndThen", "Matcher", "special")
    assert (done.returncode, listed(results, "worse") != []) == (1, True)


def test_a_fix_passes_and_is_listed_and_so_is_a_part_of_one(tmp_path):
    done, results = gate(tmp_path, "Matcher", "SpecialsAreText", "special")
    assert (done.returncode, [f["clause"] for f in results["fixed"]]) == (0, ["special.never-text"])
    assert "Fixed: 1" in done.stdout and "## Fixed" in (tmp_path / "matrix.md").read_text()
    done, results = gate(tmp_path, "PaddingAllowed", "AllPaddingAllowed", "special", "--strict")
    assert (done.returncode, {each["standing"] for each in results["findings"]}) == (0, {"same"})


def test_masks_that_differ_within_the_contract_are_a_change_of_behaviour(tmp_path):
    done, results = gate(tmp_path, "Compact", "Matcher", "admit", "--strict")
    sorts = {(each["allowed_by"], each["valid"], each["dialect"]) for each in results["changes"]}
    assert (done.returncode, ("old", True, "whitespace") in sorts) == (0, True)
    assert "seeded:Compact no longer allows" in done.stdout


def test_a_build_that_allows_more_spellings_is_not_blamed_for_an_old_fault_in_them(tmp_path):
    done, results = gate(tmp_path, "IgnoresMaxItems", "CompactAndIgnoresMaxItems", "admit")
    assert (listed(results, "worse"), listed(results, "same") != []) == ([], True), done.stdout


def test_a_kernel_that_is_gone_fails(tmp_path):
    done, results = gate(tmp_path, "NoKernel", "Matcher", "kernel")
    assert (done.returncode, [each["kernel"] for each in results["lost"]]) == (1, ["main"])


def test_a_build_with_one_stop_id_cannot_vouch_for_a_case_with_two(tmp_path):
    done, results = gate(tmp_path, "FurtherStopIdsAreRefused", "OneStopId", "stop")
    standings = {each["standing"] for each in results["findings"]}
    assert (done.returncode, standings) == (0, {"incomparable"})


def test_a_build_that_no_longer_takes_several_stop_ids_fails(tmp_path):
    done, results = gate(tmp_path, "OneStopId", "Matcher", "stop")
    assert (done.returncode, [c["clause"] for c in results["lost"]]) == (1, ["stop.every-id-ends"])
    assert gate(tmp_path, "OneStopId", "OneStopId", "stop")[0].returncode == 0


def test_a_server_is_compared_with_another(tmp_path, llama):
    with proxy(llama, refuses_constraints) as new, proxy(llama, correct) as old:
        arguments = f"--against={old}", "--suite=finish"
        assert quick_run(tmp_path, f"--target={old}", *arguments)[0].returncode == 0
        assert quick_run(tmp_path, f"--target={new}", *arguments)[0].returncode != 0


def test_a_build_that_always_hangs_is_given_up_on(tmp_path):
    builds = "--target=seeded:CompilerLoops", "--against=seeded"
    done, results = quick_run(tmp_path, *builds, CONFORMANCE_DEADLINE="0.3")
    assert (done.returncode, len(listed(results, "worse"))) == (1, 1)
    assert sum(cell["timeouts"] for cell in results["cells"]) < 20
    assert "pass" not in {cell["outcome"] for cell in results["cells"]}


def test_a_regression_is_accepted_by_adding_it(tmp_path):
    baseline = f"--baseline={tmp_path}/known.json"
    gate(tmp_path, "LacksValidate", "Matcher", "draft", baseline, "--update-baseline")
    done, results = gate(tmp_path, "LacksValidate", "Matcher", "draft", baseline, "--seed=3")
    assert (done.returncode, [each["in_baseline"] for each in results["findings"]]) == (0, [True])


def test_an_entry_whose_own_case_got_worse_is_not_an_accepted_regression(tmp_path):
    case = case_of(Op("mask"))  # whose vocabulary has two padding ids
    entry = Entry(
        target="seeded:AllPaddingAllowed",
        clause="special.padding-masked",
        cause="allowed",
        case=case,
    )
    BaselineFile(1, [entry]).save(path := tmp_path / "known.json")
    done, _ = gate(tmp_path, "AllPaddingAllowed", "PaddingAllowed", "special", f"--baseline={path}")
    assert done.returncode == 1


def test_a_call_that_only_the_new_build_has_passes_and_one_that_neither_has_is_an_error(tmp_path):
    assert gate(tmp_path, "Matcher", "AdapterSlips", "state")[0].returncode == 0
    assert gate(tmp_path, "AdapterSlips", "AdapterSlips", "state")[0].returncode == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against=seeded:NoSuch"], "target 'seeded:NoSuch' cannot start"),
        (["--against=nothing"], "unknown target 'nothing'"),
        (["--against=seeded", "--target=seeded:Narrow"], "names no build for seeded:Narrow"),
        (["--against=seeded", "--against=llguidance"], "a build of llguidance, and no --target"),
        (["--against=seeded", "--against=seeded==1"], "two builds of one backend"),
    ],
)
def test_without_the_old_build_there_is_no_verdict(tmp_path, arguments, message):
    done = conformance("run", "--target=seeded", "--suite=special", *arguments, cwd=tmp_path)
    assert_one_line(done, message)


def test_the_settings_and_pytest_take_the_old_build(tmp_path):
    settings = {"target": "seeded:SpecialsAreText", "suite": "special", "depth": "quick"}
    settings["against"] = settings["target"]
    lines = (f"{key} = {json.dumps(value)}" for key, value in settings.items())
    (tmp_path / "pyproject.toml").write_text("\n".join(["[tool.conformance]", *lines]))
    assert conformance("run", cwd=tmp_path).returncode == 0
    command = sys.executable, "-m", "pytest", "--pyargs", "conformance.suites"
    assert execute(*command, cwd=tmp_path).returncode == 0
    done = execute(*command, "--conformance-against=seeded", cwd=tmp_path)
    assert (done.returncode, "[MUST, worse]" in done.stdout) == (1, True)


def test_a_digest_changes_with_one_bit_and_not_with_the_words():
    def digest(bits, observed):
        about = "mask.sound", "check", "symptom", frozenset(), "expected", observed
        return digests("case", CheckResult([Violation(*about, evidence=(Observed(0, bits),))]))

    assert digest(1 << 50_000, "one") == digest(1 << 50_000, "other") != digest(3 << 49_999, "one")
