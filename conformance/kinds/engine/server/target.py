"""A server as a target: serves a scenario's requests, and brings back replies or a death."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Literal

from conformance.core.dialect import STANDARD
from conformance.core.errors import UsageError
from conformance.core.results import TargetInfo
from conformance.core.vocabulary import Vocabulary
from conformance.targets import Spec
from conformance.targets.http.api import Api, ApiRequest, Body
from conformance.targets.http.capabilities import MOST_STOP_IDS, CapabilityProbe, plain_control
from conformance.targets.http.client import (
    Client,
    DroppedError,
    RefusedError,
    SilentError,
    UnreachableError,
)
from conformance.targets.http.llamacpp import LlamaCpp
from conformance.targets.http.openai import OpenAI
from conformance.targets.http.portable import overlapping
from conformance.targets.process import STDERR_KEPT
from conformance.targets.transcript import Died
from conformance.targets.worker import PATIENCE, deadline, how_it_ended
from ..case import Scenario
from .answer import UNTRIED_IDS
from .normalise import NormalisedResponse, normalise, refusal
from .steering import IdMap, steer

APIS: dict[str, type[OpenAI | LlamaCpp]] = {"openai": OpenAI, "llamacpp": LlamaCpp}
HOW_TO_GET = "install it, for example with `micromamba install -c conda-forge 'llama.cpp=*=cpu*'`"

Sent = list[tuple[Body, int | None]]  # each request, and the chunk after which it is cancelled


class Server:
    def __init__(
        self, spec: Spec, models: Sequence[Vocabulary], most: int, *, allow_crash: bool, sole: bool
    ) -> None:
        """`most` bounds the requests to a server that is not our own.

        `sole`: the user named this server and no other, so a key with no URL is for it.
        """
        self.spec, self.own = spec, not spec.url
        self.allow_crash = allow_crash or self.own
        self._resources, self._local = ExitStack(), ExitStack()
        try:
            url, most = (spec.url, most) if spec.url else (self._start(), sys.maxsize)
            self.client = Client(url, sole and not self.own, deadline() * PATIENCE, most)
            self._resources.callback(self.client.close)
            self.api: Api = APIS[spec.name](self.client, spec.variant)
            self.capabilities = CapabilityProbe(self.api, models, self.allow_crash)
        except BaseException:
            self.close()
            raise

    @property
    def release(self) -> str:
        return f"{self.spec.name} {self.api.version}"

    def describe(self) -> TargetInfo:
        capabilities, info = (
            self.capabilities,
            TargetInfo(self.spec.id, self.api.version, STANDARD, [], []),
        )
        if capabilities.tried:
            stops = (
                ", ".join(map(capabilities.named, capabilities.stop_ids[:MOST_STOP_IDS])) or "none"
            )
            info.notes.append(
                f"Of {capabilities.tried} ids that were tried, these stop it: {stops}"
            )
            if not capabilities.candidates.models and not self.own:
                basis = f"the stop ids found among {capabilities.tried} are {stops}"
                info.notes.append(
                    f"{UNTRIED_IDS}: {basis}; to try more, {capabilities.how_to_try_more}"
                )
        if self.own:
            info.real, info.scripted = "the whole server, over HTTP", "the model, by `logit_bias`"
        return info

    def close(self) -> None:
        self._resources.close()
        self._local.close()

    def asks(self, scenario: Scenario, id_map: IdMap) -> list[ApiRequest]:
        return [steer(scenario, each, id_map, self.capabilities) for each in scenario.requests]

    def sent(self, scenario: Scenario, asks: list[ApiRequest]) -> Sent:
        pairs = zip(asks, scenario.requests, strict=True)
        return [(self.api.body(ask), request.cancel_at) for ask, request in pairs]

    def serve(
        self, scenario: Scenario, asks: list[ApiRequest], id_map: IdMap
    ) -> list[NormalisedResponse] | Died:
        def send(ask: ApiRequest, cancel_at: int | None) -> NormalisedResponse:
            try:
                said = self.client.generate(self.api.path, self.api.body(ask), cancel_at)
            except RefusedError as error:
                return refusal(str(error))
            return normalise(said, ask, id_map, self.capabilities)

        requests = [
            (ask, each.cancel_at) for ask, each in zip(asks, scenario.requests, strict=True)
        ]
        try:
            replies = overlapping(send, requests, scenario.in_turn)
            pairs = zip(asks, replies, strict=True)
            for ask in [ask for ask, reply in pairs if reply.refused][:1]:
                # Or it fails every constraint, which says nothing of this one.
                self.capabilities.first_contact(plain_control(ask.constraint, self.api))
        except (DroppedError, SilentError, UnreachableError) as error:
            if died := self._death(error):
                return died
            raise
        return replies

    def _death(self, error: UsageError) -> Died | None:
        if not self.own:
            gone = isinstance(error, DroppedError) and self._is_gone()
            return Died("crash", (), "stopped taking connections", "") if gone else None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if isinstance(error, SilentError) else 5)
        status = self._process.returncode
        if status is None and not isinstance(error, SilentError):
            return None
        cause: Literal["hang", "crash"] = "hang" if status is None else "crash"
        detail = how_it_ended({"died": cause, "status": status}, self.client.seconds)
        # Its log has times and ids, which would differ from run to run.
        lines = self._log.read_text(errors="replace").splitlines()[-20:]
        last_words = [
            line for line in lines if not re.match(r"[\d.]+ [A-Z] |s(lot|rv) |.* time =", line)
        ]
        self._local.close()
        self.client.url = self._start()
        return Died(cause, (), detail, "\n".join(last_words)[-STDERR_KEPT:])

    def _is_gone(self) -> bool:
        """A process that is aborting can hold its port for a moment."""
        for _ in range(3):
            try:
                self.capabilities.first_contact()
            except UnreachableError:
                return True
            except DroppedError:
                time.sleep(1)
            else:
                break
        return False

    def _start(self) -> str:
        from conformance.targets.http.tiny_server import llama_server

        if not shutil.which("llama-server"):
            raise UsageError(f"target {self.spec.id!r} needs llama-server on PATH; {HOW_TO_GET}")
        try:
            url, self._process, self._log = self._local.enter_context(llama_server())
        except (OSError, RuntimeError) as error:
            raise UsageError(f"target {self.spec.id!r} cannot start: {error}") from error
        return url
