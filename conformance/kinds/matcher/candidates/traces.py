"""Simpler versions of a case's operations, set-up and vocabulary."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from ....campaign.reducer import Reducer
from ....core import vocabulary
from ....core.constraint import Constraint, Json, Regex, Tags, features, named_tokens, renumbered
from ....core.constraint.pattern import Dot, Repeat, Text
from ....core.dialect import NARROWEST
from ....core.operations import AT_ONCE, CREATORS, TOGETHER, Compiler, MatcherCase, Op, runnable
from ....core.vocabulary import Generated, Token
from ....oracle.reference import Reference
from ....strategies.simpler.constraints import simpler_constraints
from ....strategies.simpler.trees import cuts, spliced

Ops = tuple[Op, ...]
# Built only when its turn comes, since building one that is invalid raises ValueError.
Candidate = Callable[[], MatcherCase]

_QUESTIONS = (
    *("sample", "mask_otherwise", "mask_together", "draft_masks"),
    *("flags", "report", "validate", "forced_text"),
)
_PLAINER = {"accept_all": "accept_batch", "forced_tokens": "forced_text"}


def valid(candidates: Iterable[Candidate]) -> Iterator[MatcherCase]:
    for build in candidates:
        try:
            # The round trip runs the checks that a case must pass when it is read from a file.
            yield msgspec.convert(msgspec.to_builtins(build()), MatcherCase)
        except (ValueError, msgspec.ValidationError):
            continue


def _with_ops(case: MatcherCase, ops: Ops) -> Candidate:
    return partial(replace, case, ops=runnable(ops))


def fewer_ops(case: MatcherCase) -> Iterator[Candidate]:
    numbers = tuple(dict.fromkeys(op.matcher for op in case.ops))
    for kept in [numbers[-1:], *cuts(numbers)] if len(numbers) > 1 else []:
        yield _with_ops(case, tuple(op for op in case.ops if op.matcher in kept))
    for name in dict.fromkeys(op.op for op in case.ops[1:-1]):
        yield _with_ops(case, tuple(op for op in case.ops[:-1] if op.op != name) + case.ops[-1:])
    for ops in cuts(case.ops[1:]):
        yield _with_ops(case, case.ops[:1] + ops)


def plainer_ops(case: MatcherCase) -> Iterator[Candidate]:
    for index, op in enumerate(case.ops):
        for ops in _plainer(case.ops, index, op):
            yield _with_ops(case, ops)
    numbers = {n: new for new, n in enumerate(dict.fromkeys(op.matcher for op in case.ops))}
    yield _with_ops(case, _renumbered(case.ops, numbers))


def _plainer(ops: Ops, index: int, op: Op) -> Iterator[Ops]:
    if op.op == "fork":
        yield _renumbered(spliced(ops, index), {op.matcher: op.others[0]})
    if op.op in CREATORS:
        yield spliced(ops, index, Op("new", op.matcher))
    for simpler in _simpler_compilers(op.compiler) if op.compiler else ():
        yield spliced(ops, index, replace(op, compiler=simpler))
    if op.op in _QUESTIONS:
        yield spliced(ops, index, Op("mask", op.matcher))
    if op.op in TOGETHER:
        yield spliced(ops, index, *op.apart())
        for row in range(len(op.matchers)) if op.others else ():
            first, *rest = spliced(op.matchers, row)
            fewer = Op(op.op, first, spliced(op.tokens, row), op.count, others=tuple(rest))
            yield spliced(ops, index, fewer)
    if op.op == "mask_together":
        for kept in cuts(op.others):
            yield spliced(ops, index, replace(op, others=kept))
    if op.op in _PLAINER:
        yield spliced(ops, index, replace(op, op=_PLAINER[op.op]))
    if op.op in AT_ONCE:
        yield spliced(ops, index, replace(op, op="accept"))
        for cut in range(len(op.tokens) - 1, 0, -1):
            head = Op("accept", op.matcher, op.tokens[:cut])
            yield spliced(ops, index, head, replace(op, tokens=op.tokens[cut:]))
    if op.op == "draft_masks":
        for path in op.paths()[1:]:
            chain = tuple(range(-1, len(path) - 1))
            yield spliced(ops, index, replace(op, tokens=path, parents=chain))
            yield spliced(ops, index, Op("accept", op.matcher, path), Op("mask", op.matcher))
    if op.op == "accept" and index == len(ops) - 1:
        yield spliced(ops, index, Op("mask", op.matcher))
    if op.op == "accept" and (ops[index - 1].op, ops[index - 1].matcher) == (op.op, op.matcher):
        merged = replace(op, tokens=ops[index - 1].tokens + op.tokens)
        yield (*ops[: index - 1], merged, *ops[index + 1 :])
    if op.count and (before := ops[index - 1]).op == "accept" and before.matcher == op.matcher:
        undone = min(op.count, len(before.tokens))  # tokens that are rolled back at once
        left = replace(before, tokens=before.tokens[:-undone]), replace(op, count=op.count - undone)
        yield (*ops[: index - 1], *(o for o in left if o.tokens or o.count), *ops[index + 1 :])
    if op.count > 1:
        yield spliced(ops, index, replace(op, count=1))
        yield spliced(ops, index, replace(op, count=op.count - 1))


def _simpler_compilers(compiler: Compiler) -> Iterator[Compiler]:
    yield from (replace(compiler, earlier=kept) for kept in cuts(compiler.earlier))
    for name in ("threads", "cache_bytes", "on_demand"):
        yield replace(compiler, **{name: getattr(Compiler(), name)})


def _renumbered(ops: Ops, numbers: dict[int, int]) -> Ops:
    def new(number: int) -> int:
        return numbers.get(number, number)

    return tuple(
        replace(op, matcher=new(op.matcher), others=tuple(map(new, op.others))) for op in ops
    )


def _retokened(case: MatcherCase, index: int, tokens: tuple[int, ...]) -> Iterator[Candidate]:
    """With an operation's tokens changed, and also with the next rollback changed to suit."""
    old = case.ops[index]
    ops = spliced(case.ops, index, replace(old, tokens=tokens))
    variants = [ops]
    later = next((i for i in range(index, len(ops)) if ops[i].op == "rollback"), None)
    if later and (count := ops[later].count + len(tokens) - len(old.tokens)) > 0:
        variants.append(spliced(ops, later, replace(ops[later], count=count)))
    for variant in variants:
        yield _with_ops(case, variant if tokens else spliced(variant, index))


def fewer_tokens(case: MatcherCase) -> Iterator[Candidate]:
    vocab = vocabulary.load(case.vocabulary)
    for index, op in enumerate(case.ops):
        if op.op in ("draft_masks", *TOGETHER):  # their tokens go with `parents` or `others`
            continue
        for tokens in cuts(op.tokens):
            yield from _retokened(case, index, tokens)
        for at, token in enumerate(op.tokens):
            spelled = vocab.spell(vocab.text([token]), avoiding=case.stop_ids)
            if spelled and vocab.is_text(token) and token not in case.stop_ids:
                yield from _retokened(case, index, spliced(op.tokens, at, *spelled))


def simpler_constraint(case: MatcherCase) -> Iterator[Candidate]:
    """Each simpler constraint with the same tokens, then with a first `accept` that suits it."""
    vocab = vocabulary.load(case.vocabulary)
    first = next((i for i, op in enumerate(case.ops) if op.op == "accept"), None)
    for constraint in _constraints(case.constraint):
        yield partial(replace, case, constraint=constraint)
        if first is None or isinstance(constraint, Tags):
            continue
        op = case.ops[first]
        example = Reference(constraint, vocab).start(NARROWEST).must.example
        whole = vocab.spell(example, avoiding=case.stop_ids) or ()
        stop = tuple(token for token in op.tokens[-1:] if token in case.stop_ids)
        for tokens in (whole + stop, whole[:1], (), *(op.tokens[n:] for n in range(1, 8))):
            ops = spliced(case.ops, first, *([replace(op, tokens=tokens)] if tokens else []))
            yield partial(replace, case, constraint=constraint, ops=ops)


def _constraints(constraint: Constraint) -> Iterator[Constraint]:
    """Simpler constraints that add no feature, such as an open type, with faults of its own."""
    if isinstance(constraint, Tags):
        yield from (Json({"type": "string"}), Regex(Repeat(Dot(), 1, None)))
    if not isinstance(constraint, Json):
        yield Regex(Text("a"))
    known, costs = features.of_constraint(constraint), features.costs(constraint)
    for each in simpler_constraints(constraint):
        if features.of_constraint(each) <= known and features.costs(each) <= costs:
            yield each


def plainer_set_up(case: MatcherCase) -> Iterator[Candidate]:
    """Towards what a reader expects: the tokenizer's own eos, first and alone."""
    if case.stop_id_source == "matcher":
        yield partial(replace, case, stop_id_source="tokenizer")
    eos = vocabulary.load(case.vocabulary).eos
    ops = tuple(
        replace(op, tokens=tuple(eos if t in case.stop_ids else t for t in op.tokens))
        for op in case.ops
    )
    yield partial(replace, case, stop_ids=(eos,), ops=ops)
    others = tuple(token for token in case.stop_ids if token != eos)
    for kept in (*cuts(others), others):
        yield partial(replace, case, stop_ids=(eos, *kept))
    if case.stop_ids[0] != eos:
        yield partial(replace, case, stop_ids=case.stop_ids[:1])


def plainer_tokenizer(case: MatcherCase) -> Iterator[Candidate]:
    def changed(**fields: object) -> MatcherCase:
        return replace(case, vocabulary=replace(source, **fields))

    if isinstance(source := case.vocabulary, Generated):
        yield from (partial(changed, shapes=kept) for kept in cuts(source.shapes))
        highest = max((token for op in case.ops for token in op.tokens), default=0)
        if source.filler and highest < source.size - source.padding - source.filler:
            yield partial(changed, filler=0)


def smaller_vocabulary(case: MatcherCase) -> Iterator[Candidate]:
    source = case.vocabulary
    if not isinstance(source, Generated):
        return
    yield from plainer_tokenizer(case)
    named = {source.eos, *case.stop_ids, *(token for op in case.ops for token in op.tokens)}
    named.update(named_tokens(case.constraint))
    indices = tuple(range(len(source.tokens)))
    needed = {index for index in indices if source.id_at(index) in named}
    spare = tuple(index for index in indices if index not in needed)
    # Ordinary tokens are the bulk, so they go first.
    others = tuple(index for index in spare if source.tokens[index].kind != "ordinary")
    ordinary = tuple(index for index in spare if index not in others)
    # A fault may depend on where in a word of the mask the vocabulary ends.
    for kept in [(), others, others + ordinary[len(ordinary) // 32 * 32 :], *cuts(spare)]:
        yield partial(_relabelled, case, source, sorted(needed.union(kept)), source.bytes_at)
    yield partial(_relabelled, case, source, list(indices), 0)
    for padding in (0, min(source.padding, 1)):
        yield partial(replace, case, vocabulary=replace(source, padding=padding))


def other_kinds(case: MatcherCase) -> Iterator[Candidate]:
    """The case with other kinds of token. It is no smaller, so is kept only if it loses a trait."""
    source = case.vocabulary
    if not isinstance(source, Generated):
        return
    variants = [source] + [
        replace(source, tokens=spliced(source.tokens, index, Token(token.piece, kind)))
        for index, token in enumerate(source.tokens)
        for kind in ("special", "ordinary")
        if token.kind != "special" and source.id_at(index) in case.stop_ids
    ]
    for variant in variants:
        # A special token that comes after all ordinary ones is not in the base vocabulary.
        ranks = sorted((token.kind != "ordinary", i) for i, token in enumerate(variant.tokens))
        yield partial(_relabelled, case, variant, [index for _, index in ranks], 0)


def _relabelled(case: MatcherCase, old: Generated, kept: list[int], bytes_at: int) -> MatcherCase:
    """With only the tokens at `kept`, in that order, and every id in the case moved to suit."""
    bytes_at = sum(index < bytes_at for index in kept)
    moved = {old.id_at(index): n if n < bytes_at else n + 256 for n, index in enumerate(kept)}
    moved |= {old.bytes_at + byte: bytes_at + byte for byte in range(256)}
    removed = len(old.tokens) - len(kept)

    def move(token: int) -> int:
        if token >= 1 << 32:
            return (1 << 32) + move(token - (1 << 32))
        return moved.get(token, token - removed if 0 <= token < 1 << 30 else token)

    tokens = tuple(old.tokens[index] for index in kept)
    return replace(
        case,
        vocabulary=replace(old, tokens=tokens, bytes_at=bytes_at, eos=move(old.eos)),
        constraint=renumbered(case.constraint, {t: move(t) for t in named_tokens(case.constraint)}),
        stop_ids=tuple(map(move, case.stop_ids)),
        ops=tuple(replace(op, tokens=tuple(map(move, op.tokens))) for op in case.ops),
    )


PASSES = (
    fewer_ops,
    plainer_ops,
    plainer_set_up,
    fewer_tokens,
    simpler_constraint,
    smaller_vocabulary,
)


def run_trace_passes(reducer: Reducer[MatcherCase]) -> None:
    def trimmed() -> MatcherCase:
        return replace(reducer.case, ops=reducer.violation.ops)

    def run_pass(simplify: Callable[[MatcherCase], Iterator[Candidate]]) -> bool:
        return reducer.exhaust(lambda case: valid(simplify(case)))

    if reducer.violation.check == "alive":  # the process never got to the operations after these
        reducer.case = trimmed()
    improved = True
    while improved:
        improved = any([reducer.attempt(trimmed()), *map(run_pass, PASSES)])
        lateral = valid(other_kinds(reducer.case))
        improved |= any(reducer.attempt(each, must_lose_trait=True) for each in lateral)
