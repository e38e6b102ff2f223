"""`bare.py MODEL DIR` only compiles each of MaskBench's schemas and feeds it its instances."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import xgrammar
from transformers import AutoTokenizer


def compiler_for(model: str) -> Any:
    info = xgrammar.TokenizerInfo.from_huggingface(AutoTokenizer.from_pretrained(model))
    return xgrammar.GrammarCompiler(info, max_threads=1)


def feed(model: str, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model)
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
    bitmask = xgrammar.allocate_token_bitmask(1, info.vocab_size)
    for path in sorted(folder.glob("*.json")):
        item, compiler = (
            json.loads(path.read_bytes()),
            xgrammar.GrammarCompiler(info, max_threads=1),
        )
        with suppress(RuntimeError):
            grammar = compiler.compile_json_schema(json.dumps(item["schema"]), strict_mode=False)
            for test in item.get("tests", ()):
                text = json.dumps(test["data"], ensure_ascii=False, separators=(",", ":"))
                matcher = xgrammar.GrammarMatcher(grammar)
                for token in tokenizer.encode(text, add_special_tokens=False):
                    matcher.fill_next_token_bitmask(bitmask)
                    if not matcher.accept_token(token):
                        break


if __name__ == "__main__":
    feed(sys.argv[1], Path(sys.argv[2]))
