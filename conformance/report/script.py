"""A finding's standalone script, which imports only the backend."""

import ast
import sys
import textwrap
from itertools import groupby
from pathlib import Path

from .. import vocabulary
from ..case import DECODERS, Case, Op
from ..constraint import Constraint, Raw, Tags, as_request
from ..contract import MET_BY_REFUSING
from ..files import folder_named
from ..judge.violation import Trial
from ..results import Report
from ..search.control import control_of
from ..search.findings import Finding
from ..targets import Target
from ..targets.worker import MEMORY_BYTES, PATIENCE
from ..vocabulary import Model
from ..vocabulary.source import BUILDERS
from ..worker import portable
from .excerpt import excerpt, names_in
from .templates import render
from .text import printable, shortened


def script(target: Target, finding: Finding[Case], report: Report) -> str:
    case, violation = finding.case, finding.violation
    words = vocabulary.load(case.vocabulary)
    told = list(target.profile.told(case, words.eos))
    forcing = target.profile.dialect.token_forcing
    all_taken = bool(violation.holds) and "refusal" not in violation.traits
    control = control_of(case, as_request(case.constraint)[0])
    body = render(
        "case.py.jinja",
        variant=target.spec.program or target.spec.variant,
        model=_model(case),
        source=case.vocabulary,
        builders=BUILDERS,
        size=words.size,
        eos=words.eos,
        for_tokenizer=told if case.told == "tokenizer" else None,
        for_matcher=told if case.told == "matcher" else None,
        grammar=_compile(case.constraint),
        trials={
            name: (trial, _lines(case, trial, forcing, all_taken))
            for name, trial in violation.trials.items()
        },
        holds=violation.holds,
        plain=_compile(control.constraint),
        plain_tokens=list(control.ops[-1].tokens),
        may_refuse=violation.clause in MET_BY_REFUSING,
        seconds=target.deadline * PATIENCE,
        memory=MEMORY_BYTES,
    )
    return assemble(target.release, report, body, [target.adapter, Path(portable.__file__)])


def assemble(release: str, report: Report, body: str, files: list[Path]) -> str:
    """A script of `body`, and of what that needs from `files`. The first calls the backend."""
    used = {"sys"}.union(*map(names_in, ast.parse(body).body))
    excerpts = [excerpt(path, used) for path in files]
    standard = [f"import {name}" for name in sorted(used & sys.stdlib_module_names)]
    theirs = [line for lines, _ in excerpts for line in lines]
    imports = sorted(_merged([*standard, *theirs]), key=_import_order)
    return render(
        "script.py.jinja",
        header=_header(release, report),
        imports=[list(group) for _, group in groupby(imports, lambda line: _import_order(line)[0])],
        adapter=excerpts[0][1],
        helpers=[each for _, definitions in excerpts[1:] for each in definitions],
        body=body,
        used=used,
    )


def _merged(imports: list[str]) -> set[str]:
    """With one line for each module that names are taken from."""
    names: dict[str, set[str]] = {}
    for line in imports:
        module, _, listed = line.rpartition("import ")
        names.setdefault(module or line, set()).update(listed.split(", "))
    return {
        f"{key}import {', '.join(sorted(each))}" if key.startswith("from ") else key
        for key, each in names.items()
    }


def _import_order(line: str) -> tuple[bool, bool, str]:
    keyword, module = line.split()[:2]
    return module.partition(".")[0] not in sys.stdlib_module_names, keyword == "from", module


def _header(release: str, report: Report) -> list[str]:
    """As comment lines, out of which no text can break."""
    setting = [f"Constraint: {report.constraint}", f"Stop ids:   {report.stop_ids}"]
    paragraphs = [
        f"{report.subject(release)} violates {report.clause} ({report.level}).",
        "",
        *([f"Argument:   {step}" for step in report.steps] if report.kernel else setting),
        *(f"Step:       {step}" for step in report.steps if report.layer),
        f"Expected:   {report.expected}",
        f"Observed:   {report.observed}",
        *([f"It needs:   {'; '.join(report.needs)}"] if report.needs else []),
        f"Witness:    {report.witness}",
        *([f"Blame:      {report.blame}"] if report.blame else []),
        f"Remedy:     {report.remedy}",
        "",
        "This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.",
    ]
    wrap = textwrap.TextWrapper(96, subsequent_indent=" " * 12, break_on_hyphens=False).wrap
    return [f"# {line}".rstrip() for text in paragraphs for line in wrap(printable(text)) or [""]]


def _model(case: Case) -> str | None:
    """A hub id, or a folder that the script finds from any directory."""
    if not isinstance(case.vocabulary, Model):
        return None
    return str(folder_named(case.vocabulary.name) or case.vocabulary.name)


def _compile(constraint: Constraint) -> str:
    kind, text = as_request(constraint)
    shown = constraint.expression if isinstance(constraint, Raw) else repr(text)
    return f"compile_{kind}(tokenizer, {shown})"


def _lines(case: Case, trial: Trial, forcing: bool, all_taken: bool) -> list[str]:
    """With `all_taken`, the matcher that is asked took every token on its way to the question."""
    words, lines = vocabulary.load(case.vocabulary), []
    for index, op in enumerate(trial.ops, 1):
        line = _call(case, op, forcing)
        if op.op.startswith("new") or op.op in ("fork", "reload"):
            line = f"m{op.matcher} = {line}"
        elif op.op in DECODERS:
            lines += [
                f"tokens = {list(op.tokens)}  # {shortened(words.show(*op.tokens))}",
                f"decoded = {line}",
            ]
            lines.append('print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")')
            lines += ["return " + trial.view.replace("{}", "decoded")] * (index == len(trial.ops))
            continue
        elif index == len(trial.ops):
            line = "return " + trial.view.replace("{}", line)
        elif op.op == "accept" and all_taken and op.matcher == trial.ops[-1].matcher:
            line = line.replace("in_turn", "feed", 1)
        lines.append(f"{line}  # {words.show(*op.tokens)}" if op.tokens else line)
    return lines


def _call(case: Case, op: Op, forcing: bool) -> str:
    matcher, tokens = f"m{op.matcher}", list(op.tokens)
    others = ", ".join(f"m{other}" for other in op.others)
    match op.op:
        case "new":
            return "new_matcher(grammar, MATCHER_STOP_IDS)"
        case "new_reloaded":
            return "new_matcher(reload_grammar(grammar), MATCHER_STOP_IDS)"
        case "new_reshaped":
            assert isinstance(case.constraint, Tags)
            return f"new_matcher({_compile(case.constraint.reshaped())}, MATCHER_STOP_IDS)"
        case "decode" | "decode_forced":
            grammar = "without_forcing(grammar)" if forcing and op.op == "decode" else "grammar"
            return f"decode(mask, accept, new_matcher({grammar}, MATCHER_STOP_IDS), SIZE, tokens)"
        case "accept":
            return f"in_turn(accept, {matcher}, {tokens})"
        case "sample":
            return f"sample(apply_mask, mask({matcher}, SIZE), SIZE, {tokens})"
    words = vocabulary.load(case.vocabulary)
    arguments = {
        "fork": others,
        "accept_batch": f"{matcher}, {tokens}",
        "accept_all": f"{matcher}, {tokens}",
        "accept_text": f"{matcher}, {words.text(tokens)!r}",
        "accept_together": f"[{matcher}, {others}], {tokens}",
        "accept_text_together": f"[{matcher}, {others}], {[words.text([t]) for t in tokens]}",
        "rollback_together": f"[{matcher}, {others}], {op.count}",
        "validate": f"{matcher}, {tokens}",
        "rollback": f"{matcher}, {op.count}",
        "mask": f"{matcher}, SIZE",
        "mask_otherwise": f"{matcher}, SIZE",
        "mask_together": f"[{matcher}, {others}], SIZE",
        "draft_masks": f"{matcher}, {tokens}, {list(op.parents)}, SIZE",
    }
    return f"{op.op}({arguments.get(op.op, matcher)})"
