"""Is my server affected? A server's cells and findings, for its operator."""

from ..results import Answer, Cell, Report, Results, Trouble

_VALIDATE = "validate each reply against its schema"

# For a clause: what its violation means to clients, and what an operator can set.
_TROUBLES = {
    "stop.masked-until-complete": (
        "A stop id can end a reply in the middle of its document, with a normal finish reason.",
        "Upgrade the engine or change its grammar backend; in vLLM, xgrammar masks extra stop "
        "ids from 0.28.0. Until then, send no ordinary token in `stop_token_ids`, and give each "
        "other id named here a `logit_bias` of -100 in constrained requests.",
    ),
    "stop.allowed-when-complete": (
        "A finished document cannot always stop, and runs on to the token limit.",
        "Keep `max_tokens` tight, and accept a reply that was cut if it parses.",
    ),
    "stop.every-id-ends": (
        "Some stop ids cannot end a finished document, so the model has to pick another.",
        "Make the id that the chat template ends a turn with the tokenizer's `eos_token`.",
    ),
    "special.never-text": (
        "An invisible control token can count as text, so a reply can fall short of its schema.",
        "Give the ids named here a `logit_bias` of -100 in constrained requests; llama-server "
        "can also be started with `--logit-bias ID-inf`.",
    ),
    "state.answers-in-time": (
        "One request with a constraint can take the server down.",
        "Keep the fields named here from untrusted clients, and run it under a supervisor.",
    ),
    "admit.enforced-or-refused": (
        "It takes a constraint, or a keyword of one, and does not enforce it.",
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
        "A streamed reply differs from the same one sent whole.",
        "Set `stream` to false in constrained requests.",
    ),
    "finish.options-survive": (
        "One request with a constraint and `ignore_eos` can fail, or take the server down.",
        "Strip `ignore_eos` from clients' requests, and do not start it with `--ignore-eos`.",
    ),
    "finish.requests-isolated": (
        "Requests that run at the same time affect each other.",
        "Serve one at a time until it is fixed: `--parallel 1`, or `--max-num-seqs 1` in vLLM.",
    ),
}
_OTHERWISE = (
    "It does not hold a reply to its constraint as it should.",
    f"Upgrade it, and {_VALIDATE}.",
)


def add_answers(results: Results, servers: list[str]) -> None:
    for target in (each for each in results.targets if each.id in servers):
        target.answer = _answer(
            [cell for cell in results.cells if cell.target == target.id],
            [finding for finding in results.findings if finding.target == target.id],
        )


def _answer(cells: list[Cell], findings: list[Report]) -> Answer:
    """It is unaffected only if the check that most are asking about has passed."""
    troubles: dict[str, Trouble] = {}
    for finding in sorted(findings, key=lambda each: each.level):
        what, fix = _TROUBLES.get(finding.clause, _OTHERWISE)
        trouble = troubles.setdefault(what, Trouble(what, finding.level == "MUST", [], fix))
        trouble.evidence.append(f"Under {finding.constraint}: {finding.observed}")
    outcomes = {cell.clause: cell.outcome for cell in cells}
    gaps = (cell for cell in cells if cell.outcome in ("error", "not-run", "timeout"))
    unchecked = list(dict.fromkeys(cell.reason or cell.outcome for cell in gaps))
    sure = outcomes.get("stop.masked-until-complete") == "pass" and "error" not in outcomes.values()
    serious = any(each.serious for each in troubles.values())
    return Answer(
        "yes" if serious else "no" if sure else "unknown", [*troubles.values()], unchecked
    )
