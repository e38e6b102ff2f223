"""Is my server affected? A server's cells and findings, for its operator."""

import json

from ....core.contract import FAMILIES
from ....core.evidence import missing_evidence
from ....core.results import Answer, Finding, Results, TargetInfo, Trouble
from ....core.violation import Violation
from ...chat.judge import OF_TOOLS
from ..clauses import EMPTY_REPLY

MAIN_CLAUSE = "stop.masked-until-complete"  # the one that most operators ask about
UNTRIED_IDS = "Other ids were not tried"  # the answer repeats any note that begins so
_UNTIL_THEN = " Until then, "  # in a remedy, this begins a workaround for that one server

_VALIDATE = "validate each reply against its schema"
_ACCEPT_CUT = (
    "keep `max_tokens` tight, and accept a reply that was cut only if it is a whole object or "
    "array that fits its schema"
)

# For a symptom or else a clause: what its violation means to clients, and what an operator can set.
_TROUBLES = {
    EMPTY_REPLY: (
        "A constraint that it cannot compile gets an empty reply, with a normal finish reason.",
        "Treat an empty reply as an error, and take what is named here out of the constraint or "
        "change the grammar backend. No `logit_bias` helps.",
    ),
    MAIN_CLAUSE: (
        "A stop id can end a reply in the middle of its document, with a normal finish reason.",
        f"Do not trust the finish reason, and {_VALIDATE}. Upgrade the engine or change its "
        "grammar backend; in vLLM, xgrammar masks extra stop ids from 0.28.0.",
    ),
    "stop.allowed-when-complete": (
        "A finished document cannot always stop, and runs on to the token limit.",
        f"Upgrade it, {_ACCEPT_CUT}.",
    ),
    "stop.every-id-ends": (
        "Some stop ids cannot end a finished document, so the model has to pick another.",
        f"Upgrade it or change its grammar backend. If replies run on, {_ACCEPT_CUT}.",
    ),
    "special.never-text": (
        "An invisible control token can count as text, so a reply can fall short of its schema.",
        f"Upgrade it, and {_VALIDATE}. In constrained requests with no reasoning and no tools, "
        "you can also give the control tokens named here a `logit_bias` of -100.",
    ),
    "state.answers-in-time": (
        "One request with a constraint can take the server down.",
        "Keep the fields named here from untrusted clients, and run it under a supervisor.",
    ),
    "admit.enforced-or-refused": (
        "It accepts a constraint, or a keyword of one, and does not enforce it.",
        f"Check that structured output is switched on, avoid what is named here, and {_VALIDATE}.",
    ),
    "admit.bad-input-refused": (
        "A malformed or very deep constraint is ignored, or takes the server down.",
        "Check clients' schemas and grammars, and bound their size, before they reach it.",
    ),
    "finish.length-is-reported": (
        "A reply that is cut at the token limit is reported as a normal stop.",
        "Treat a reply whose token count has reached `max_tokens` as cut.",
    ),
    "finish.stop-string-is-reported": (
        "A reply that a stop string cut looks like a finished one.",
        "Leave `stop` out of constrained requests.",
    ),
    "finish.stream-agrees": (
        "A streamed reply differs from the same reply without streaming.",
        "Set `stream` to false in constrained requests.",
    ),
    **dict.fromkeys(
        OF_TOOLS,
        (
            "A forced tool call can come back missing, cut or invalid, as if all were well.",
            "Check that each reply has a call, and validate its arguments before you run it.",
        ),
    ),
    "finish.options-survive": (
        "One request with a constraint and `ignore_eos` can fail, or take the server down.",
        "Strip `ignore_eos` from clients' requests, and do not start it with `--ignore-eos`.",
    ),
    "finish.requests-isolated": (
        "Requests that run at the same time affect each other.",
        f"Upgrade it, and {_VALIDATE}. If you can spare the throughput, serve one at a time: "
        "`--parallel 1`, or `--max-num-seqs 1` in vLLM.",
    ),
}
_OTHERWISE = (
    "It does not hold a reply to its constraint as it should.",
    f"Upgrade it, and {_VALIDATE}.",
)


def workaround(violation: Violation, bannable: list[int]) -> str:
    """What to do about a leaking stop id. Replies were seen to end with `bannable` banned."""
    if violation.clause != MAIN_CLAUSE:
        return ""
    if "request-stop-id" in violation.traits:
        return f"{_UNTIL_THEN}leave `stop_token_ids` out of constrained requests."
    if not bannable:
        return ""
    bias = json.dumps(dict.fromkeys(bannable, -100))
    return f"{_UNTIL_THEN}send a `logit_bias` of {bias} in constrained requests, and in no others."


def add_answers(results: Results, servers: list[str]) -> None:
    for target in (each for each in results.targets if each.id in servers):
        target.answer = _answer(target, results.of_targets([target]))


def _answer(target: TargetInfo, results: Results) -> Answer:
    """A server is unaffected only if the whole probe ran, with no gap, and `MAIN_CLAUSE` passed."""
    troubles, cells = _troubles(results.findings), results.cells
    missing = [] if results.complete else ["the run was interrupted"]
    if target.run and 0 < len(target.run.suites) < len(FAMILIES):
        missing.append(f"no suite was run but {', '.join(target.run.suites)}")
    missing += [c.reason or c.outcome for c in cells if c.gap or c.outcome == "error"]
    left_out = [c.reason or c.outcome for c in cells if c.outcome in ("not-run", "timeout")]
    left_out += [note for note in target.notes if note.startswith(UNTRIED_IDS)]
    unchecked = list(dict.fromkeys([*missing, *left_out]))
    if any(each.serious for each in troubles):
        return Answer("yes", troubles, unchecked)
    passed = any(cell.clause == MAIN_CLAUSE and cell.outcome == "pass" for cell in cells)
    sure = passed and not missing and not missing_evidence(results)
    return Answer("no" if sure else "unknown", troubles, unchecked)


def _troubles(findings: list[Finding]) -> list[Trouble]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: each.level):
        advice = _TROUBLES.get(finding.symptom) or _TROUBLES.get(finding.clause, _OTHERWISE)
        groups.setdefault(advice, []).append(finding)
    troubles = []
    for (what, fix), group in groups.items():
        own = dict.fromkeys("".join(each.remedy.partition(_UNTIL_THEN)[1:]) for each in group)
        evidence = list(dict.fromkeys(f"Under {f.constraint}: {f.observed}" for f in group))
        troubles.append(Trouble(what, group[0].level == "MUST", evidence, fix + "".join(own)))
    return troubles
