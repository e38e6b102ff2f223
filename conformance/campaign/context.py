"""What the executors of one run share: its settings, vocabularies and running workers."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.contract import FAMILIES
from ..core.operations import MatcherCase
from ..strategies.vocabularies import Entry
from ..targets import Spec, Target
from ..targets.starting import Progress, quietly, start
from ..worker.kernels import DeviceChoice


@dataclass
class RunContext:
    workers: ExitStack  # closes every process that the run starts
    families: tuple[str, ...] = FAMILIES  # that were asked for
    depth: str = "quick"
    device: DeviceChoice = "auto"
    allow_crash: bool = False
    sole_server: bool = True  # the user named only one, so an API key with no URL is for it
    # A call that an adapter cannot find may be a regression, so it is no error of the harness yet.
    calls_may_be_gone: bool = False
    parsers: tuple[str, ...] = ()  # that were asked for, or else all
    vocabularies: dict[str, list[Entry]] = field(default_factory=dict)  # by label
    saved_cases: list[MatcherCase] = field(default_factory=list)
    save_to: Path | None = None  # where a guided search adds to those
    targets: dict[str, Target] = field(default_factory=dict)  # that have started, by id
    servers: dict[str, Any] = field(default_factory=dict)  # the same, for the kinds that share one

    def start(self, specs: list[Spec], sampling: bool, progress: Progress = quietly) -> None:
        for target in start(specs, sampling, self.workers, progress):
            target.calls_may_be_gone = self.calls_may_be_gone
            self.targets[target.spec.id] = target

    def target(self, spec: Spec, sampling: bool = False) -> Target:
        """Its worker, which is started if it is not running yet."""
        if spec.id not in self.targets:
            self.start([spec], sampling)
        return self.targets[spec.id]
