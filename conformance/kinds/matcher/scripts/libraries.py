"""How each library's public API is written in a script."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from ....core.constraint import Structure, Styled, as_request
from ....core.vocabulary.tokens import is_utf8
from ....targets import Target
from ....worker.portable import byte_alphabet
from .vocabulary import Needed, SetUp


class NotExpressibleError(Exception):
    """The case needs a call that a short script has no words for."""


class Library(ABC):
    imports: ClassVar[list[str]]
    # By kind of constraint, with `{}` for its text.
    compilers: ClassVar[dict[str, str]]
    # By operation, with `{m}` for the matcher, and `{tokens}`, `{text}` or `{count}`.
    calls: ClassVar[dict[str, str]]
    # Helpers that a script has if it names them. `accepts` takes text, and the others tokens.
    helpers: ClassVar[dict[str, list[str]]]
    for_text: ClassVar[list[str]]  # the set-up for `accepts`
    if_refused: ClassVar[list[str]] = []  # raises, where compiling does not

    def __init__(self, target: Target) -> None:
        self.target = target

    def compile(self, kind: str) -> str:
        return self.compilers[kind]

    def styled(self, style: Styled) -> str:
        """The call that compiles a schema with options."""
        raise NotExpressibleError

    def new(self, grammar: str, stop_ids: str | None) -> str:
        return self.calls["new"].format(grammar)

    @abstractmethod
    def set_ups(self, needed: Needed) -> Iterator[SetUp]:
        """Ways to give it a vocabulary, the shortest first."""


class XGrammar(Library):
    imports: ClassVar = ["import xgrammar as xgr"]
    compilers: ClassVar = {
        "json_schema": "compiler.compile_json_schema({})",
        "any_json": "compiler.compile_builtin_json_grammar()",
        "regex": "compiler.compile_regex({})",
        "ebnf": "compiler.compile_grammar({})",
        "lark": "compiler.compile_lark({})",
        "format_tags": "compiler.compile_structural_tag({})",
        "legacy_tags": "compile_tags(**json.loads({}))",
    }
    calls: ClassVar = {
        "accept_one": "{m}.accept_token({tokens})",
        "accept_text": "{m}.accept_string({text})",
        "rollback": "{m}.rollback({count})",
        "reset": "{m}.reset()",
        "fork": "{m}.fork()",
        "forced_text": "{m}.find_jump_forward_string().encode()",
        "flags": "{m}.is_terminated()",
    }
    helpers: ClassVar = {
        "accepts": [
            "def accepts(grammar, text):",
            "    matcher = xgr.GrammarMatcher(grammar, terminate_without_stop_token=True)",
            "    return matcher.accept_string(text) and matcher.is_terminated()",
        ],
        "allowed": [
            "def allowed(matcher):",
            "    matcher.fill_next_token_bitmask(mask := xgr.allocate_token_bitmask(1, info.vocab_size))",  # noqa: E501
            "    return {i for i in range(32 * mask.shape[1]) if mask[0, i // 32] >> i % 32 & 1}",
        ],
        "compile_tags": [
            "def compile_tags(structures, triggers):",
            "    items = [xgr.StructuralTagItem(**each) for each in structures]",
            "    return compiler.compile_structural_tag(items, triggers)",
        ],
    }
    for_text: ClassVar = ["compiler = xgr.GrammarCompiler(xgr.TokenizerInfo([]))"]

    def compile(self, kind: str) -> str:
        is_lax = kind == "json_schema" and self.target.profile.dialect.undeclared_keys
        return self.compilers[kind].replace("{}", "{}, strict_mode=False" if is_lax else "{}")

    def styled(self, style: Styled) -> str:
        if style.excludes:
            return self.compile("format_tags").format(repr(as_request(Structure(style))[1]))
        options = {
            "any_whitespace": False if style.separators else None,
            "separators": style.separators,
            "indent": style.indent,
            "max_whitespace_cnt": style.most_spaces,
            "any_order": style.any_order or None,
        }
        given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        return self.compile("json_schema").format(", ".join([_quoted(style), *given]))

    def new(self, grammar: str, stop_ids: str | None) -> str:
        options = f", override_stop_tokens={stop_ids}" if stop_ids else ""
        if window := self.target.profile.rollback_window:
            options += f", max_rollback_tokens={window}"
        return f"xgr.GrammarMatcher({grammar}{options})"

    def set_ups(self, needed: Needed) -> Iterator[SetUp]:
        if not needed.rests_on_loading and not needed.rests_on_all_bytes:
            yield self._raw(needed.smallest())
        if not needed.rests_on_all_bytes:
            yield self._loaded(needed.smallest())
        if not needed.rests_on_loading:
            yield self._raw(needed.with_all_bytes())

    def _raw(self, words: SetUp) -> SetUp:
        listed = [text.decode() if is_utf8(text) else text for _, text, _ in words.listed]
        vocab = f"[bytes([byte]) for byte in range(256)] + {listed}" if words.has_bytes else listed
        return self._with_info(
            words, [], f"xgr.TokenizerInfo({vocab}", words.told or words.eos_only
        )

    def _loaded(self, words: SetUp) -> SetUp:
        alphabet, special = byte_alphabet(), words.texts_of("special")
        pieces = {"".join(alphabet[b] for b in text): n for n, text in words.of("ordinary")}
        lines = [
            f"tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({pieces}, []))",
            "tokenizer.decoder = tokenizers.decoders.ByteLevel()",
            f"tokenizer.add_special_tokens({special})",
            *([f"tokenizer.add_tokens({added})"] if (added := words.texts_of("added")) else []),
            "tokenizer = transformers.PreTrainedTokenizerFast("
            f"tokenizer_object=tokenizer, eos_token={words.eos_text!r})",
        ]
        words.imports = ["import tokenizers", "import transformers"]
        call = "xgr.TokenizerInfo.from_huggingface(tokenizer"
        return self._with_info(words, lines, call, words.told)

    def _with_info(self, words: SetUp, lines: list[str], call: str, stop_ids: str | None) -> SetUp:
        call += f", vocab_size={words.size}" if words.padding else ""
        call += f", stop_token_ids={stop_ids}" if stop_ids else ""
        words.lines = [*lines, f"info = {call})", "compiler = xgr.GrammarCompiler(info)"]
        return words


class LLGuidance(Library):
    imports: ClassVar = ["import llguidance as llg"]
    compilers: ClassVar = {
        "json_schema": "llg.LLMatcher.grammar_from_json_schema({})",
        "regex": "llg.LLMatcher.grammar_from_regex({})",
        "choice": 'llg.grammar_from("choice", {})',
        "ebnf": 'llg.grammar_from("gbnf", {})',
        "lark": 'llg.grammar_from("lark", {})',
    }
    calls: ClassVar = {
        "new": "llg.LLMatcher(tokenizer, {})",
        "accept_one": "{m}.consume_token({tokens})",
        "accept_batch": "{m}.try_consume_tokens({tokens})",
        "accept_all": "{m}.consume_tokens({tokens})",
        "validate": "{m}.validate_tokens({tokens})",
        "rollback": "{m}.rollback({count})",
        "reset": "{m}.reset()",
        "fork": "{m}.deep_copy()",
        "forced_text": "{m}.compute_ff_bytes()",
        "flags": "({m}.is_stopped(), {m}.is_accepting(), {m}.is_error())",
    }
    helpers: ClassVar = {
        "accepts": [
            "def accepts(grammar, text):",
            '    if (matcher := llg.LLMatcher(llg.LLTokenizer("byte"), grammar)).is_error():',
            "        raise RuntimeError(matcher.get_error())",
            "    return matcher.consume_tokens(list(text)) and matcher.is_accepting()",
        ],
        "allowed": [
            "def allowed(matcher):",
            "    return {token for token, bias in enumerate(matcher.compute_logit_bias()) if bias}",
        ],
    }
    for_text: ClassVar = []
    if_refused: ClassVar = ["if {m}.is_error():", "    raise RuntimeError({m}.get_error())"]

    def styled(self, style: Styled) -> str:
        options: dict[str, object] = {"whitespace_pattern": _spaces(1, style)}
        if style.separators:
            names = "item_separator", "key_separator"
            options = {
                "whitespace_flexible": False,
                **dict(zip(names, style.separators, strict=True)),
            }
        return self.compile("json_schema").format(f"{_quoted(style)}, overrides={options!r}")

    def set_ups(self, needed: Needed) -> Iterator[SetUp]:
        words = needed.with_all_bytes()
        if len(words.listed) == 1 and not words.padding and not needed.names_tokens:
            words.lines = ['tokenizer = llg.LLTokenizer("byte")', "eos = tokenizer.eos_token"]
            words.names[words.listed[0][0]] = "eos"
            yield words
        if all(is_utf8(text) for _, text, _ in words.listed):
            yield self._loaded(needed.with_all_bytes())

    def _loaded(self, words: SetUp) -> SetUp:
        pieces = {text.decode(): n for n, text in words.of("ordinary")}
        added = [
            (n, t.decode(), kind == "special") for n, t, kind in words.listed if kind != "ordinary"
        ]
        size = f", n_vocab={words.size}" if words.padding else ""
        eos = (
            words.told if words.told and "," in words.told else (words.told or words.eos_only)[1:-1]
        )
        words.lines = [
            'vocab = {f"<0x{byte:02X}>": byte for byte in range(256)}'
            + (f" | {pieces}" if pieces else ""),
            'flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)',
            f"added = [dict(id=i, content=c, special=s, **flags) for i, c, s in {added}]",
            'model = {"vocab": vocab, "merges": [], "byte_fallback": True}',
            'decoder = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}]}',
            'text = json.dumps({"model": model, "added_tokens": added, "decoder": decoder})',
            f"tokenizer = llg.LLTokenizer(text{size}, eos_token={eos})",
        ]
        return words


class OutlinesCore(Library):
    imports: ClassVar = [
        "from outlines_core import Guide, Index, Vocabulary",
        "from outlines_core.json_schema import build_regex_from_schema",
    ]
    compilers: ClassVar = {
        "json_schema": "Index(build_regex_from_schema({}), vocabulary)",
        "regex": "Index({}, vocabulary)",
    }
    calls: ClassVar = {
        "new": "Guide({})",
        "accept_one": "advances({m}, {tokens})",
        "rollback": "{m}.rollback_state({count})",
        "reset": "{m}.reset()",
        "reload": "pickle.loads(pickle.dumps({m}))",
        "flags": "{m}.is_finished()",
    }
    helpers: ClassVar = {
        "accepts": [
            "def accepts(index, text):",
            "    guide = Guide(index)",
            "    taken = all(byte in guide.get_tokens() and guide.advance(byte) for byte in text)",
            "    return taken and guide.is_finished()",
        ],
        "allowed": ["def allowed(guide):", "    return set(guide.get_tokens())"],
        "advances": [
            "def advances(guide, token):",
            "    with contextlib.suppress(ValueError):",
            "        return guide.advance(token, return_tokens=False) is None",
            "    return False",
        ],
    }
    _BYTES = "{bytes([byte]): [byte] for byte in range(256)}"
    for_text: ClassVar = [f"vocabulary = Vocabulary(256, {_BYTES})"]

    def styled(self, style: Styled) -> str:
        spaces = "" if style.separators else _spaces(0, style)
        return self.compile("json_schema").format(f"{_quoted(style)}, {spaces!r}")

    def set_ups(self, needed: Needed) -> Iterator[SetUp]:
        if not needed.rests_on_loading:  # its loader takes only hub ids
            words = needed.with_all_bytes()
            more = {text: [n] for n, text in words.of("ordinary") if n != words.stop_ids[0]}
            tokens = self._BYTES + (f" | {more}" if more else "")
            words.lines = [f"vocabulary = Vocabulary({words.stop_ids[0]}, {tokens})"]
            yield words


def _spaces(least: int, style: Styled) -> str:
    return f"[ \\t\\n\\r]{{{least},{style.most_spaces or ''}}}"


def _quoted(style: Styled) -> str:
    return repr(as_request(style.content)[1])


LIBRARIES: dict[str, type[Library]] = {
    "xgrammar": XGrammar,
    "llguidance": LLGuidance,
    "outlines-core": OutlinesCore,
}
