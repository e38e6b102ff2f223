"""A library's kernels. They have a worker of their own, since only that one may touch a GPU."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ..core.errors import HarnessError, UnavailableError, UsageError
from ..core.results import Device
from ..worker.kernels import EMULATORS, ON_GPU, DeviceChoice
from .spec import Spec
from .transcript import Applied, Died, KernelProfile, Raised, Unsupported
from .worker import PATIENCE, START_SECONDS, Worker, failure


class KernelWorker(Worker):
    def __init__(self, spec: Spec, wanted: DeviceChoice, only: str | None = None) -> None:
        """With `only`, the worker warms up for that one kernel."""
        super().__init__(spec, f"--kernels={wanted}", *([f"--only={only}"] if only else []))
        self._wanted, self.has_warned = wanted, False
        self._unavailable: dict[str, str] = {}  # why, by kernel
        self.lacking: set[str] = set()  # those of them that this installation does not offer

    @property
    def gpu(self) -> str | None:
        return self.hello.get("gpu")

    def connect(self) -> None:
        super().connect()
        if self._wanted == "cuda" and not self.gpu:
            raise UsageError(
                f"--device cuda: target {self.spec.id!r} finds no CUDA GPU that torch can use "
                f"({self.hello.get('no_gpu')})"
            )

    def kernel(self, name: str) -> "Kernel":
        self.connect()
        if name not in (kernels := self.profile.kernels):
            has = ", ".join(kernels) or "none"
            raise UsageError(f"{self.spec.id} has no kernel {name!r}; it has {has}")
        return Kernel(self, name, kernels[name])

    def prepare(self, name: str) -> None:
        """Import or build a kernel, outside any case's deadline."""
        self.connect()
        if name not in self._prepared and name not in self._unavailable:
            match self._set_up(START_SECONDS, do="prepare", kernel=name):
                case Unsupported(reason):
                    self._unavailable[name] = reason
                    self.lacking.add(name)
                case Raised(reason):
                    self._unavailable[name] = reason.removeprefix("RuntimeError: ")
                case Died(detail=detail):
                    self._unavailable[name] = f"on being loaded, it {detail}"
                case None:
                    self._prepared.add(name)
        if name in self._unavailable:
            raise UnavailableError(self._unavailable[name])

    def call(self, kernel: "Kernel", **request: Any) -> Applied | Died:
        self.prepare(name := kernel.name)
        self._called = True
        reply = self._ask(kernel.seconds, (), do="call", kernel=name, **request)
        self.has_warned = self.has_warned or bool(self.warnings)
        if isinstance(reply, Died):
            return reply
        if failed := failure(reply[0], f"kernel {name}"):
            raise HarnessError(f"kernel {name} could not be called: {failed}")
        return msgspec.convert(reply[0], Applied)

    def renew(self) -> None:
        """Switch to a new process, which no earlier call can have damaged."""
        if self._called:
            self._ask(self.deadline, (), do="leave")

    def _forget(self) -> None:
        self._prepared: set[str] = set()
        self._called = False


@dataclass
class Kernel:
    worker: KernelWorker
    name: str
    profile: KernelProfile

    @property
    def device(self) -> Device:
        if self.worker.gpu and self.profile.style in ON_GPU:
            return "gpu"
        return "emulated" if self.profile.style in EMULATORS else "cpu"

    @property
    def gpu(self) -> str | None:
        return self.worker.gpu if self.device == "gpu" else None

    @property
    def seconds(self) -> float:
        """The deadline of a call. Any call may compile something, so it is the patient one."""
        return self.worker.deadline * PATIENCE * (PATIENCE if self.profile.compiles else 1)

    @property
    def is_optional(self) -> bool:
        """Whether a run can pass without this kernel, which it never can on a GPU."""
        return self.name in self.worker.lacking and self.device != "gpu"
