"""What the harness needs of a server's API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ...core.constraint import Constraint, Json, Raw, as_request
from ...core.errors import UsageError
from ...core.text import shortened
from .client import Client, KeyRefusedError, RefusedError
from .responses import ApiResponse

Body = dict[str, Any]

PUSH = 100  # the largest bias that OpenAI's API allows


@dataclass(frozen=True)
class ApiRequest:
    """One request, in the server's own token ids."""

    limit: int
    bias: dict[int, int] = field(default_factory=dict)
    penalty: int = 0  # for each time that a token has been generated
    constraint: Constraint | None = None
    stop_ids: tuple[int, ...] = ()
    stop_string: str | None = None
    ignore_eos: bool = False
    stream: bool = False
    wants_ids: bool = False


class Api(ABC):
    path: str
    version: str = "unknown"
    size: int | None = None  # of its vocabulary, if it says
    # Whether biases and penalties may be so large that the model has no say, and ids come back.
    exact: ClassVar[bool]

    def __init__(self, client: Client) -> None:
        self.client = client

    @abstractmethod
    def body(self, request: ApiRequest) -> Body: ...

    @abstractmethod
    def constrained(self, constraint: Constraint) -> Body | None:
        """The request fields that carry the constraint, or None if the API has none."""

    @abstractmethod
    def ending_ids(self) -> list[int]:
        """Ids that may well end a turn, where the server's own tokenizer can be asked."""

    def spell(self, text: str) -> list[tuple[int, bytes]]:
        """The text's tokens and their bytes, if the server can tokenize."""
        return []

    def name(self, token: int) -> str | None:
        return None

    def stop_reasoning(self) -> None:  # noqa: B027
        """Ask from now on for answers with no reasoning before them."""

    def adapts_to(self, refusal: str) -> bool:
        """Whether it now words its requests otherwise, as the refusal of a plain one asks."""
        return False

    def find_extensions(self, send: Callable[[ApiRequest], ApiResponse]) -> None:  # noqa: B027
        """Find out in which other fields it takes a constraint."""

    def chat_fields(self, limit: int) -> Body:
        """What each of its Chat requests has."""
        return {"model": self.version, "temperature": 0, "max_tokens": limit}

    def send(self, request: ApiRequest) -> ApiResponse:
        return self.client.generate(self.path, self.body(request))

    def _optional(self, path: str, body: Body | None = None) -> Any:
        with suppress(RefusedError, KeyRefusedError):  # a key may be only for generating
            return self.client.json(path, body)
        return None

    def _models(self, path: str) -> dict[str, int | None] | None:
        """The served models, each with its vocabulary size if that is given, as by llama.cpp."""
        match self._optional(path):
            case {"data": list(listed)}:
                return dict(_described(listed))
        return None


def the_only(models: Collection[str], url: str, api: str) -> str | None:
    if len(models) > 1:
        listed = shortened(", ".join(models), 300)
        raise UsageError(f"{url} serves several models, so name one as {api}:MODEL@URL: {listed}")
    return next(iter(models), None)


def _described(models: list[Any]) -> Iterable[tuple[str, int | None]]:
    for model in models:
        match model:
            case {"id": str(name), "meta": {"n_vocab": int(size)}}:
                yield name, size
            case {"id": str(name)}:
                yield name, None


def schema_of(constraint: Constraint) -> dict[str, Any] | None:
    """A schema travels as an object, so text that is not one cannot be sent.

    Nor can an empty one, which servers take for none.
    """
    kind, text = as_request(constraint)
    if isinstance(constraint, Json | Raw) and kind == "json_schema":
        with suppress(ValueError, RecursionError):
            schema = json.loads(text)
            return schema if schema and isinstance(schema, dict) else None
    return None
