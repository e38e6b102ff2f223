"""Confirms what a violation claims about validity, without trusting the reference."""

from random import Random

import numpy as np

from conformance.core.errors import HarnessError
from conformance.core.operations import MatcherCase
from conformance.core.violation import Doomed, Invalid, Valid, Violation
from conformance.core.vocabulary import load
from conformance.core.vocabulary.tokens import Tokens, readable
from conformance.oracle.reference.masks import unpack
from conformance.oracle.validators import confirm_validity
from conformance.targets import Target
from .judge.context import CaseContext
from .judge.fresh import MASK, fresh_ops

WALKS, STEPS = 4, 100
CLOSERS = b'"]}0'


def confirm(target: Target, case: MatcherCase, violation: Violation) -> str:
    """The witness, in a sentence. Raises `HarnessError` if there is none."""
    match violation.claim:
        case Valid(output, tokens):
            return _judged(case, output, tokens, valid=True)
        case Invalid(output, tokens):
            return _judged(case, output, tokens, valid=False)
        case Doomed(tokens):
            return _drive_on(target, case, tokens)
    if violation.check == "alive":
        return "The process did the same when the case was run again."
    if len(violation.trials) > 1 or violation.check in ("fresh", "output"):
        return "The target's own answers show it. No reference is involved."
    return "The tokenizer itself says what that id is. No reference is involved."


def _drive_on(target: Target, case: MatcherCase, tokens: Tokens) -> str:
    """Follow the target's own masks to a stop, or to a dead end."""
    context = CaseContext(case, target.profile)
    vocabulary, stop = context.vocabulary, context.stop_ids[0]
    for walk in range(WALKS):
        rng, history = Random(walk), tokens
        for _ in range(STEPS):
            output = vocabulary.text(history)
            answers = target.play(case, fresh_ops(history, MASK))
            if not isinstance(answers, list) or answers[1] != len(history):
                return f"The target cannot go on with {readable(output)}, which its masks allow."
            mask = unpack(answers[2] if isinstance(answers[2], bytes) else b"")[: vocabulary.size]
            if len(mask) and mask[stop]:
                judged = _judged(case, output, history, valid=False)
                return (
                    f"Following its own masks, the target stops after {readable(output)}. {judged}"
                )
            options = [
                token
                for token in np.flatnonzero(mask).tolist()
                if vocabulary.is_text(token) and token not in context.stop_ids
            ]
            if not options:
                return f"The target's masks lead to {readable(output)}, and then allow no text."
            closers = [token for token in options if vocabulary.texts[token] in CLOSERS]
            history += (rng.choice(closers if closers and rng.random() < 0.7 else options),)
    raise HarnessError(
        f"the target allows {readable(vocabulary.text(tokens))}, which the reference does not, "
        "and could not be driven to a stop to confirm it"
    )


def _judged(case: MatcherCase, output: bytes, tokens: Tokens, valid: bool) -> str:
    texts = load(case.vocabulary).texts
    return confirm_validity(case.constraint, output, valid, [(t, texts[t]) for t in tokens])
