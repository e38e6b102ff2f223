"""`audit`: where stop ids come from, what a template ends a turn with, and what backends allow."""

import json
from importlib.metadata import distribution

import pytest
from support import CONTROL, EOS, WORD, assert_one_line, conformance, model

from conformance import audit
from conformance.auditing import template
from conformance.auditing.turns import turn_ends
from conformance.errors import UnavailableError
from conformance.server.tiny import write_model
from conformance.vocabulary import Generated, Token, load
from conformance.vocabulary.model import read_model

MISTRAL = distribution("mistral-common").locate_file("mistral_common/data")
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}<ctl>\n{% endfor %}"


def test_each_stop_id_comes_with_its_sources_and_what_backends_make_of_it(tmp_path):
    folder = model(
        tmp_path,
        config={"eos_token_id": None, "text_config": {"eos_token_id": EOS, "vocab_size": 264}},
        generation_config={"eos_token_id": [EOS, CONTROL, WORD]},
    )
    done = conformance("audit", folder, "--json", "--target=xgrammar", "--target=llguidance")
    result = json.loads(done.stdout)
    assert (done.returncode, result["safe"]) == (1, "no")
    assert {each["id"]: each["sources"] for each in result["stop_ids"]} == {
        EOS: [
            "tokenizer_config.json: eos_token",
            "config.json: text_config.eos_token_id",
            "generation_config.json: eos_token_id",
        ],
        CONTROL: ["generation_config.json: eos_token_id"],
        WORD: ["generation_config.json: eos_token_id"],
    }
    assert result["null_sources"] == ["config.json: eos_token_id"]
    assert result["padding_ids"] == [260, 261, 262, 263]
    leaks = [[each[how]["stop_ids"] for how in ("default", "told")] for each in result["backends"]]
    assert leaks == [[[WORD, CONTROL], []], [[WORD], [WORD]]]
    assert "stop_token_ids=" in result["troubles"][0]["fix"]


def test_a_sound_model_is_safe_and_its_code_is_not_run(tmp_path):
    settings = {"eos_token": "<eos>", "auto_map": {"AutoTokenizer": ["evil.Tokenizer", None]}}
    folder = model(tmp_path, tokenizer_config=settings)
    (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = conformance("audit", folder, "--target=seeded")
    assert (done.returncode, "safe to constrain? Yes." in done.stdout) == (0, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("place", ["settings", "list", "jinja"])
def test_an_end_of_turn_that_no_config_names_is_flagged(tmp_path, place):
    given = {"settings": TURNS, "list": [{"name": "default", "template": TURNS}]}.get(place)
    folder = model(tmp_path, tokenizer_config={"eos_token": "<eos>", "chat_template": given})
    if place == "jinja":
        (tmp_path / "chat_template.jinja").write_text(TURNS, encoding="utf-8-sig")
    result = audit(folder, targets=["llguidance"])
    assert (result.safe, [each.id for each in result.end_of_turn]) == ("no", [CONTROL])
    assert [each.fix for each in result.troubles] == [
        f"Set `eos_token_id` to [{EOS}, {CONTROL}] in generation_config.json."
    ]


NAMES = "<eos>", "<end>", "<user>", "<|eom_id|>"
WORDS = load(Generated("byte-level", tuple(Token(name, "special") for name in NAMES), 0, 0, 256))


@pytest.mark.parametrize(
    ("turn", "after", "ends"),
    [
        ("<user>{{ m.content }}<end>", "{{ eos_token }}", ["<end>"]),
        ("<user>{{ m.content }}<end>", "<user>", ["<end>"]),
        ("<user>{{ m.content }}<end>{{ eos_token }}", "", ["<eos>"]),
        ("<user>{{ m.content }}{{ eos_token if loop.last else '<end>' }}", "", ["<eos>"]),
        ("<user>{% generation %}{{ m.content }}{% endgeneration %}", "", ["<user>"]),
        ("{{ m.content }}\n", "", []),
        ("{{ m.content[0].text + '<end>' }}", "", ["<end>"]),
        (
            "{% if m.tool_calls %}{{ m.tool_calls | tojson }}<end><|eom_id|>"
            "{% else %}{{ m.content }}<eos>{% endif %}",
            "",
            ["<eos>", "<|eom_id|>"],
        ),
    ],
)
def test_the_end_of_a_turn_is_what_the_model_itself_would_say(turn, after, ends):
    found = turn_ends(f"{{% for m in messages %}}{turn}{{% endfor %}}{after}", WORDS)
    assert [NAMES[token - 256] for token in found] == ends


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ ''.__class__.__mro__ }}", "SecurityError"),
        ("{{ 'a' * 10 ** 10 }}", "MemoryError"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "within",
        ),
        ("{{ messages[1].content }}<|im_end|>", "which is not a token"),
        ("{% if", "TemplateSyntaxError"),
    ],
)
def test_a_template_that_says_nothing_of_use_cannot_escape_or_hang(monkeypatch, text, message):
    monkeypatch.setattr(template, "SECONDS", 1 if message == "within" else 60)
    with pytest.raises(UnavailableError, match=message):
        turn_ends(text, WORDS)


def test_a_backend_with_other_bytes_is_flagged(tmp_path):
    tokenizer = Generated(
        "byte-fallback", (Token("▁a", "ordinary"), Token("<eos>", "special")), 0, 0, 257
    ).tokenizer()
    tokenizer["decoder"] = {"type": "Metaspace", "replacement": "▁"}
    tokenizer["model"]["vocab"] = {"▁a": 0, '"': 1, "a": 2}
    tokenizer["added_tokens"][0]["id"] = 3
    result = audit(model(tmp_path, tokenizer=tokenizer), targets=["xgrammar", "llguidance"])
    assert [each.wrong_bytes for each in result.backends] == [[0], None]
    assert result.troubles[0].evidence == ["It reads ' a' (0) as '▁a'."]


def test_a_gguf_file_needs_only_its_metadata(tmp_path):
    write_model(path := tmp_path / "tiny.gguf")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    result = audit(tmp_path, targets=["llguidance"])
    by_name = "llama.cpp, by the token's name"
    assert {each.id: each.sources for each in result.stop_ids} == {
        261: ["tokenizer.ggml.eos_token_id", by_name],
        262: ["tokenizer.ggml.eot_token_id"],
        263: [by_name],
        265: [by_name],
    }
    assert ([each.id for each in result.end_of_turn], result.padding_ids) == ([261], [267])
    assert result.backends[0].wrong_bytes == []
    path.write_bytes(whole[:900])
    assert_one_line(conformance("audit", path), "damaged or cut short")


@pytest.mark.parametrize(
    "name", ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7"]
)
def test_mistrals_tokenizers_are_read_as_their_makers_read_them(name):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    theirs = MistralTokenizer.from_file(MISTRAL / name).instruct_tokenizer.tokenizer
    ours, text = read_model(str(MISTRAL / name)).vocabulary, '{"é": "日本 🦜"}\n\tend'
    assert (ours.size, ours.stop_ids) == (theirs.n_words, (theirs.eos_id,))
    assert ours.text(theirs.encode(text, bos=False, eos=False)).lstrip(b" ") == text.encode()
    assert [ours.texts[t].decode() for t in range(20)] == list(map(theirs.id_to_piece, range(20)))
    result = audit(MISTRAL / name, targets=["llguidance"])
    assert (result.safe, result.backends[0].wrong_bytes) == ("yes", [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.json", b"[]", "is not a tokenizer"),
        ("tokenizer.model", b"rubbish", "not JSON, GGUF or a SentencePiece model"),
        ("model.gguf", b"GGUF\3\0\0\0" + b"\xff" * 64, "damaged or cut short"),
        ("weights.bin", b"", "has no tokenizer.json or"),
    ],
)
def test_what_is_no_model_gets_one_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert_one_line(conformance("audit", tmp_path), message)


def test_a_run_refuses_a_model_that_its_scripts_could_not_load(tmp_path):
    write_model(tmp_path / "tiny.gguf")
    done = conformance("run", "--target=seeded", "--model", tmp_path, "--out", tmp_path)
    assert_one_line(done, "a folder with a tokenizer.json")
