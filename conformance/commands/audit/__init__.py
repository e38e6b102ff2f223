"""`conformance audit`: is this model safe to constrain?"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from ...core.errors import UnavailableError
from ...core.results import Trouble
from ...core.vocabulary import Model, described
from ...core.vocabulary.model import Description
from ...targets.starting import Progress, named_or_installed, start_matchers
from .backend import BackendCheck
from .report import Audit, TokenFacts
from .turns import turn_ends


def audit(name: str, targets: Sequence[str], progress: Progress) -> Audit:
    specs = named_or_installed(targets)
    progress(0, 0, f"reading {name}")
    model = described(name)
    vocab, unchecked = model.vocabulary, list[str]()
    try:
        template = model.chat_template()
        ends, sure = turn_ends(template, vocab) if template else [], True
    except UnavailableError as error:
        ends, sure = [], False
        unchecked.append(f"The chat template: {error}")

    stop_ids = tuple(dict.fromkeys([*vocab.stop_ids, *ends]))
    with ExitStack() as workers:
        started = start_matchers(specs, workers, progress)
        checks = [BackendCheck(target, Model(name), stop_ids) for target in started]
    unchecked += [reason for check in checks for reason in check.unchecked]
    if not checks:
        unchecked.append("No backend is installed. Install one, or pass --target NAME==VERSION.")
    troubles = [*_unlisted(model, ends), *(each for check in checks for each in check.troubles())]
    sure = sure and bool(checks) and all(check.complete for check in checks)
    return Audit(
        model=name,
        safe="no" if troubles else "yes" if sure else "unknown",
        troubles=troubles,
        unchecked=unchecked,
        tokenizer=model.format,
        size=vocab.size,
        stop_ids=_facts(model, vocab.stop_ids),
        null_sources=[place for place, ids in model.stop_ids.items() if not ids],
        end_of_turn=_facts(model, ends),
        special=_facts(model, vocab.ids("special")),
        padding_ids=vocab.ids("padding"),
        backends=[check.result for check in checks],
    )


def _facts(model: Description, ids: Sequence[int]) -> list[TokenFacts]:
    vocab = model.vocabulary
    return [
        TokenFacts(
            token,
            vocab.texts[token].decode(errors="backslashreplace"),
            vocab.kind(token),
            [place for place, named in model.stop_ids.items() if token in named],
        )
        for token in ids
    ]


def _unlisted(model: Description, ends: list[int]) -> Iterator[Trouble]:
    vocab = model.vocabulary
    for token in (token for token in ends if token not in vocab.stop_ids):
        yield Trouble(
            "The chat template ends a turn with a token that no config names. The model cannot "
            "stop as it was trained to, and a request that stops on it can be cut short.",
            True,
            [f"It writes {vocab.show(token)}, and the stop ids are {vocab.show(*vocab.stop_ids)}."],
            _how_to_list(model, token),
        )


def _how_to_list(model: Description, token: int) -> str:
    if model.format != "GGUF":
        stop_ids = [*model.vocabulary.stop_ids, token]
        return f"Set `eos_token_id` to {stop_ids} in generation_config.json."
    # Overriding a key that is in use would lose the stop id that it names.
    keys = (f"tokenizer.ggml.{name}_token_id" for name in ("eot", "eom"))
    if free := next((key for key in keys if not model.stop_ids.get(key)), None):
        return f"Pass `--override-kv {free}=int:{token}` to llama.cpp."
    return f"Convert the model again, with {token} as one of its eos, eot and eom ids."
