"""A target: plays operations in its worker, and brings back a transcript whatever happens."""

import os
import signal
import sys
from collections import OrderedDict
from pathlib import Path
from typing import Any

import msgspec

from .. import vocabulary, worker
from ..case import Case, Op
from ..constraint import Tags, as_request
from ..errors import HarnessError, UsageError
from ..transcript import Answer, Decoded, Died, Profile, Raised, Transcript, Unsupported
from ..vocabulary import Model, Vocabulary
from ..worker import protocol
from .install import install
from .process import Process
from .spec import Spec

PATIENCE = 10  # how much longer a large case gets, or one that seemed to hang
STEP_SHARE = 1 / 6  # of the deadline, for operations, which are far quicker than compiling
STEPS_PER_DEADLINE = 500  # a long list of quick calls is no hang
START_SECONDS = 600  # a cold torch.compile takes half a minute on an idle machine
GRACE_SECONDS = 5  # after a deadline, for the worker to report it itself
MEMORY_BYTES = 2 << 30  # on top of what the warm backend uses
TOKENIZER_SLOTS = 128


def deadline() -> float:
    """Seconds for one request on a small case, which usually takes a few milliseconds."""
    text = os.environ.get("CONFORMANCE_DEADLINE", "3")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e6:
        raise UsageError(f"CONFORMANCE_DEADLINE is {text!r}, not a number of seconds")
    return float(text)


class Target:
    """Making one starts its worker, and `connect` waits for it, so that several warm up at once."""

    profile: Profile
    no_sampling: str | None  # why its kernel cannot be run, if it cannot

    def __init__(self, spec: Spec, sampling: bool = True) -> None:
        self.spec = spec
        self.sampling = sampling
        self.deadline = deadline()
        python, options = spec.python or sys.executable, [f"--memory={MEMORY_BYTES}"]
        if spec.version:
            interpreter, release = install(spec.name, spec.version)
            python = str(interpreter)
            options.append(f"--first-on-path={release}")
        options += [f"--variant={spec.variant}"] if spec.variant else []
        options += ["--sampling"] if sampling else []
        launcher = Path(worker.__file__).with_name("launch.py")
        self._command = [python, str(launcher), str(spec.adapter), *options]
        self._open: bytes | None = None  # the case that is compiled
        self._decoded: dict[Op, Answer] = {}
        self._deaths: dict[object, Died] = {}
        self._start()

    def connect(self) -> None:
        problem = f"target {self.spec.id!r} cannot start"
        try:
            hello = self._process.exchange(None, START_SECONDS)
        except (EOFError, TimeoutError) as error:
            last_words = self._process.stderr.rpartition("\n")[2]
            raise UsageError(f"{problem}: {last_words or 'its worker did not answer'}") from error
        if "failed" in hello:
            missing = hello["failed"].startswith("ModuleNotFoundError") and not self.spec.version
            hint = f"; install it, or ask for {self.spec.name}==VERSION" if missing else ""
            raise UsageError(f"{problem}: {hello['failed']}{hint}")
        if hello.get("protocol") != protocol.VERSION:
            raise UsageError(f"{problem}: it does not speak protocol {protocol.VERSION}")
        try:
            self.profile = msgspec.convert(hello["target"], Profile)
        except msgspec.ValidationError as error:
            raise UsageError(f"{problem}: its adapter's describe() is wrong: {error}") from error
        self.no_sampling = hello.get("no_sampling")

    def close(self) -> None:
        self._process.close()

    def play(self, case: Case, ops: tuple[Op, ...], patient: bool = False) -> Transcript:
        """Compile the case's constraint afresh, and apply `ops`.

        Each decoding has a matcher of its own, so a case that decodes keeps its grammar and its
        answers until another is played. A `patient` play takes nothing over.
        """
        key = msgspec.json.encode([case.vocabulary, case.stop_ids, case.told, case.constraint])
        if (known := self._deaths.get((key, ops, patient))) is not None:
            return known
        outcome: Transcript | None = None
        if patient or not case.decodes or key != self._open:
            outcome = self._compile(case, patient)
            self._open, self._decoded = None if outcome else key, {}
        new = tuple(op for op in ops if op not in self._decoded)
        outcome = outcome or self.apply(case, new, patient)
        if isinstance(outcome, Died) and outcome.cause != "crash":
            self._deaths[key, ops, patient] = outcome  # waiting for it again would show no more
        if isinstance(outcome, list) and case.decodes:
            self._decoded.update(zip(new, outcome, strict=True))
            return [self._decoded[op] for op in ops]
        return outcome

    def apply(self, case: Case, ops: tuple[Op, ...], patient: bool = False) -> list[Answer] | Died:
        """Go on with the matchers of the case that was played last."""
        tokens, forcing = vocabulary.load(case.vocabulary), self.profile.dialect.token_forcing
        steps = sum(1 + len(op.tokens) for op in ops)
        seconds = self._seconds(case, patient) * STEP_SHARE * (1 + steps // STEPS_PER_DEADLINE)
        wired = [_wire(op, case, tokens, forcing) for op in ops]
        reply = self._ask(seconds, ops, do="apply", ops=wired)
        if isinstance(reply, Died):
            return reply
        return [_answer(raw, op, tokens) for raw, op in zip(reply, ops, strict=True)]

    def _seconds(self, case: Case, patient: bool) -> float:
        return self.deadline * (PATIENCE if patient or isinstance(case.vocabulary, Model) else 1)

    def _compile(self, case: Case, patient: bool) -> Raised | Unsupported | Died | None:
        if case.told != "default" and case.told not in self.profile.stop_routes:
            return Unsupported(f"it takes no stop ids with the {case.told}")
        tokens = vocabulary.load(case.vocabulary)
        told = self.profile.told(case, tokens.eos)
        slot = self._load(tokens, told if case.told == "tokenizer" else None)
        if not isinstance(slot, int):
            return slot
        return self._set_up(
            self._seconds(case, patient),
            do="open",
            slot=slot,
            constraint=as_request(case.constraint),
            stop_ids=told if case.told == "matcher" else None,
        )

    def _start(self) -> None:
        try:
            self._process = Process(self._command)
        except OSError as error:
            raise UsageError(f"target {self.spec.id!r} cannot start: {error}") from error
        self._slots: OrderedDict[object, int] = OrderedDict()
        self._open = None

    def _load(
        self, tokens: Vocabulary, stop_ids: tuple[int, ...] | None
    ) -> int | Raised | Unsupported | Died:
        key = tokens, stop_ids
        if key not in self._slots:
            free = set(range(TOKENIZER_SLOTS)).difference(self._slots.values())
            slot = min(free) if free else self._slots.popitem(last=False)[1]
            failure = self._set_up(
                self.deadline * PATIENCE,
                do="load",
                slot=slot,
                tokenizer=tokens.tokenizer_json,
                size=tokens.size,
                eos=tokens.eos,
                stop_ids=stop_ids,
            )
            if failure:
                return failure
            self._slots[key] = slot
        self._slots.move_to_end(key)
        return self._slots[key]

    def _set_up(self, seconds: float, **request: Any) -> Raised | Unsupported | Died | None:
        reply = self._ask(seconds, (), **request)
        return reply if isinstance(reply, Died) else _failure(reply[0], request["do"])

    def _ask(self, seconds: float, played: tuple[Op, ...], **request: Any) -> list[Any] | Died:
        try:
            reply = self._process.exchange({**request, "seconds": seconds}, seconds + GRACE_SECONDS)
        except (EOFError, TimeoutError, ValueError) as error:
            # The parent could not report it, so the whole worker starts again.
            reply = {"died": "hang" if isinstance(error, TimeoutError) else "crash"}
        if "failed" in reply:
            raise HarnessError(f"the adapter's answer cannot be sent: {reply['failed']}")
        if "died" not in reply:
            return list(reply["answers"])
        reached = played[: reply.get("step", len(played)) + 1]
        died = Died(reply["died"], reached, _how(reply, seconds), self._process.stderr)
        self._slots.clear()
        self._open = None
        if "status" not in reply:
            self.close()
            self._start()
            self.connect()
        return died


def _how(reply: dict[str, Any], seconds: float) -> str:
    status = reply.get("status")
    if reply["died"] == "hang":
        return f"gave no answer in {seconds:g} s"
    if reply["died"] == "memory":
        return f"asked for more than {MEMORY_BYTES >> 30} GiB of memory"
    if status is None:
        return "ended its worker"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def _wire(op: Op, case: Case, tokens: Vocabulary, forcing: bool) -> dict[str, Any]:
    message: dict[str, Any] = msgspec.to_builtins(op)
    if op.op == "decode" and forcing:
        message["unforced"] = True
    if op.op == "accept_text":
        message["text"] = tokens.text(op.tokens)
    if op.op == "new_reshaped":
        assert isinstance(case.constraint, Tags)
        message["constraint"] = as_request(case.constraint.reshaped())
    return message


def _failure(raw: Any, during: str) -> Raised | Unsupported | None:
    match raw:
        case {"$broken": message}:
            raise HarnessError(f"the adapter does not fit this release: in {during}, {message}")
        case {"$error": message}:
            return Raised(message)
        case {"$unsupported": reason}:
            return Unsupported(reason)
    return None


_ANSWERS: dict[str, Any] = {
    "accept": int,
    "accept_batch": int,
    "accept_text": bool,
    "validate": int,
    "mask": bytes,
    "mask_together": list[bytes],
    "draft_masks": list[bytes],
    "sample": list[int | None],
    "forced_text": bytes,
    "flags": dict[str, bool],
    "decode": Decoded,
    "decode_forced": Decoded,
}


def _answer(raw: Any, op: Op, tokens: Vocabulary) -> Answer:
    """Checked here, so that an adapter's slip is never judged as the backend's."""
    if isinstance(raw, dict) and "$broken" in raw and "invalid" in map(tokens.kind, op.tokens):
        return Raised(raw["$broken"])  # bindings refuse an oversized id with a TypeError
    if failure := _failure(raw, op.op):
        return failure
    try:
        answer = msgspec.convert(raw, _ANSWERS[op.op]) if op.op in _ANSWERS else None
    except msgspec.ValidationError as error:
        raise HarnessError(f"the adapter's answer to {op.op} is wrong: {error}") from error
    if "mask" in op.op or isinstance(answer, Decoded):
        masks = answer.masks if isinstance(answer, Decoded) else [raw] if op.op == "mask" else raw
        rows = len(masks) if isinstance(answer, Decoded) else 1 + len(op.others) + len(op.parents)
        if list(map(len, masks)) != [4 * -(-tokens.size // 32)] * rows:
            raise HarnessError(f"the adapter's answer to {op.op} has the wrong size")
    return answer
