"""A finding's standalone script, which imports only the backend."""

from pathlib import Path

from conformance.campaign.findings import Counterexample
from conformance.campaign.script import assemble
from conformance.core import vocabulary
from conformance.core.constraint import Constraint, Raw, Tags, as_request
from conformance.core.contract import MET_BY_REFUSING
from conformance.core.files import folder_named
from conformance.core.operations import DECODERS, MatcherCase, Op
from conformance.core.results import Finding
from conformance.core.templates import render
from conformance.core.text import shortened
from conformance.core.violation import Trial
from conformance.core.vocabulary import Model
from conformance.core.vocabulary.source import BUILDERS
from conformance.targets import Target
from conformance.targets.worker import MEMORY_BYTES, PATIENCE
from conformance.worker import portable
from .control import control_of


def script(target: Target, found: Counterexample[MatcherCase], finding: Finding) -> str:
    case, violation = found.case, found.violation
    words = vocabulary.load(case.vocabulary)
    told = list(target.profile.told(case, words.eos))
    forcing = target.profile.dialect.token_forcing
    all_taken = bool(violation.holds) and "refusal" not in violation.traits
    control = control_of(case, as_request(case.constraint)[0])
    body = render(
        "kinds/matcher/script.py.jinja",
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
    return assemble(target.release, finding, body, [target.adapter, Path(portable.__file__)])


def _model(case: MatcherCase) -> str | None:
    """A hub id, or a folder that the script finds from any directory."""
    if not isinstance(case.vocabulary, Model):
        return None
    return str(folder_named(case.vocabulary.name) or case.vocabulary.name)


def _compile(constraint: Constraint) -> str:
    kind, text = as_request(constraint)
    shown = constraint.expression if isinstance(constraint, Raw) else repr(text)
    return f"compile_{kind}(tokenizer, {shown})"


def _lines(case: MatcherCase, trial: Trial, forcing: bool, all_taken: bool) -> list[str]:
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


def _call(case: MatcherCase, op: Op, forcing: bool) -> str:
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
