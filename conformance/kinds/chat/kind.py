"""The chat kind, as the campaign sees it."""

from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind, Part
from ...core.errors import UsageError
from ...core.results import GENERATED, REASONING_PARSER, TOOL_PARSER, Cell
from ...core.violation import Violation
from ...oracle.validators.schemas import check_schema
from ...targets import Spec, Target
from .case import Chat
from .executor import ChatExecutor
from .judge import OF_REASONING, OF_TOOLS
from .route import DiedError, RouteError, ask, first_word
from .search import ChatSearch

_ROLES = {"tools": ("tool", TOOL_PARSER), "reasoning": ("reasoning", REASONING_PARSER)}
MOST_SIBLINGS = 2


class ChatKind(Kind[Chat]):
    case_type = Chat
    clauses = (*OF_TOOLS, *OF_REASONING)
    arguments = ("tools", "reasoner")
    search = ChatSearch
    per_vocabulary = True

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> Iterator[ChatExecutor]:
        asked = [_ROLES[name] for name in _ROLES if name in families]
        if spec.is_server or not asked or isinstance(listing := _listing(run.target(spec)), str):
            return
        for name in (n for n in run.parsers if n not in listing["tool"] | listing["reasoning"]):
            known = ", ".join(sorted(listing["tool"] | listing["reasoning"]))
            raise UsageError(f"{spec.id} has no parser {name!r}; choose from {known}")
        for role, layer in asked:
            for name, *others in _by_class(listing[role]):
                if not run.parsers or not {name, *others}.isdisjoint(run.parsers):
                    yield ChatExecutor(
                        run.target(spec),
                        Part(layer=layer, parser=name),
                        [name, *others],
                        _siblings(name, listing["tool"]) if role == "reasoning" else [],
                        listing.get("documented", {}).get(name, {}) if role == "tool" else {},
                    )

    def size(self, case: Chat, violation: Violation) -> tuple[int, ...]:
        return (len(repr(case)),)

    def validate(self, case: Chat, clause: str) -> None:
        if not (case.tool_parser or case.reasoning_parser):
            raise UsageError("a chat names a `tool_parser` or a `reasoning_parser`")
        if bool(case.opening) != bool(case.reasoning_parser):
            raise UsageError(
                "a chat has an `opening` if it has a `reasoning_parser`, and only then"
            )
        for schema in filter(None, [case.response_format, *(t.parameters for t in case.tools)]):
            check_schema(schema)

    def vocabulary(self, case: Chat) -> str:
        return case.model or GENERATED

    def absent(self, spec: Spec, run: RunContext) -> list[Cell]:
        """Only a run that asks for this family says why an engine has no such cells."""
        if "tools" not in run.families or "mask" in run.families:
            return []
        target = run.target(spec)
        if not target.profile.engine or not isinstance(why := _listing(target), str):
            return []
        return [Cell(spec.id, c, None, "unsupported", 0, 0, why, layer="engine") for c in OF_TOOLS]


def _listing(target: Target) -> dict[str, Any] | str:
    """Its parsers, or why it has none."""
    if not target.profile.engine:
        return "it is no engine"
    try:
        return dict(ask(target, "listing"))
    except RouteError as error:
        return str(error)
    except DiedError as error:
        raise UsageError(
            f"{target.spec.id} {error.died.detail} as it loaded its parsers"
        ) from error


def _by_class(classes: dict[str, str]) -> list[list[str]]:
    """The names of each. One class is tested once, under the name that is most like its own."""

    def likeness(name: str) -> int:
        return SequenceMatcher(None, name, classes[name].lower()).find_longest_match().size

    names: dict[str, list[str]] = {}
    for name in sorted(classes, key=lambda each: (-likeness(each), each)):
        names.setdefault(classes[name], []).append(name)
    return sorted(names.values())


def _siblings(name: str, tool_parsers: dict[str, str]) -> list[str]:
    """The tool parsers of the same model family whose names are most like this one."""
    family = [each for each in tool_parsers if first_word(each) == first_word(name)]
    longer = [each for each in family if each.startswith((f"{name}_", f"{name}-"))]
    chosen = [name] if name in family else longer or get_close_matches(name, family, 1, 0)
    return [first for first, *_ in _by_class({n: tool_parsers[n] for n in chosen})][:MOST_SIBLINGS]


KIND = ChatKind()
