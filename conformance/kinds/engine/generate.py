"""Requests whose scripts are valid outputs, and the ways to make them harder."""

from random import Random
from typing import Any

from msgspec.structs import replace

from conformance.core import vocabulary
from conformance.core.constraint import Constraint
from conformance.core.dialect import NARROWEST
from conformance.core.vocabulary import BYTES
from conformance.oracle.reference import Reference
from conformance.strategies.outputs import draw_output
from ..matcher.keywords import near_misses
from .case import (
    ADDED,
    ANSWER,
    END_ANSWER,
    END_THINK,
    EOS,
    ORDINARY,
    SPECIAL,
    THINK,
    Request,
    Scenario,
)

OTHER_STOPS = SPECIAL, ADDED, ORDINARY
LONGEST_OUTPUT = 80
AFTER_THE_STOP = tuple(b"a}")  # for drafts to run into
STRAY = b'!x"]0 '


class NothingToSay(Exception):
    """The constraint has no short output."""


def _reference(constraint: Constraint) -> Reference:
    return Reference(constraint, vocabulary.load(BYTES))  # whose ids are ours


def valid(constraint: Constraint, rng: Random, stop: int = EOS) -> Request:
    output = draw_output(_reference(constraint), NARROWEST, (EOS,), rng)
    if not output or len(output) > LONGEST_OUTPUT:
        raise NothingToSay
    return Request((*output[:-1], stop, *AFTER_THE_STOP), constraint)


def near_miss(pair: tuple[Constraint, Constraint], rng: Random) -> Request:
    """Its script is valid under the second constraint, but not under its own."""
    misses = near_misses(_reference(pair[0]), _reference(pair[1]), (EOS,), rng)
    if not (short := [each for each in misses if len(each) <= LONGEST_OUTPUT]):
        raise NothingToSay
    return Request(rng.choice(short), pair[0])


def prose(rng: Random) -> tuple[int, ...]:
    return tuple(rng.choices(b'hm, so {}"!', k=rng.randint(1, 12)))


def unconstrained(rng: Random) -> Request:
    return Request((*prose(rng), *prose(rng), EOS))


def with_adversarial_tokens(request: Request, rng: Random, stops: tuple[int, ...] = ()) -> Request:
    """Tempted at most positions: by one of `stops`, or else by a byte that is illegal there."""
    assert request.constraint
    position, adversarial_tokens = _reference(request.constraint).start(NARROWEST), []
    for place, token in enumerate(request.script):
        illegal = [byte for byte in STRAY if position.after(bytes([byte])).illegal]
        options = list(stops) * position.incomplete if stops else illegal
        adversarial_tokens += (
            [(place, rng.choice(options))] if options and rng.random() < 0.7 else []
        )
        if token >= EOS:
            break
        position = position.after(bytes([token]))
    return replace(
        request, adversarial_tokens=tuple(adversarial_tokens), drafts_adversarial=rng.random() < 0.4
    )


def in_its_string(request: Request, adversary: int) -> Request:
    """Tempted where the script's last string is about to close."""
    end = next(place for place, token in enumerate(request.script) if token >= EOS)
    return replace(
        request, adversarial_tokens=((bytes(request.script[:end]).rindex(b'"'), adversary),)
    )


def adversarial(constraint: Constraint, rng: Random) -> Request:
    return with_adversarial_tokens(valid(constraint, rng), rng, rng.choice([(), (), (EOS,)]))


def after_reasoning(request: Request, rng: Random) -> Request:
    thought = (*[THINK] * rng.randint(0, 1), *prose(rng), END_THINK)
    adversarial_tokens = tuple(
        (place + len(thought), token) for place, token in request.adversarial_tokens
    )
    return replace(
        request, script=(*thought, *request.script), adversarial_tokens=adversarial_tokens
    )


def in_blocks(request: Request, rng: Random) -> Request:
    """Reasoning none or more times, and an answer, in its markers or not, that may be prose."""
    thoughts = [(THINK, *prose(rng), END_THINK) for _ in range(rng.choice([0, 0, 1, 2]))]
    answer = rng.choice([request.script[: request.script.index(EOS)], prose(rng)])
    answer = rng.choice([answer, *[(ANSWER, *answer, END_ANSWER)] * 2])
    return Request(
        (*(token for each in thoughts for token in each), *answer, EOS), request.constraint
    )


def served(rng: Random, *requests: Request, **settings: Any) -> Scenario:
    """Each way to decode is switched on at random, so that one fault does not shadow the others."""
    drawn: dict[str, Any] = {
        "drafts": rng.choice([0, 0, 1, 3]),
        "async_scheduling": rng.random() < 0.3,
    }
    return Scenario(requests, **drawn | settings)
