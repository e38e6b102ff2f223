"""A violation's trials as statements, which end in an assertion of what is right."""

import re
from collections.abc import Iterator
from textwrap import indent

from ....core import vocabulary
from ....core.constraint import Constraint, Raw, Styled, as_request, named_tokens, renumbered
from ....core.constraint.controls import CONTROLS
from ....core.contract import CLAUSES, MET_BY_REFUSING, family
from ....core.operations import CREATORS, DECODERS, MatcherCase, Op
from ....core.text import shortened
from ....core.violation import Invalid, Trial, Valid, Violation
from ....core.vocabulary import Generated
from ..judge.fresh import MASK, fresh_ops
from ..judge.output_causes import TOKENIZER_TRAITS
from .libraries import Library, NotExpressibleError
from .vocabulary import Needed, SetUp

SECONDS = 3  # after which a script calls it a hang
MOST_TOKENS = 40  # in a vocabulary that a script spells out
Draft = tuple[list[str], list[str]]  # the imports and the rest

_FEED = [
    "def feed(matcher, tokens):",
    "    if not all({accept} for token in tokens):",
    '        raise RuntimeError("the set-up is refused, so this shows nothing")',
]
_NO_CONTROL = '    raise RuntimeError("even a plain constraint fails, so this shows nothing")'
_ID = re.compile(r"(?<=') \(\d+\)")  # as `Vocabulary.show` puts it after a token


class Writer:
    def __init__(self, library: Library, case: MatcherCase, violation: Violation) -> None:
        self._library, self._case, self._violation = library, case, violation
        self._vocab, self._kind = vocabulary.load(case.vocabulary), as_request(case.constraint)[0]
        self._stop_ids = library.target.profile.stop_set(case, self._vocab.eos)
        self._may_refuse = violation.clause in MET_BY_REFUSING or violation.was_refused
        # A script has ids of its own, so its message names none.
        has_ids = re.search(r"\bid -?\d|\d ids\b", violation.expected)
        expected = CLAUSES[violation.clause].requirement if has_ids else violation.expected
        self._message = repr(shortened(_ID.sub("", expected), 200))

    def on_text(self) -> Draft:
        """For a whole output, which needs no vocabulary unless its tokens matter."""
        violation, claim = self._violation, self._violation.claim
        if violation.check in ("malformed", "parts"):
            return self._on_compiling()
        if not (self._case.decodes and isinstance(claim, Valid | Invalid)):
            raise NotExpressibleError
        # Beside an old fault, the whole output would fail on the earlier build too.
        is_beside_an_old_fault = violation.rank and not violation.is_alone
        if named_tokens(self._case.constraint) or is_beside_an_old_fault:
            raise NotExpressibleError
        lines, negation = [], "not " if isinstance(claim, Invalid) else ""
        if negation or self._may_refuse:
            plain, output = CONTROLS[self._kind]
            lines = [f"if not accepts({self._compiled(plain)}, {output!r}):", _NO_CONTROL]
        check = [
            f"grammar = {self._compiled(self._case.constraint)}",
            f"assert {negation}accepts(grammar, {claim.output!r}), {self._message}",
        ]
        return self._draft(self._library.for_text, [*lines, *self._unless_refused(check)])

    def _on_compiling(self) -> Draft:
        plain, output = CONTROLS[self._kind]
        lines = [
            f"if not accepts({self._compiled(plain)}, {output!r}):",
            _NO_CONTROL,
            "try:",
            f'    is_taken = accepts({self._compiled(self._case.constraint)}, b"") is not None',
            "except (RuntimeError, ValueError):",
            "    is_taken = False",
            f"assert {'not ' if self._may_refuse else ''}is_taken, {self._message}",
        ]
        return self._draft(self._library.for_text, lines)

    def set_ups(self) -> Iterator[SetUp]:
        case, violation, vocab = self._case, self._violation, self._vocab
        trials = self._trials()[0].values()
        named = named_tokens(case.constraint)
        if violation.traits & TOKENIZER_TRAITS:
            raise NotExpressibleError
        tokens = {token for trial in trials for op in trial.ops for token in op.tokens}
        tokens |= {token % (1 << 32) for token in tokens if token >= 1 << 32}
        tokens |= {trial.bit for trial in trials if trial.bit is not None}
        tokens |= {vocab.eos, *self._stop_ids, *named, *self._control_token()}
        if isinstance(source := case.vocabulary, Generated):  # the reducer kept them for a reason
            tokens |= set(map(source.id_at, range(len(source.tokens))))
        told = case.stop_id_source == "tokenizer"
        about = [t for t in violation.tokens[:1] if not (told and t in self._stop_ids)]
        is_about_kinds = family(violation.clause) in ("stop", "special")
        loading = is_about_kinds and any(vocab.kind(t) in ("special", "added") for t in about)
        stuck = violation.symptom == "stuck"
        needed = Needed(vocab, tokens, self._stop_ids, told, bool(named), loading, stuck)
        if len(needed.with_all_bytes().listed) > MOST_TOKENS:
            raise NotExpressibleError
        return self._library.set_ups(needed)

    def on_tokens(self, words: SetUp) -> Draft:
        trials, holds = self._trials()
        ids = {token: words.ids[token] for token in named_tokens(self._case.constraint)}
        lines = [f"grammar = {self._compiled(renumbered(self._case.constraint, ids))}"]
        plain = self._library.new(self._compiled(CONTROLS[self._kind][0]), self._override(words))
        failing = f"{words.name(*self._control_token())} not in allowed({plain})"
        if self._violation.check == "alive":
            lines += self._statements(words, trials["trial"], None)
            lines = [
                "def trial():",
                *_indented(lines),
                "",
                'child = multiprocessing.get_context("fork").Process(target=trial)',
                f"child.start(), child.join({SECONDS})",
                "survived = child.exitcode in (0, 1)  # 1 is an ordinary error",
                "child.kill()",
                f"if survived and {failing}:",
                _NO_CONTROL,
                f"assert survived, {self._message}",
            ]
        else:
            for name, trial in trials.items():
                lines += self._statements(words, trial, name)
            lines = self._unless_refused([*lines, f"assert {holds}, {self._message}"])
            if holds != "is_allowed" or self._may_refuse:  # or refusing everything would pass
                lines = [f"if {failing}:", _NO_CONTROL, *lines]
        imports, body = self._draft(words.lines, lines)
        return [*imports, *words.imports], body

    def _trials(self) -> tuple[dict[str, Trial], str]:
        """For a decoding, trials of the one step that goes wrong."""
        violation = self._violation
        if violation.check == "alive" and violation.trials:
            return violation.trials, ""
        if not self._case.decodes and violation.check != "declined":
            return violation.trials, violation.holds
        is_forced = self._library.target.profile.dialect.token_forcing
        if violation.check != "output" or not violation.drawn or is_forced:
            raise NotExpressibleError
        tokens, index = tuple(violation.drawn[0]), violation.drawn[1] or 0
        in_mask = Trial(fresh_ops(tokens[:index], MASK), bit=tokens[index])
        if violation.symptom == "invalid-output":
            text = Trial(fresh_ops((), Op("accept", tokens=tokens[:-1])), f"{{}} == {index}")
            return {"is_taken": text, "may_stop": in_mask}, "not (is_taken and may_stop)"
        if violation.symptom == "stuck":
            return {"tokens": Trial(in_mask.ops, "allowed({})", on_error=False)}, "tokens"
        if isinstance(violation.claim, Valid):
            return {"is_allowed": in_mask}, "is_allowed"
        accepted = Trial(fresh_ops(tokens[:index], Op("accept", tokens=(tokens[index],))))
        return {"in_mask": in_mask, "accepted": accepted}, "in_mask == accepted"

    def _statements(self, words: SetUp, trial: Trial, name: str | None) -> list[str]:
        """With a `name`, that variable gets the trial's evidence."""
        numbers = {op.matcher for op in trial.ops}
        names = {n: f"matcher{n}" if len(numbers) > 1 else "matcher" for n in numbers}
        lines: list[str] = []
        violation = self._violation
        may_refuse = "refusal" in violation.traits or violation.symptom == "invalid-output"
        for op in trial.ops[:-1] if name else trial.ops:
            # Only the last matcher has to take its tokens, and not if a refusal is right.
            is_set_up = op.matcher == trial.ops[-1].matcher and bool(name) and not may_refuse
            lines += self._step(words, op, names, is_set_up)
        if name and len(trial.ops) == 2:  # no `feed` would notice a refused constraint
            lines += [
                line.format(m=names[trial.ops[0].matcher]) for line in self._library.if_refused
            ]
        if not name:
            return lines
        last = trial.ops[-1]
        if last.op in ("reload", *CREATORS) or "{}[" in trial.view:
            raise NotExpressibleError
        answer = names[last.matcher] if last.op == "mask" else self._call(words, last, names)
        if last.op == "rollback":  # whose answer is only whether it raises
            answer = f"{answer} is False"
        evidence = trial.evidence(answer, words.name).replace("SIZE", str(words.size))
        asked = last.tokens or ([] if trial.bit is None else [trial.bit])
        statement = f"{name} = {evidence}{self._comment(words, *asked)}"
        # Accept refuses a token of the vocabulary without raising.
        is_safe = last.op == "accept" and words.ids.keys() >= set(last.tokens)
        if trial.on_error is None or (is_safe and trial.on_error is False):
            return [*lines, statement]
        fallback = f"    {name} = {trial.on_error!r}"
        return [*lines, "try:", f"    {statement}", "except Exception:", fallback]

    def _step(self, words: SetUp, op: Op, names: dict[int, str], is_set_up: bool) -> list[str]:
        matcher = names[op.matcher]
        if op.op in ("new", *DECODERS):
            lines = [f"{matcher} = {self._library.new('grammar', self._override(words))}"]
            accept = self._phrase("accept_one", m=matcher, tokens="token")
            loop = [
                f"for token in {words.as_list(op.tokens)}:",
                f"    allowed({matcher}), {accept}",
            ]
            return lines + (loop if op.tokens else [])
        if op.op in ("fork", "reload"):
            return [f"{matcher} = {self._phrase(op.op, m=names[(*op.others, op.matcher)[0]])}"]
        if op.op == "accept" and is_set_up:
            call = f"feed({matcher}, {words.as_list(op.tokens)})"
        else:
            call = f"allowed({matcher})" if op.op == "mask" else self._call(words, op, names)
        return [call + self._comment(words, *op.tokens)]

    def _call(self, words: SetUp, op: Op, names: dict[int, str]) -> str:
        matcher, tokens = names[op.matcher], words.as_list(op.tokens)
        if op.op != "accept":
            text = repr(self._vocab.text(op.tokens))
            return self._phrase(op.op, m=matcher, tokens=tokens, text=text, count=op.count)
        if len(op.tokens) == 1:
            return self._phrase("accept_one", m=matcher, tokens=words.name(*op.tokens))
        each = self._phrase("accept_one", m=matcher, tokens="token")
        return f"sum(itertools.takewhile(bool, ({each} for token in {tokens})))"

    def _phrase(self, op: str, **values: object) -> str:
        if op not in self._library.calls:
            raise NotExpressibleError
        return self._library.calls[op].format(**values)

    def _comment(self, words: SetUp, *tokens: int) -> str:
        is_plain = len(tokens) > 1 and words.has_bytes
        shown = _ID.sub("", shortened(self._vocab.show(*tokens), 80))
        return f"  # {shown}" if tokens and not is_plain and "id " not in shown else ""

    def _compiled(self, constraint: Constraint) -> str:
        kind, text = as_request(constraint)
        if isinstance(constraint, Styled):
            return self._library.styled(constraint)
        if kind not in self._library.compilers:
            raise NotExpressibleError
        literal = constraint.expression if isinstance(constraint, Raw) else repr(text)
        return self._library.compile(kind).format(literal)

    def _override(self, words: SetUp) -> str | None:
        return str(words.stop_ids) if self._case.stop_id_source == "matcher" else None

    def _control_token(self) -> tuple[int, ...]:
        if not (token := self._vocab.spell(CONTROLS[self._kind][1][:1], self._stop_ids)):
            raise NotExpressibleError
        return token

    def _unless_refused(self, lines: list[str]) -> list[str]:
        if not self._may_refuse:
            return lines
        guard = "with contextlib.suppress(RuntimeError, ValueError):  # refusing it is right too"
        return [guard, *_indented(lines)]

    def _draft(self, set_up: list[str], lines: list[str]) -> Draft:
        accept = self._phrase("accept_one", m="matcher", tokens="token")
        helpers = {"feed": [line.format(accept=accept) for line in _FEED], **self._library.helpers}
        for name, helper in helpers.items():
            if any(f"{name}(" in _outside_strings(line) for line in lines):
                lines = [*helper, "", *lines]
        code = " ".join(map(_outside_strings, [*set_up, *lines]))
        imports = [e for e in self._library.imports if e.split()[-1] in code or "," in e]
        return imports, [*set_up, *([""] if set_up else []), *lines]


def _indented(lines: list[str]) -> list[str]:
    return [indent(line, "    ") for line in lines]


def _outside_strings(line: str) -> str:
    return re.sub(r"""(['"])(\\.|(?!\1).)*\1""", "", line)
