"""A scenario: an engine's settings, its requests, and what the scripted model prefers to say."""

import json
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from ...campaign.interfaces import Part
from ...core import vocabulary
from ...core.constraint import Constraint, ConstraintKind, as_request
from ...core.constraint.controls import CONTROLS
from ...core.vocabulary import Generated, Token

# One vocabulary is enough, since the matcher suites test tokenization. Ids below 256 are the
# bytes, and scripts are spelled in those.
EOS, SPECIAL, ADDED, ORDINARY, THINK, END_THINK, ANSWER, END_ANSWER = range(256, 264)
SOURCE = Generated(
    "byte-level",
    (
        *(Token(piece, "special") for piece in ("<eos>", "<end_of_turn>")),
        Token("<eot>", "added"),
        Token("END", "ordinary"),
        *(Token(piece, "added") for piece in ("<think>", "</think>", "<answer>", "</answer>")),
    ),
    bytes_at=0,
    padding=3,
    eos=EOS,
)
ENGINE = Part(layer="engine")
PROMPTS = {"open": "Hi", "closed": "Hi<think>Hm</think>"}
LONGEST = 200

Id = Annotated[int, Meta(ge=0, le=END_ANSWER)]
Bias = Annotated[int, Meta(ge=-100, le=100)]
Penalty = Literal["frequency_penalty", "presence_penalty", "repetition_penalty"]
Place = Annotated[int, Meta(ge=0, le=LONGEST)]


class Request(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    script: Annotated[tuple[Id, ...], Meta(min_length=1, max_length=LONGEST)]
    constraint: Constraint | None = None
    # Pairs of a position and a token that the model prefers to its script there.
    adversarial_tokens: tuple[tuple[Place, Id], ...] = field(default=(), name="lures")
    drafts_adversarial: bool = field(default=False, name="drafts_lures")  # drafts prefer them too
    prompt: Literal["open", "closed"] = "open"  # a closed prompt has ended the reasoning
    reasoning_ended: bool | None = None  # a hint to the engine
    stop_ids: tuple[Id, ...] = ()
    stop_string: Annotated[str, Meta(min_length=1)] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=LONGEST)] | None = None  # or the script's length
    min_tokens: Place = 0
    ignore_eos: bool = False
    bias: tuple[tuple[Id, Bias], ...] = ()
    penalties: tuple[tuple[Penalty, Annotated[float, Meta(ge=-2, le=2)]], ...] = ()
    cancel_at: Place | None = None  # in steps since the request arrived
    route: Literal["chat", "responses"] | None = None  # render on this route, then generate
    stream: bool = False  # the reply is then compared with an unstreamed one
    grpc: bool = False
    tool_call: bool = False  # a Chat request that forces a call. Only later requests are judged.

    def __post_init__(self) -> None:
        if self.min_tokens > self.limit:
            raise ValueError("`min_tokens` is past the limit")
        if self.route and not self.constraint:
            raise ValueError("a request on a route needs a constraint")
        options = self.stop_ids, self.stop_string, self.min_tokens, self.ignore_eos
        if self.route and any(options):
            raise ValueError("a request on a route takes no stop options")
        if self.route and (self.bias or self.penalties or self.grpc):
            raise ValueError("a request on a route takes no sampling options, and is not gRPC")
        if self.tool_call and (self.constraint or self.grpc):
            raise ValueError("a `tool_call` goes over HTTP, and its parser writes the constraint")
        if self.route == "responses" and self.reasoning_ended is not None:
            raise ValueError("the Responses route takes no `reasoning_ended`")

    @property
    def limit(self) -> int:
        return self.max_tokens or len(self.script)


class Scenario(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="engine"):
    requests: Annotated[tuple[Request, ...], Meta(min_length=1, max_length=8)]  # one per step
    stop_ids: tuple[Id, ...] = ()  # the model's, besides the tokenizer's eos
    lists_eos: bool = True  # whether the model's configuration has that eos among its stop ids
    # Whether the caller gives the library those ids, where that is the caller's job.
    passes_stop_ids: bool = field(default=True, name="told")
    validated: bool = True  # in older stored cases, False stands for `grpc` on each request
    in_turn: bool = False  # each request waits for the one before
    reasoning: Literal["gated", "framed"] | None = None  # framed: the parser writes the grammar
    drafts: Annotated[int, Meta(ge=0, le=8)] = 0
    async_scheduling: bool = field(default=False, name="overlapped")
    force_preemption: bool = field(default=False, name="tight")  # memory for one request only
    beams: Annotated[int, Meta(ge=1, le=4)] = 1

    def __post_init__(self) -> None:
        if not self.validated:
            over_grpc = tuple(structs.replace(each, grpc=True) for each in self.requests)
            structs.force_setattr(self, "requests", over_grpc)
        several = len(self.requests) > 1
        if several and any(each.route for each in self.requests):
            raise ValueError("a request on a route has to be the only one")
        if several and any(each.stream for each in self.requests):
            raise ValueError("a streamed request has to be the only one")
        if not (self.lists_eos or self.stop_ids):
            raise ValueError("a model that does not list the eos needs other `stop_ids`")
        if any(each.tool_call for each in self.requests[-1 if self.in_turn else 0 :]):
            raise ValueError("a `tool_call` has to come before another request, `in_turn`")
        if self.in_turn and not (several and all(r.cancel_at is None for r in self.requests)):
            raise ValueError("`in_turn` needs several requests, of which none is cancelled")

    def stops(self, request: Request) -> tuple[int, ...]:
        return tuple(dict.fromkeys((EOS, *self.stop_ids, *request.stop_ids)))

    def as_sent(self, rendered: bool = True) -> dict[str, Any]:
        """The scenario as workers and scripts take it, without the tokenizer."""
        requests = [
            _stored(each)
            | {"constraint": each.constraint and as_request(each.constraint)}
            | {"prompt": PROMPTS[each.prompt], "max_tokens": each.limit, "rendered": rendered}
            for each in self.requests
        ]
        model = {"size": SOURCE.size, "eos": EOS, "stop_ids": (EOS, *self.stop_ids)}
        sent = _stored(self) | model | {"requests": requests}
        return dict(json.loads(json.dumps(sent)))  # with lists, as a worker gets it

    def control(self) -> dict[str, Any] | None:
        """The last request served directly, unstreamed or first, which must give the same reply."""
        if self.requests[-1].stream:
            return self.last_alone(stream=False).as_sent()
        if self.requests[-1].route:
            return self.as_sent(rendered=False)
        return self.last_alone().as_sent() if self.in_turn else None

    def last_alone(self, **changes: Any) -> "Scenario":
        last = structs.replace(self.requests[-1], **changes)
        return structs.replace(self, requests=(last,), in_turn=False)


def _stored(struct: Struct) -> dict[str, Any]:
    """Every field, under the key that stored cases and the protocol have for it."""
    return {each.encode_name: getattr(struct, each.name) for each in structs.fields(struct)}


def plain_scenario(kind: ConstraintKind) -> Scenario:
    """The simplest scenario with this kind of constraint, which any engine should serve."""
    constraint, output = CONTROLS[kind]
    return Scenario((Request((*output, EOS), constraint),))


def show(*tokens: int) -> str:
    """The tokens as quoted text, with each token that is not a byte in brackets."""
    texts = vocabulary.load(SOURCE).texts
    pieces = (bytes([t]) if t < 256 else b"[%b]" % texts[t] for t in tokens if t < SOURCE.size)
    return vocabulary.tokens.readable(b"".join(pieces))
