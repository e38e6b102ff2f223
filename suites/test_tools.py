"""What a model says under a tool's grammar, or with none, comes back as the calls that it made."""

from itertools import product
from random import Random
from typing import Any

from msgspec.structs import replace

from conformance.campaign.search import Search
from conformance.kinds.chat.case import (
    PLAIN_ANSWER,
    PLAIN_CALL,
    PLAIN_FORMAT,
    PLAIN_TEXT,
    PLAIN_TOOL,
    Call,
    Chat,
    Tool,
    ToolChoice,
    Turn,
    closed,
)
from conformance.kinds.chat.generate import USES, Used, some_deltas, using
from conformance.kinds.chat.route import holding
from conformance.kinds.chat.search import ChatSearch
from conformance.kinds.live_tools.case import ToolProbe

from .marks import clauses

OTHER_TOOL = Tool("count", closed({"n": {"type": "integer"}}))
OTHER_CALL, SAME_TOOL = Call("count", {"n": 7}), Call("lookup", {"city": "Oslo"})
ONE, TWO = (PLAIN_CALL,), (PLAIN_CALL, OTHER_CALL)
FORCED: dict[str, Any] = {"tool_choice": "required", "strict": True}


def chat(*turns: Turn, **options: Any) -> Chat:
    return Chat(turns, (PLAIN_TOOL, OTHER_TOOL), **options)


def both_ways(case: Chat, rng: Random) -> list[Chat]:
    """Under a grammar, and streamed with none."""
    return [replace(case, **FORCED), replace(case, deltas=some_deltas(rng))]


@clauses("tools.stream-agrees")
def test_any_split_streams_the_whole_reply(tools: ChatSearch) -> None:
    splits = [(1,), (1000,), *(some_deltas(tools.rng) for _ in range(tools.count(2)))]
    tools(
        [
            *(chat(turn, deltas=each) for turn, each in product((ONE, TWO), splits)),
            chat(ONE, deltas=(1,), split_markers=True),
            *(chat(TWO, deltas=each, **FORCED) for each in splits[:3]),
            chat(ONE, deltas=splits[2], tool_choice="named"),
        ]
    )


@clauses("tools.choice-honoured")
def test_a_model_cannot_disobey_the_request(tools: ChatSearch) -> None:
    forcing: tuple[ToolChoice, ...] = "required", "named"
    prose = (PLAIN_TEXT,)
    tools(
        [
            *(chat(prose, tool_choice=c, strict=s) for c, s in product(forcing, (False, True))),
            chat((OTHER_CALL,), tool_choice="named"),
            chat((Call("undeclared", {"n": 7}),), tool_choice="required"),
            chat(ONE, tool_choice="none", deltas=(2,)),
            chat(TWO, parallel=False, deltas=(2,)),
            chat(TWO, parallel=False, tool_choice="required"),
            chat(prose, response_format=PLAIN_FORMAT, strict=True),
            chat(prose, response_format=PLAIN_FORMAT, tool_choice="required"),
        ]
    )


@clauses("tools.calls-parse")
def test_each_way_that_the_grammar_allows_parses(tools: ChatSearch) -> None:
    tool, call = using("a", {"type": "string", "enum": ["a", "b"]})
    tools(
        [
            *(chat(TWO, spacing=each, **FORCED) for each in (" ", "\n")),
            *(Chat(((call,),), (tool,), spacing=each, **FORCED) for each in (" ", "\n")),
            *(chat(TWO, variant=n + 1, **FORCED) for n in range(tools.count(1))),
            chat(TWO, strict=True),
            chat(ONE, tool_choice="named", strict=True),
            chat(ONE, response_format=PLAIN_FORMAT, strict=True),
            chat(ONE, response_format=PLAIN_FORMAT, **FORCED),
            chat((Call("count", {"n": "seven"}),), **FORCED),
        ]
    )


@clauses("tools.values-survive", "tools.calls-parse")
def test_each_kind_of_argument_survives(tools: ChatSearch) -> None:
    def plan(used: Used, rng: Random) -> list[Chat]:
        return both_ways(Chat(((used[1],),), (used[0],)), rng)

    tools.for_each(USES, plan)


@clauses("tools.values-survive")
def test_a_string_may_hold_the_formats_markers(tools: ChatSearch) -> None:
    cases = []
    for marker, is_token in tools.markers.items():
        tool, call = using(holding(marker))
        case = Chat(((call,),), (tool,), deltas=some_deltas(tools.rng), **FORCED)
        cases += [case, replace(case, marker_tokens=True)] if is_token else [case]
    tools(cases)


@clauses("tools.text-kept")
def test_text_beside_calls_is_kept(tools: ChatSearch) -> None:
    turns: list[Turn] = [
        ("Let me see.", PLAIN_CALL),
        (PLAIN_CALL, "Done."),
        (PLAIN_CALL, "And now.", OTHER_CALL),
        ("Is 1 < 2? [Oui] é", PLAIN_CALL),
    ]
    tools(chat(turn, deltas=some_deltas(tools.rng)) for turn in turns)


@clauses("tools.text-kept")
def test_an_answer_that_is_no_call_stays_content(tools: ChatSearch) -> None:
    texts = ["It is sunny.", '{"a": 1}', '{"name": "Ann", "age": 3}', "[1, 2]", "[See] a < b <"]
    tools(
        [
            *(chat((text,), deltas=(2,)) for text in texts),
            chat((PLAIN_ANSWER,), response_format=PLAIN_FORMAT, strict=True, deltas=(2,)),
            chat((PLAIN_TEXT,), tool_choice="none", deltas=(2,)),
        ]
    )


@clauses("tools.cut-is-reported")
def test_a_cut_is_reported_and_keeps_the_whole_calls(tools: ChatSearch) -> None:
    count = tools.count(4)
    shares = [round((n + 1 - tools.rng.random()) / count, 3) or 1 for n in range(count)]
    ways = [{"deltas": (3,)}, FORCED]
    tools(chat(TWO, cut=share, **way) for way, share in product(ways, [*shares, 1]))


@clauses("tools.calls-distinct")
def test_calls_and_choices_stay_apart(tools: ChatSearch) -> None:
    twice, choices = (PLAIN_CALL, SAME_TOOL), (ONE, (OTHER_CALL,))
    tools(
        [
            *(chat(twice, deltas=(2,), **way) for way in ({}, FORCED)),
            chat(*choices, deltas=(2,), **FORCED),
            chat((PLAIN_TEXT,), *choices, deltas=(3,)),
        ]
    )


@clauses(
    "tools.choice-honoured", "tools.calls-parse", "tools.stream-agrees", "tools.calls-distinct"
)
def test_a_server_holds_a_model_to_a_forced_call(live: Search[Any]) -> None:
    live.check(
        ToolProbe(choice, pushes_stop, stream=True)
        for choice in ("required", "named")
        for pushes_stop in (False, True)
    )


@clauses("tools.cut-is-reported")
def test_a_server_reports_a_cut_call(live: Search[Any]) -> None:
    live.check(ToolProbe(choice, max_tokens=n) for choice in ("required", "named") for n in (1, 3))
