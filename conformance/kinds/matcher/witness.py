"""Confirms what a violation claims about validity, without trusting the reference."""

from random import Random

import numpy as np

from ...core.errors import HarnessError
from ...core.operations import MatcherCase
from ...core.violation import DeadPrefix, Invalid, Violation, WholeOutput
from ...core.vocabulary import load
from ...core.vocabulary.tokens import Tokens, readable
from ...oracle.reference.masks import unpack
from ...oracle.validators import confirm_validity
from ...targets import Target
from .judge.context import CaseContext
from .judge.fresh import MASK, fresh_ops

WALKS, STEPS = 4, 100
CLOSERS = b'"]}0'
# These checks never ask the reference.
_BY_CHECK = {
    "format": "An independent validator (`jsonschema-rs`) finds the value outside its format.",
    "malformed": "The flaw can be read in the constraint itself.",
    "parts": "The backend's own answers show it: it compiles each part.",
    "loads": "The backend's own answers show it: it loads the same tokens in a plainer file.",
    "report": "The output and the backend's own mask show it, without any model of the constraint.",
}


def confirm(target: Target, case: MatcherCase, violation: Violation) -> str:
    """The witness, in a sentence. Raises `HarnessError` if there is none."""
    if violation.check in _BY_CHECK:
        return _BY_CHECK[violation.check]
    match violation.claim:
        case WholeOutput() as claim:
            return confirm_validity(case.constraint, claim, load(case.vocabulary))
        case DeadPrefix(tokens):
            return _follow_masks(target, case, tokens)
    if len(violation.trials) > 1 or violation.check in ("fresh", "output"):
        return "The backend's own answers show the fault, without any model of the constraint."
    return "The vocabulary alone says what each id is, without any model of the constraint."


def _follow_masks(target: Target, case: MatcherCase, tokens: Tokens) -> str:
    """Follow the target's own masks to a stop, or to a dead end."""
    context = CaseContext(case, target.profile)
    vocabulary, stop = context.vocabulary, context.stop_ids[0]
    for walk in range(WALKS):
        rng, history = Random(walk), tokens
        for _ in range(STEPS):
            output = vocabulary.text(history)
            answers = target.play(case, fresh_ops(history, MASK))
            if not isinstance(answers, list) or answers[1] != len(history):
                return f"The backend does not accept {readable(output)}, though its masks allow it."
            mask = unpack(answers[2] if isinstance(answers[2], bytes) else b"")[: vocabulary.size]
            if len(mask) and mask[stop]:
                verdict = confirm_validity(case.constraint, Invalid(output, history), vocabulary)
                return f"The backend's own masks allow {readable(output)} and a stop. {verdict}"
            options = [
                token
                for token in np.flatnonzero(mask).tolist()
                if vocabulary.is_text(token) and token not in context.stop_ids
            ]
            if not options:
                return f"The backend's masks lead to {readable(output)}, and then allow no text."
            closers = [token for token in options if vocabulary.texts[token] in CLOSERS]
            history += (rng.choice(closers if closers and rng.random() < 0.7 else options),)
    raise HarnessError(
        f"the target allows {readable(vocabulary.text(tokens))}, which the reference does not, "
        "but no walk along its masks reached a stop or a dead end to confirm that"
    )
