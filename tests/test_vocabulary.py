"""Generated vocabularies against `tokenizers`, and models from folders and from a hub."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import (
    ADDED,
    CONTROL,
    EOS,
    SMALL,
    WORD,
    conformance,
    execute,
    model,
    outcomes,
    quick_run,
)
from tokenizers import Tokenizer

from conformance.core import vocabulary
from conformance.core.errors import UsageError
from conformance.core.vocabulary.model import read_model
from conformance.strategies.vocabularies import pool


@pytest.mark.parametrize("entry", pool(0))
def test_a_generated_vocabulary_is_a_real_tokenizer(entry):
    ours = vocabulary.load(entry.source)
    real = Tokenizer.from_str(ours.tokenizer_json)
    assert real.get_vocab_size() + entry.source.padding == ours.size
    for token in range(real.get_vocab_size()):
        decoded = real.decode([token], skip_special_tokens=False)
        assert decoded == ours.texts[token].decode(errors="replace")
    text = 'a b\n{"é":"日本"}'
    assert ours.text(real.encode(text).ids) == text.encode()
    assert ours.text(ours.spell(bytes(range(256)), entry.stop_ids)) == bytes(range(256))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_stop_set_is_the_union_of_what_the_files_say(tmp_path, encoding):
    read = read_model(
        model(
            tmp_path,
            encoding,
            tokenizer_config={"eos_token": {"content": "<eos>"}},
            config={
                "eos_token_id": None,
                "text_config": {"eos_token_id": ADDED, "vocab_size": 288},
            },
            generation_config={"eos_token_id": [CONTROL, EOS, WORD]},
        )
    ).vocabulary
    assert read.stop_ids == (EOS, ADDED, CONTROL, WORD)
    assert read.ids("padding") == list(range(260, 288))


def test_the_tokenizer_settings_can_add_special_tokens(tmp_path):
    added = {"260": {"content": "<end>", "special": True}}
    settings = {"eos_token": "<end>", "added_tokens_decoder": added}
    read = read_model(model(tmp_path, tokenizer_config=settings)).vocabulary
    assert (read.eos, read.ids("special")) == (260, [EOS, CONTROL, 260])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer_config": {}}, "none of its files names an eos token"),
        ({"tokenizer_config": {"eos_token": "?!"}}, "not in its vocabulary"),
        ({"config": {"eos_token_id": 9999}}, "9999 is not an id"),
        ({"config": {"vocab_size": 10**12}}, "past the limit"),
        ({"config": {"vocab_size": float("nan")}}, "vocab_size nan is not an integer"),
        ({"config": []}, "malformed"),
        ({"tokenizer": {**SMALL.tokenizer(), "decoder": {"type": "WordPiece"}}}, "byte-level"),
    ],
)
def test_an_unusable_model_is_refused_with_the_cause(tmp_path, files, message):
    with pytest.raises(UsageError, match=message):
        read_model(model(tmp_path, **files))


def test_a_model_folder_gets_cells_of_its_own(tmp_path):
    folder = model(tmp_path / "model", generation_config={"eos_token_id": [EOS, CONTROL]})
    target = "seeded:UntoldSpecialsAreText"
    _, results = quick_run(tmp_path, "--suite=stop", "--target", target, "--model", folder)
    cells = outcomes(results, target, folder)
    assert (cells["stop.default-loading"], cells["stop.allowed-when-complete"]) == ("fail", "pass")
    assert [finding["vocabularies"] for finding in results["findings"]] == [["generated", folder]]


def test_a_fault_that_needs_the_model_gets_a_script_that_loads_it(tmp_path):
    model(tmp_path / "model", config={"vocab_size": 1024})
    target = "seeded:LeaksInLargeVocabularies"
    arguments = "--suite=special", "--target", target, "--model=model"
    _, results = quick_run(tmp_path, *arguments, cwd=tmp_path)
    (finding,) = results["findings"]
    assert (finding["vocabularies"], len(finding["steps"])) == (["model"], 3)
    script = execute(sys.executable, tmp_path / finding["repro"])
    assert script.stdout.endswith("The fault is present.\n"), script.stderr


@pytest.fixture
def hub(tmp_path):
    """A hub on loopback that has no models, and drops the connection for `down/...`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if not self.path.startswith("/down/"):
                self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        server.shutdown()


def test_a_model_that_cannot_be_read_gives_no_verdict(tmp_path, hub):
    done = conformance("run", "--target=seeded", "--model=down/model", "--out", tmp_path, **hub)
    assert (done.returncode, "hub cannot be reached" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", ["nobody/nothing", "./no/such/folder"])
def test_an_unknown_model_gets_one_line(tmp_path, hub, name):
    done = conformance("run", "--target=seeded", "--model", name, "--out", tmp_path, **hub)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert name in done.stderr
