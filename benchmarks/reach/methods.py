"""The public methods of each library's matcher that cases call, seen by a profiler."""

import sys
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from io import BytesIO
from pkgutil import resolve_name
from types import FrameType
from typing import Any

from conformance.core import vocabulary
from conformance.core.operations import MatcherCase, Op
from conformance.targets import Spec, Target
from conformance.worker import protocol
from conformance.worker.session import Session

from .inputs import Count

MATCHERS = {
    "xgrammar": ["xgrammar:GrammarMatcher", "xgrammar:BatchGrammarMatcher"],
    "llguidance": ["llguidance:LLMatcher", "llguidance:LLExecutor"],
    "outlines-core": ["outlines_core:Guide"],
}


class InProcess(Target):
    """Its worker only describes it. Requests are served here, where they can be watched."""

    def __init__(self, name: str) -> None:
        super().__init__(Spec.parse(name), sampling=False)
        self.connect()
        adapter = import_module(f"conformance.adapters.{name.replace('-', '_')}")
        self._session = Session(adapter, "it is not needed", lambda _: None)
        self.called: set[str] = set()

    def _ask(self, seconds: float, played: tuple[Op, ...], **request: Any) -> list[Any]:
        frame = BytesIO(protocol.encode(request))
        request = protocol.decode(protocol.HEADER.match(frame.readline()), frame.read)  # type: ignore[arg-type]
        sys.setprofile(self._note)
        try:
            return list(self._session.handle(request)["answers"])
        finally:
            sys.setprofile(None)

    def _note(self, frame: FrameType, event: str, function: Any) -> None:
        if event in ("call", "c_call"):
            self.called.add(frame.f_code.co_qualname if event == "call" else function.__qualname__)


def _is_all_text(case: MatcherCase) -> bool:
    words = vocabulary.load(case.vocabulary)
    return all(words.is_text(t) or t in case.stop_ids for op in case.ops for t in op.tokens)


def counts(cases: list[MatcherCase]) -> Iterator[Count]:
    by_ops = {frozenset(op.op for op in each.ops): each for each in cases if not each.decodes}
    # Decoding can hang or crash, and refusing is noisy.
    plain = [each for each in by_ops.values() if _is_all_text(each)]
    for name, paths in MATCHERS.items():
        with closing(InProcess(name)) as target:
            for case in plain:
                target.play(case, case.ops)
        for owner in map(resolve_name, paths):
            public = {
                each for each in dir(owner) if callable(getattr(owner, each)) and each[0] != "_"
            }
            called = {each for each in public if f"{owner.__name__}.{each}" in target.called}
            yield Count(f"Methods of {name}'s `{owner.__name__}`", called, public)
