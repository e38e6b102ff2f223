"""A matcher's case and its operations: plain data that can be replayed anywhere."""

from collections.abc import Iterable
from typing import Annotated, Literal, cast, get_args

from msgspec import Meta, Struct, field

from .constraint import Constraint, ConstraintKind, Tags
from .dialect import NARROWINGS
from .vocabulary import Source

OpName = Literal[
    # These make the matcher that the operation names.
    "new",
    "new_reloaded",  # on the compiled grammar, serialised and loaded
    "new_reshaped",  # on the same tags in the other shape
    "new_reprinted",  # on the compiled grammar, printed as text and compiled again
    "new_embedded",  # on another grammar, of which the compiled one is the only part
    "new_cached",  # on the constraint as its `compiler` compiles it
    "fork",  # from `others[0]`
    # These make it too, then alternate masks and accepts. `tokens` end with a stop id.
    "decode",  # with token forcing off
    "decode_forced",  # as the backend is by default
    # These may change the matcher.
    "accept",  # `tokens` one call at a time, until one is refused
    "accept_batch",  # `tokens` in one call, through the non-fatal path
    "accept_all",  # `tokens` in one call, through a path on which a refusal may be fatal
    "accept_text",  # the bytes of `tokens` as one string
    "rollback",  # by `count`
    "reset",
    "reload",  # the matcher itself, serialised and loaded
    # These change it and `others` in one call, with one of `tokens` for each.
    "accept_together",
    "accept_text_together",
    "rollback_together",  # each by `count`
    # These only query it.
    "mask",
    "mask_otherwise",  # by each of the backend's alternative mask calls
    "mask_together",  # with `others`, in one call
    "draft_masks",  # `tokens[i]` follows `tokens[parents[i]]`, or the output so far if -1
    "sample",  # once for each of `tokens`, with that one by far the likeliest
    "validate",
    "forced_text",
    "forced_tokens",
    "flags",
    "report",  # what it says of its output, where that has one meaning on every backend
]
DECODERS = ("decode", "decode_forced")
CREATORS = (*(name for name in get_args(OpName) if name.startswith("new")), "fork", *DECODERS)
AT_ONCE = ("accept_batch", "accept_all", "accept_text", "validate")
TOGETHER = ("accept_together", "accept_text_together", "rollback_together")
_WITH_TOKENS = ("accept", "draft_masks", "sample", *AT_ONCE, *TOGETHER[:2], *DECODERS)

# How the backend learns the stop ids: with the tokenizer, with each matcher, or not at all.
StopIdSource = Literal["tokenizer", "matcher", "default"]


class Compiler(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One that a server keeps for many requests. No setting may change what a grammar allows."""

    earlier: tuple[tuple[ConstraintKind, str], ...] = ()  # what it has compiled and used before
    threads: Annotated[int, Meta(ge=1, le=64)] = 1
    cache_bytes: Annotated[int, Meta(ge=0)] | None = None  # 0 for no cache, and None for no limit
    on_demand: bool = False  # it works out each mask when that is first needed


class Op(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    op: OpName
    matcher: int = 0
    tokens: tuple[int, ...] = ()
    count: Annotated[int, Meta(ge=0)] = 0
    parents: tuple[int, ...] = ()
    others: tuple[int, ...] = ()
    narrowing: str = ""  # the field of a dialect that a `decode` probes
    compiler: Compiler | None = None

    def __post_init__(self) -> None:
        if (self.op == "new_cached") != bool(self.compiler):
            raise ValueError("new_cached needs a `compiler`; other ops take none")
        if self.narrowing and self.narrowing not in NARROWINGS:
            raise ValueError(f"a dialect has no field {self.narrowing!r}")
        if self.op == "fork" and len(self.others) != 1:
            raise ValueError("a fork names one matcher in `others`")
        if self.others and self.op not in ("fork", "mask_together", *TOGETHER):
            raise ValueError(f"{self.op} takes no `others`")
        if self.tokens and self.op not in _WITH_TOKENS:
            raise ValueError(f"{self.op} takes no `tokens`")
        if self.op in TOGETHER[:2] and len(self.tokens) != len(self.matchers):
            raise ValueError(f"{self.op} needs a token for each matcher")
        if len(self.parents) != (len(self.tokens) if self.op == "draft_masks" else 0):
            raise ValueError("draft_masks needs one of `parents` per token; other ops take none")
        if any(not -1 <= parent < index for index, parent in enumerate(self.parents)):
            raise ValueError("a token's parent must come before it")

    @property
    def matchers(self) -> tuple[int, ...]:
        return self.matcher, *self.others

    def apart(self) -> list["Op"]:
        """A `TOGETHER` operation, split into one operation for each matcher."""
        name = cast(OpName, self.op.removesuffix("_together"))
        return [
            Op(name, matcher, self.tokens[row : row + 1], self.count)
            for row, matcher in enumerate(self.matchers)
        ]

    def paths(self) -> list[tuple[int, ...]]:
        """The tokens that lead to each row of a draft's masks. The first path is empty."""
        paths: list[tuple[int, ...]] = [()]
        for token, parent in zip(self.tokens, self.parents, strict=True):
            paths.append((*paths[parent + 1], token))
        return paths


class MatcherCase(
    Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="matcher"
):
    vocabulary: Source
    stop_ids: Annotated[tuple[int, ...], Meta(min_length=1)]  # the engine's; the first is primary
    stop_id_source: StopIdSource = field(name="told")
    constraint: Constraint
    ops: tuple[Op, ...]
    # Its masks are compared only with a fresh matcher's, so its constraint need not be a plain one.
    relative: bool = False

    def __post_init__(self) -> None:
        if self.ops != runnable(self.ops):
            raise ValueError("an operation names a matcher that has not been made")
        if any(op.op == "new_reshaped" for op in self.ops) and (
            not isinstance(self.constraint, Tags) or self.constraint.has_options
        ):
            raise ValueError("only tags without options have two shapes")
        if self.decodes and not all(
            op.op in DECODERS and op.tokens[-1:] == self.stop_ids[:1] for op in self.ops
        ):
            raise ValueError("a decoding case has only decodes, each ending on the first stop id")

    @property
    def decodes(self) -> bool:
        return any(op.op in DECODERS for op in self.ops)


def runnable(ops: Iterable[Op]) -> tuple[Op, ...]:
    """The operations, without those that use a matcher before it is made."""
    made: set[int] = set()
    kept = []
    for op in ops:
        if made.issuperset(op.others) and (op.op in CREATORS or op.matcher in made):
            made.add(op.matcher)
            kept.append(op)
    return tuple(kept)
