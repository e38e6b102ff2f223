"""Judges whole outputs, decoded token by token: the `mask` and `admit` families.

The independent judge says whether an output is valid. The reference says only whether a valid one
is within the target's dialect.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from ..case import Op
from ..constraint import Choice, Constraint, Json, Raw, Structure, Tags
from ..constraint.formats import without_an_option
from ..constraint.schema import KEYWORDS, put, subschemas
from ..dialect import WIDEST
from ..errors import HarnessError
from ..reference.masks import unpack
from ..transcript import Decoded, Transcript
from ..vocabulary import Generated
from ..vocabulary.tokens import Mask, readable
from . import features, output_causes
from .features import Traits
from .output_causes import IGNORING, Breach
from .setting import Setting
from .violation import Held, Invalid, Narrowed, Ruling, Trial, Valid, Violation

Play = Callable[[tuple[Op, ...], Constraint], Transcript]

_OVER_A_LIMIT = re.compile(r"limit|fuel|too (many|complex|large|big|long)", re.IGNORECASE)


@dataclass
class Decoding:
    """One trace. With `play`, its case is already minimal, and its cause is worked out in full."""

    setting: Setting
    op: Op
    answer: Decoded
    play: Play | None

    def rulings(self) -> Iterator[Ruling]:
        setting, tokens, answer = self.setting, self.op.tokens, self.answer
        if isinstance(self._constraint, Raw) or not all(map(self._is_specified, tokens[:-1])):
            return
        index = min(answer.allowed, answer.taken, len(tokens) - 1)
        if index == len(answer.masks) or not self._mask(index).any():
            yield from self._dead_end(index)
        elif answer.allowed == len(tokens):
            yield from self._produced() if index == len(tokens) - 1 else self._mismatch(index)
        elif self.op.op == "decode_forced" and self._mask(index).sum() == 1:
            return
        elif answer.allowed != answer.taken and tokens[index] not in setting.stop_ids:
            yield from self._mismatch(index)
        else:
            yield Held("mask.matches-accept")
            yield from self._refused(index)

    @property
    def _constraint(self) -> Constraint:
        return self.setting.case.constraint

    @cached_property
    def _output(self) -> bytes:
        return self.setting.vocabulary.text(self.op.tokens[:-1])

    @cached_property
    def _valid(self) -> bool | None:
        return self.setting.is_valid(self.op.tokens[:-1])

    def _mask(self, index: int) -> Mask:
        return unpack(self.answer.masks[index])[: self.setting.vocabulary.size]

    def _is_specified(self, token: int) -> bool:
        setting = self.setting
        named = token in setting.reference.terms.symbols
        return token not in setting.stop_ids and (named or setting.vocabulary.is_text(token))

    def _violation(
        self,
        clause: str,
        symptom: str,
        traits: Traits,
        story: tuple[str, str],
        trial: Trial,
        claim: Valid | Invalid | None = None,
        ignored: str | None = None,
    ) -> Violation:
        if self.play:
            traits = output_causes.essence(traits | self._of_vocabulary(traits), ignored)
        if self.op.op == "decode_forced":
            traits |= {"forcing"}
        if isinstance(self._constraint, Choice) and clause in ("mask.sound", "mask.complete"):
            clause = "admit.choice-is-literal"
        return Violation(
            clause, "output", symptom, traits, *story, {"faulty": trial}, "not faulty", claim
        )

    def _of_vocabulary(self, traits: Traits) -> Traits:
        """Whether shrinking had to keep an ordinary token that the output does not use."""
        source = self.setting.case.vocabulary
        listed = enumerate(source.tokens) if isinstance(source, Generated) else ()
        spare = (t.kind == "ordinary" and source.id_at(n) not in self.op.tokens for n, t in listed)  # type: ignore[union-attr]
        return frozenset(["other-token"] if "long-token" in traits and any(spare) else [])

    def _produced(self) -> Iterator[Ruling]:
        setting, tokens = self.setting, self.op.tokens
        if self._valid:
            yield from map(Held, ["mask.sound", "mask.complete", "mask.no-dead-end"])
            yield from [Held("mask.dialect-holds")] * bool(self.op.narrowing)
            yield from [Held("admit.choice-is-literal")] * isinstance(self._constraint, Choice)
        if (
            self._valid is not False
            or setting.spelled_in(WIDEST, ()) is setting.reference.terms.dead
        ):
            return
        if setting.warm and setting.at(tokens).complete:
            raise _disagreement(self._output, "valid")
        if setting.is_valid(tokens) is not False:
            return  # the stop id was taken for its text, which the `stop` family is about
        for breach in output_causes.breaches(self._constraint, self._output):
            ignored = self._ignored(breach)
            unread = ignored or (breach.path and breach.traits & IGNORING) or self._ignores_option()
            why = f": {breach.message}" if breach.message else ""
            effect = f"; `{ignored}` makes no difference to them" if ignored else ""
            effect = (
                "; `oneOf` acts as `anyOf`"
                if ignored == "oneOf" and "oneOf" in breach.path[-1:]
                else effect
            )
            yield self._violation(
                "admit.enforced-or-refused" if unread else "mask.sound",
                "invalid-output",
                breach.traits,
                (
                    f"{readable(self._output)} cannot be produced{why}",
                    f"the masks allow each of its tokens and then the stop{effect}",
                ),
                Trial((self.op,), f"{{}}.allowed == {len(tokens)}", on_error=False),
                claim=Invalid(self._output, tokens[:-1]),
                ignored=ignored,
            )

    def _ignored(self, breach: Breach) -> str | None:
        """A keyword on the way to the breach without which the masks are the same."""
        constraint = self._constraint
        if not self.play or not isinstance(constraint, Json) or "escape" in breach.traits:
            return None
        places = dict(subschemas(constraint.schema))
        steps = [
            (breach.path[:n], key) for n, key in enumerate(breach.path) if breach.path[:n] in places
        ]
        for path, keyword in steps:
            holder = places[path]
            assert isinstance(holder, dict) and isinstance(keyword, str)
            # Renamed and not removed, since some backends have a shortcut for a bare type.
            for name in [f"x-{keyword}", *["anyOf"] * (keyword == "oneOf")] * (keyword in KEYWORDS):
                renamed = {name if key == keyword else key: value for key, value in holder.items()}
                if self._same_masks(Json(put(constraint.schema, path, renamed))):
                    return keyword
        return None

    def _ignores_option(self) -> bool:
        constraint = self._constraint
        if not self.play or not isinstance(constraint, Structure):
            return False
        return any(self._same_masks(Structure(lax)) for lax in without_an_option(constraint.format))

    def _same_masks(self, other: Constraint) -> bool:
        if not self.play or features.costs(other).intersection(self.setting.profile.costly):
            return False
        return self.play((self.op,), other) == [self.answer]

    def _refused(self, index: int) -> Iterator[Ruling]:
        setting, tokens = self.setting, self.op.tokens
        if self._valid is False and isinstance(self._constraint, Json | Structure | Tags):
            yield Held("admit.enforced-or-refused")
        if not self._valid:
            return
        if setting.warm and setting.at(tokens).incomplete:
            raise _disagreement(self._output, "invalid")
        dialect, field = setting.profile.dialect, self.op.narrowing
        story = (
            f"{readable(self._output)} can be produced, since it is valid",
            f"after {readable(self._before(index))} the mask lacks {setting.vocabulary.show(tokens[index])}",
        )
        trial = Trial((self.op,), f"{{}}.allowed < {len(tokens)}", on_error=False)
        claim = Valid(self._output, tokens[:-1])
        if setting.spelled_in(dialect, tokens).accepts:
            yield self._violation(
                "mask.complete", "valid-masked", self._at(index), story, trial, claim=claim
            )
        elif field and self._needs_only(field, index):
            yield Narrowed(field)
            if field in setting.profile.documented:
                yield Held("mask.dialect-holds")
            else:
                traits = frozenset([f"dialect:{field}"])
                yield self._violation(
                    "mask.dialect-holds", "undocumented", traits, story, trial, claim=claim
                )

    def _needs_only(self, field: str, index: int) -> bool:
        """Whether the masked token is where the output leaves the dialect, by this field alone."""
        setting, tokens, dialect = self.setting, self.op.tokens, self.setting.profile.dialect
        dead, wider = (
            setting.reference.terms.dead,
            structs.replace(dialect, **{field: getattr(WIDEST, field)}),
        )
        return (
            setting.spelled_in(dialect, tokens[:index]) is not dead
            and (
                index == len(tokens) - 1 or setting.spelled_in(dialect, tokens[: index + 1]) is dead
            )
            and setting.spelled_in(wider, tokens).accepts
        )

    def _mismatch(self, index: int) -> Iterator[Ruling]:
        allowed, token = index < self.answer.allowed, self.op.tokens[index]
        if self.answer.error and _OVER_A_LIMIT.search(self.answer.error):
            return
        yield self._violation(
            "mask.matches-accept",
            "allowed-but-refused" if allowed else "masked-but-accepted",
            self._at(index),
            (
                f"after {readable(self._before(index))}, mask and accept agree about "
                + self.setting.vocabulary.show(token),
                "the mask allows it, but accept refuses it"
                if allowed
                else "the mask lacks it, but accept takes it",
            ),
            Trial((self.op,), f"disagree({{}}, {index})", on_error=False),
        )

    def _dead_end(self, index: int) -> Iterator[Ruling]:
        setting, error = self.setting, self.answer.error
        if (error and _OVER_A_LIMIT.search(error)) or not setting.is_satisfiable():
            return
        position = setting.at(self.op.tokens[:index])
        if not position.illegal and setting.spell(position.may.example) is None:
            return  # the vocabulary cannot spell what comes next
        yield self._violation(
            "mask.no-dead-end",
            "stuck",
            features.of_constraint(self._constraint)
            | output_causes.of_text(self._constraint, self._before(index)),
            (
                f"after {readable(self._before(index))}, which the masks allow, some token is allowed",
                f"asking for the mask fails with {error}"
                if index == len(self.answer.masks)
                else "the mask is empty",
            ),
            Trial((self.op,), f"is_stuck({{}}, {index}, SIZE)", on_error=False),
        )

    def _before(self, index: int) -> bytes:
        return self.setting.vocabulary.text(self.op.tokens[:index])

    def _at(self, index: int) -> Traits:
        token, last = self.op.tokens[index], index == len(self.op.tokens) - 1
        text = None if last else self.setting.vocabulary.texts[token]
        return output_causes.of_token(self._constraint, self._before(index), text)


def forcing(setting: Setting, op: Op, forced: Decoded, free: Decoded) -> Iterator[Ruling]:
    """A forced mask is a subset of the unforced one."""
    for index, masks in enumerate(zip(forced.masks, free.masks, strict=False)):
        ordinary = setting.vocabulary.ordinary  # the others have clauses of their own
        extra = (
            ((unpack(masks[0]) & ~unpack(masks[1]))[: len(ordinary)] & ordinary)
            .nonzero()[0]
            .tolist()
        )
        if extra and index <= free.allowed:
            view = f"{extra[0]} in allowed({{}}.masks[{index}])"
            before = readable(setting.vocabulary.text(op.tokens[:index]))
            yield Violation(
                "mask.complete",
                "output",
                "forced-outside-mask",
                frozenset(["forcing"]),
                f"after {before}, the mask with token forcing is within the mask without it",
                f"only with it is {setting.vocabulary.show(extra[0])} allowed",
                {
                    "forced": Trial((structs.replace(op, op="decode"), op), view),
                    "free": Trial((structs.replace(op, op="decode"),), view),
                },
                "free or not forced",
            )
            return


def _disagreement(output: bytes, verdict: str) -> HarnessError:
    return HarnessError(
        f"the reference calls {readable(output)} {verdict}, and the independent judge does not"
    )
