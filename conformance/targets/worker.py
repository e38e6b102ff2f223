"""A worker as the controller sees it: each request gets its answers, or a `Died`."""

import os
import re
import signal
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .. import worker
from ..core.errors import HarnessError, UsageError
from ..core.operations import Op
from ..core.results import TargetInfo
from ..worker import protocol
from .install import install
from .process import Process
from .spec import Spec, adapters
from .transcript import Died, Profile, Raised, Unsupported

PATIENCE = 10  # how much longer a large case gets, or one that seemed to hang
START_SECONDS = 600  # a cold torch.compile takes half a minute on an idle machine
GRACE_SECONDS = 5  # after a deadline, for the worker to report the hang itself
MEMORY_BYTES = 2 << 30  # on top of what the warm backend uses

COUNTERS = "CONFORMANCE_COUNTERS"  # names the file in which an instrumented build counts
MISFIT = "the adapter does not support this release"
_WARNING = re.compile(r"(?i)warning\S* (.+)")
_API_CHANGED = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError")


def deadline() -> float:
    """Seconds for one request on a small case, which usually takes a few milliseconds."""
    text = os.environ.get("CONFORMANCE_DEADLINE", "3")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e6:
        raise UsageError(f"CONFORMANCE_DEADLINE is {text!r}, not a number of seconds")
    return float(text)


class Worker:
    """The constructor starts the process and `connect` waits for it, so several start at once."""

    profile: Profile
    hello: dict[str, Any]
    calls_may_be_gone = False  # so that an adapter's misfit is answered as `Unsupported`

    def __init__(self, spec: Spec, *options: str) -> None:
        if not spec.adapter:
            raise UsageError(f"{spec.id} is a server, and this needs a backend's own calls")
        self.spec, self.adapter = spec, spec.adapter
        self.deadline = deadline()
        python, options = spec.python or sys.executable, (*options, f"--memory={MEMORY_BYTES}")
        if spec.on_demand:
            interpreter, release = install(spec.distribution, spec.version, spec.recipe)
            python, options = str(interpreter), (*options, f"--first-on-path={release}")
        options += (f"--variant={spec.variant}",) if spec.variant else ()
        launcher = Path(worker.__file__).with_name("launch.py")
        self._command = spec.program or (python, str(launcher), str(self.adapter), *options)
        # An instrumented build creates this file. Any other leaves it alone.
        self._own_counters = Path(tempfile.gettempdir(), f"conformance-{uuid.uuid4()}")
        self._counters = Path(os.environ.get(COUNTERS, self._own_counters))
        self._start()

    @property
    def release(self) -> str:
        return f"{self.owner} {self.profile.version}"

    @property
    def owner(self) -> str:
        """The backend whose code this is."""
        return self.spec.library or self.spec.backend

    @property
    def shipped_adapter(self) -> str | None:
        """Its adapter's name, unless the adapter is a user's own."""
        name = self.spec.library or self.spec.name
        return name if adapters().get(name, "").startswith("conformance.adapters.") else None

    @property
    def warnings(self) -> list[str]:
        """Those that it printed during the last request, without their place in the source."""
        return _WARNING.findall(self._process.stderr)

    def describe(self) -> TargetInfo:
        info = TargetInfo(self.spec.id, self.profile.version, self.profile.dialect, [], [])
        if engine := self.profile.engine:
            info.libraries = engine.libraries
            info.real, info.scripted = engine.real, engine.scripted
        return info

    def connect(self) -> None:
        if self.hello:
            return
        problem = f"target {self.spec.id!r} cannot start"
        try:
            seconds = self.deadline * PATIENCE if self.spec.program else START_SECONDS
            hello = self._process.exchange(None, seconds)
        except (EOFError, TimeoutError, ValueError) as error:
            log_tail = self._process.stderr.rpartition("\n")[2]
            raise UsageError(f"{problem}: {log_tail or 'its worker did not answer'}") from error
        if "failed" in hello:
            raise UsageError(f"{problem}: {self._explained(hello['failed'])}")
        if hello.get("protocol") != protocol.VERSION:
            raise UsageError(f"{problem}: it does not speak protocol {protocol.VERSION}")
        try:
            self.profile = msgspec.convert(hello.get("target"), Profile)
        except msgspec.ValidationError as error:
            raise UsageError(f"{problem}: its adapter's describe() is wrong: {error}") from error
        if self.spec.program and (self.profile.engine or self.profile.kernels):
            raise UsageError(
                f"{problem}: a program can be only a matcher, with no engine or kernels"
            )
        self.hello = {"no_sampling": "it is a program"} | hello if self.spec.program else hello

    def status_of(self, source: str, seconds: float, *arguments: str) -> int:
        """The exit status of a short script under the backend's interpreter."""
        script = {"source": source, "seconds": seconds, "arguments": arguments}
        reply = self._ask(seconds + GRACE_SECONDS, (), do="run", script=script)
        return 2 if isinstance(reply, Died) else int(reply[0])

    def places_reached(self) -> int:
        """How many counters of an instrumented build have counted so far."""
        if not self._counters.exists():
            return 0
        return int(np.count_nonzero(np.fromfile(self._counters, np.uint64)))

    def close(self) -> None:
        self._process.close()
        self._own_counters.unlink(missing_ok=True)

    def _explained(self, error: str) -> str:
        spec = self.spec
        module = spec.distribution.replace("-", "_")
        if re.match(f"ModuleNotFoundError: No module named '{module}'", error):
            return f"{error}; install it, or ask for {spec.name}==VERSION"
        return f"{MISFIT} ({error})" if error.startswith(_API_CHANGED) else error

    def _forget(self) -> None:
        """Called when the serving process is new, and so has lost all that was sent before."""

    def _start(self) -> None:
        try:
            self._process = Process(self._command, {COUNTERS: str(self._counters)})
        except OSError as error:
            raise UsageError(f"target {self.spec.id!r} cannot start: {error}") from error
        self.hello = {}
        self._forget()

    def _set_up(self, seconds: float, **request: Any) -> Raised | Unsupported | Died | None:
        reply = self._ask(seconds, (), **request)
        if isinstance(reply, Died):
            return reply
        return failure(reply[0], request["do"], self.calls_may_be_gone)

    def _ask(self, seconds: float, played: tuple[Op, ...], **request: Any) -> list[Any] | Died:
        grace = 0 if self.spec.program else GRACE_SECONDS
        try:
            reply = self._process.exchange({**request, "seconds": seconds}, seconds + grace)
        except ValueError as error:
            self._restart()
            raise HarnessError(f"its worker sent a malformed frame: {error}") from error
        except (EOFError, TimeoutError) as error:
            # The worker's parent process could not report it, so the whole worker starts again.
            reply = {"died": "hang" if isinstance(error, TimeoutError) else "crash"}
        if "failed" in reply:
            raise HarnessError(f"the adapter's answer cannot be sent: {reply['failed']}")
        if "died" not in reply:
            answers, count = reply.get("answers"), len(request.get("ops", [None]))
            if not isinstance(answers, list) or len(answers) != count:
                raise HarnessError(f"its worker's reply to {request['do']} lacks {count} answers")
            return answers
        reached = played[: reply.get("step", len(played)) + 1]
        program_crashed = self.spec.program and reply["died"] == "crash"
        own = {"status": self._process.status} if program_crashed else {}
        detail = how_it_ended(own | reply, seconds)
        died = Died(reply["died"], reached, detail, self._process.stderr)
        self._forget()
        if "status" not in reply:
            self._restart()
        return died

    def _restart(self) -> None:
        profile = self.profile  # an engine's may have inherited its library's dialect
        self.close()
        self._start()
        self.connect()
        self.profile = profile


def failure(raw: Any, during: str, may_be_gone: bool = False) -> Raised | Unsupported | None:
    match raw:
        case {"$broken": message} if may_be_gone and message.startswith(_API_CHANGED):
            return Unsupported(f"{MISFIT}: in {during}, {message}")
        case {"$broken": message}:
            raise HarnessError(f"{MISFIT}: in {during}, {message}")
        case {"$error": message}:
            return Raised(message)
        case {"$unsupported": reason}:
            return Unsupported(reason)
    return None


def how_it_ended(reply: dict[str, Any], seconds: float) -> str:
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
