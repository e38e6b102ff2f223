"""Validators of whole outputs, independent of the reference: `jsonschema`, `regex` and Lark."""

from collections.abc import Sequence

from ...core.constraint import (
    AnyJson,
    Choice,
    Constraint,
    Grammar,
    Json,
    Raw,
    Regex,
    Structure,
    Styled,
    Tags,
)
from ...core.errors import HarnessError
from ...core.violation import Valid, WholeOutput
from ...core.vocabulary import Vocabulary
from ...core.vocabulary.tokens import readable
from .formats import Reader
from .grammars import derives
from .patterns import UnspecifiedError, matches_whole
from .schemas import satisfies
from .styles import is_styled


def is_valid(
    constraint: Constraint, output: bytes, tokens: Sequence[tuple[int, bytes]] = ()
) -> bool | None:
    """Whether the output is valid, or None where the contract leaves that open.

    `tokens` are the ids and bytes that spell the output, for constraints on whole tokens.
    """
    try:
        match constraint:
            case Json(schema):
                return satisfies(schema, output)
            case Styled():
                return is_styled(constraint, output)
            case AnyJson():
                return satisfies(True, output)
            case Regex():
                return matches_whole(constraint, output.decode())
            case Choice(options):
                return output.decode() in options
            case Grammar():
                return derives(constraint, tokens or [(-1, output)])
            case Tags():
                return Reader(output, tokens).verdict(constraint.as_format())
            case Structure(root, syntax):
                return Reader(output, tokens).verdict(root, syntax)
            case Raw():
                return None
    except UnicodeDecodeError:
        return False
    except UnspecifiedError:
        return None


def confirm_validity(constraint: Constraint, claim: WholeOutput, vocab: Vocabulary) -> str:
    """The witness for what the reference says of an output. Raises if the validator disagrees."""
    output, valid = claim.output, isinstance(claim, Valid)
    tokens = [(token, vocab.texts[token]) for token in claim.tokens]
    verdict = f"{readable(output)} {'valid' if valid else 'invalid'}"
    if is_valid(constraint, output, tokens) is not valid:
        raise HarnessError(f"the reference calls {verdict}, but the independent validator does not")
    names = {Json: "`jsonschema`", AnyJson: "`json`", Regex: "`regex`", Grammar: "Lark"}
    names[Styled] = "`jsonschema` and `json.dumps`"
    name = names.get(type(constraint), "a plain reading of the constraint")
    return f"An independent validator ({name}) finds {verdict}."
