"""A gated constraint leaves the reasoning free, and applies from the token after it ends."""

import json
from itertools import product
from random import Random
from typing import Any

import pytest
from msgspec.structs import replace

from conformance.core.constraint import Constraint
from conformance.kinds.chat.case import (
    PLAIN_ANSWER,
    PLAIN_CALL,
    PLAIN_FORMAT,
    PLAIN_REASONING,
    PLAIN_TEXT,
    PLAIN_TOOL,
    Chat,
    Opening,
)
from conformance.kinds.chat.generate import some_deltas
from conformance.kinds.chat.route import holding
from conformance.kinds.chat.search import ChatSearch
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.generate import adversarial, after_reasoning, in_blocks, served, valid
from conformance.kinds.engine.search import EngineSearch
from conformance.strategies.constraints import any_constraint, documents, json_schemas

from .marks import clauses


@clauses("reasoning.free-until-end", "reasoning.enforced-after-end")
def test_the_constraint_begins_after_the_end_marker(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        return served(rng, after_reasoning(adversarial(constraint, rng), rng), reasoning="gated")

    engine(any_constraint(), plan)


@clauses("reasoning.enforced-after-end")
def test_a_draft_may_cross_the_end_marker(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = after_reasoning(adversarial(constraint, rng), rng)
        return served(rng, request, reasoning="gated", drafts=rng.randint(2, 6))

    engine(documents(), plan)


@clauses("reasoning.hint-honoured")
def test_the_hint_decides_and_else_the_prompt(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = rng.choice(
            [
                replace(request := adversarial(constraint, rng), reasoning_ended=True),
                replace(request, prompt="closed"),
                replace(after_reasoning(request, rng), reasoning_ended=False),
            ]
        )
        return served(rng, request, reasoning="gated")

    engine(documents(), plan)


@pytest.mark.parametrize("parser", ["gated", "framed"])
@pytest.mark.parametrize(("route", "hint"), [("chat", True), ("chat", None), ("responses", None)])
@clauses("reasoning.hint-survives")
def test_a_rendered_request_is_gated_as_a_direct_one(
    engine: EngineSearch, route: str, hint: bool | None, parser: str
) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = replace(in_blocks(valid(constraint, rng), rng), route=route, reasoning_ended=hint)
        return served(rng, request, reasoning=parser, drafts=0, async_scheduling=False)

    engine(json_schemas(), plan, share=0.3)


# ---- Each reasoning parser, through the Chat route ----


def chat(answer: str, opening: Opening, reasoning: str = PLAIN_REASONING, **options: Any) -> Chat:
    return Chat(((answer,),), reasoning=reasoning, opening=opening, **options)


@clauses("reasoning.enforced-after-end", "reasoning.free-until-end")
def test_the_grammar_starts_where_the_parser_ends_the_reasoning(reasoner: ChatSearch) -> None:
    openings = (each for each in reasoner.openings if each != "skipped")
    pairs = product(openings, (PLAIN_TEXT, PLAIN_ANSWER))
    reasoner(chat(text, opening, response_format=PLAIN_FORMAT) for opening, text in pairs)


@clauses("reasoning.content-is-the-answer")
def test_the_content_is_what_the_grammar_checked(reasoner: ChatSearch) -> None:
    usual = reasoner.openings[0]
    thoughts = ["", "a < b, so\n\nI say é", PLAIN_ANSWER]
    cases = [chat(PLAIN_ANSWER, usual, each, response_format=PLAIN_FORMAT) for each in thoughts]
    for opening, (marker, is_token) in product(reasoner.openings, reasoner.markers.items()):
        if opening != "skipped":
            case = chat(json.dumps({"a": holding(marker)}, ensure_ascii=False), opening)
            case = replace(case, response_format=PLAIN_FORMAT)
            cases += [case, replace(case, marker_tokens=True)] if is_token else [case]
    reasoner(replace(each, deltas=some_deltas(reasoner.rng)) for each in cases)


@clauses("reasoning.stream-agrees")
def test_any_split_streams_the_same_reasoning(reasoner: ChatSearch) -> None:
    count, rng = reasoner.count(3), reasoner.rng
    splits = [(1,), (1000,), *(some_deltas(rng) for _ in range(count))]
    shares = [round((n + 1 - rng.random()) / count, 3) or 1 for n in range(count)]
    cases = [chat("It is so.", opening, "Let me think.") for opening in reasoner.openings]
    reasoner(
        [
            *(replace(case, deltas=each) for case, each in product(cases, splits)),
            *(replace(case, deltas=(2,), cut=each) for case, each in product(cases, shares)),
            replace(cases[0], turns=((),), deltas=(1,)),
        ]
    )


@clauses("reasoning.calls-survive")
def test_calls_follow_the_reasoning(reasoner: ChatSearch) -> None:
    if not reasoner.tool_parsers:
        pytest.skip("no tool parser has the name of its model family")
    ways: list[dict[str, Any]] = [
        {"deltas": (1,)},
        {"deltas": some_deltas(reasoner.rng)},
        {"tool_choice": "required", "strict": True, "deltas": (3,)},
        {"tool_choice": "required", "strict": True, "turns": ((PLAIN_TEXT,),)},
        {"tool_choice": "named", "turns": ((PLAIN_TEXT,),)},
        {"turns": (("Let me see.", PLAIN_CALL),), "deltas": (3,)},
    ]
    plain = Chat(((PLAIN_CALL,),), (PLAIN_TOOL,), reasoning=PLAIN_REASONING)
    usual, *others = (each for each in reasoner.openings if each != "skipped")
    cases = [replace(plain, opening=usual, **way) for way in ways]
    cases += [replace(plain, opening=each, **ways[2]) for each in others]
    pairs = product(reasoner.tool_parsers, cases)
    reasoner(replace(case, tool_parser=name) for name, case in pairs)
