"""How many random mutants of xgrammar's C++ fail our gate, and how many its own tests."""

import json
import os
import pickle
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from conformance.core.files import read_json, write_text
from conformance.core.text import code
from conformance.targets.worker import COUNTERS

from ..plan import Plan
from ..table import Table
from . import gate_run, own_tests
from .build import Build, CompileError, measured, sdist
from .operators import Site, mutated, sites

SAMPLE_SIZE = 100
DRAWN = 1100  # for ten samples, since a few do not compile
PATIENCE = 10  # times the seconds that its tests took unchanged, after which a mutant hangs them


def with_mutants() -> Build:
    header = Path(__file__).with_name("mutants.h")
    return Build("mutants", [f"-DMUTANTS={DRAWN}", "-include", str(header)])


@cache
def drawn() -> dict[int, Site]:
    every = [s for name in measured() for s in sites(name, (sdist() / "cpp" / name).read_bytes())]
    return dict(enumerate(Random(0).sample(every, DRAWN)))


def compiled(at_once: int) -> list[int]:
    """The mutants that are in the build, which is made if need be."""
    build = with_mutants()
    if not (listed := build.folder / "mutants.json").exists():
        with ThreadPoolExecutor(at_once) as pool:
            kept = pool.map(partial(_compile, build), measured())
            write_text(listed, json.dumps(sorted(number for each in kept for number in each)))
    build.make(at_once)
    return list(read_json(listed))


def _compile(build: Build, name: str) -> list[int]:
    """Compile a file, without the mutants that the compiler refuses."""
    own = {number: site for number, site in drawn().items() if site.file == name}
    source, path = (sdist() / "cpp" / name).read_bytes(), build.sources / name
    while True:
        path.write_bytes(mutated(source, own))
        path.with_suffix(".o").unlink(missing_ok=True)
        try:
            build.compile(path)
            return list(own)
        except CompileError as error:
            lines = re.findall(rf"{re.escape(name)}:(\d+):\d+: +(?:error|required)", str(error))
            bad = [number for number, site in own.items() if str(site.line) in lines]
            if not bad:
                raise
            own = {number: site for number, site in own.items() if number not in bad}


def _interpreters() -> tuple[Path, Path]:
    """One that takes its mutant from the environment, and one that never has any."""
    build = with_mutants()
    return build.python(), build.python("original", "import os; os.environ.pop('MUTANT', None)")


def survey_theirs(survey: Path) -> None:
    """For each of its tests that passes unchanged, its seconds and the mutants it depends on."""
    with TemporaryDirectory() as scratch:
        survey.parent.mkdir(parents=True, exist_ok=True)
        files = {COUNTERS: f"{scratch}/counters", own_tests.SURVEY: str(survey.absolute())}
        own_tests.run(_interpreters()[1], files)


def killed_by_theirs(survey: Path, number: int) -> bool:
    tests = read_json(survey)
    seconds = {name: each[0] for name, each in tests.items() if number in each[1]}
    if not seconds:
        return False
    with TemporaryDirectory() as scratch:
        write_text(
            chosen := Path(scratch, "tests"), json.dumps(sorted(seconds, key=seconds.__getitem__))
        )
        files = sorted({name.partition("::")[0] for name in seconds})
        environment = {"MUTANT": str(number), own_tests.CHOSEN: str(chosen)}
        limit = 120 + PATIENCE * sum(seconds.values())
        try:
            return own_tests.run(_interpreters()[0], environment, ["-x", *files], limit) != 0
        except subprocess.TimeoutExpired:
            return True


def survey_ours(tape: Path) -> None:
    with TemporaryDirectory() as scratch:
        os.environ[COUNTERS] = f"{scratch}/counters"
        played = gate_run.record(_interpreters()[1], Path(scratch, "counters"))
    tape.parent.mkdir(parents=True, exist_ok=True)
    tape.write_bytes(pickle.dumps(played))


def killed_by_ours(tape: Path, number: int) -> tuple[str, list[str]]:
    os.environ["MUTANT"] = str(number)
    return gate_run.hunt(*_interpreters(), number, pickle.loads(tape.read_bytes()))


def measure(plan: Plan) -> Table:
    sample = compiled(plan.at_once)[plan.sample * SAMPLE_SIZE :][:SAMPLE_SIZE]
    _interpreters()  # before several jobs try to make them
    jobs = [(number,) for number in sample]
    survey = plan.folder(sources=()) / "survey.json"
    plan.each(partial(survey_theirs, survey), [()], sources=())
    theirs = plan.each(partial(killed_by_theirs, survey), jobs, sources=())
    plan.each(partial(survey_ours, tape := plan.folder() / "tape.pickle"), [()])
    ours = plan.each(partial(killed_by_ours, tape), jobs)

    details = Table(("Mutant", "Where", "Change", "Its tests", "Our gate"))
    for number, by_them, (by_us, notes) in zip(sample, theirs, ours, strict=True):
        file, line, change, *_ = drawn()[number]
        outcome = f"killed by {by_us}" if by_us else f"survived: {'; '.join(notes) or 'no change'}"
        details.add(number, f"{file}:{line}", code(change), "killed" if by_them else "", outcome)
    write_text(plan.work / f"mutants-{plan.sample}.md", f"{details}\n")

    sides = Counter(
        (bool(by_us), by_them) for by_them, (by_us, _) in zip(theirs, ours, strict=True)
    )
    both, only_us, only_them = sides[True, True], sides[True, False], sides[False, True]
    headings = "Only its tests", "Only our gate", "Killed by its tests", "Killed by our gate"
    table = Table(("Sample", "Mutants", *headings))
    counts = only_them, only_us, both + only_them, both + only_us
    table.add(plan.sample, len(sample), *counts, met=only_us > only_them)
    return table
