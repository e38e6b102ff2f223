"""From the names of targets to running workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from conformance.core.errors import UsageError
from .spec import Spec, adapters, installed_version
from .target import Target

Progress = Callable[[int, int, str], None]


def quietly(done: int, total: int, doing: str) -> None:
    pass


def named_or_installed(names: Sequence[str]) -> list[Spec]:
    """By default the installed libraries. An engine takes minutes, and has to be asked for."""
    if names:
        return [Spec.parse(text) for text in dict.fromkeys(names)]
    return [spec for spec in _libraries() if installed_version(spec.name)]


def named_targets(names: Sequence[str]) -> list[Spec]:
    if specs := named_or_installed(names):
        return specs
    raise UsageError(
        f"no backend is installed; install one of {', '.join(spec.name for spec in _libraries())}, "
        "or pass --target NAME==VERSION to have it installed on demand"
    )


def _libraries() -> list[Spec]:
    return [spec for spec in map(Spec.parse, adapters()) if not spec.recipe]


_INHERITED = "dialect", "documented", "costly", "resource_limits"


class Libraries:
    """The libraries beneath one engine. Each starts when it is first needed."""

    def __init__(self, engine: Target, workers: ExitStack) -> None:
        assert engine.profile.engine
        self._engine, self._workers = engine, workers
        self._names = list(engine.profile.engine.libraries)
        self._started: dict[str, Target] = {}
        if len(self._names) == 1:  # an engine narrows its output as its library does
            inherited = {name: getattr(self.bare().profile, name) for name in _INHERITED}
            engine.profile = replace(engine.profile, **inherited)

    def bare(self, name: str | None = None) -> Target:
        name = name if name and name in self._names else self._names[0]
        if name not in self._started:
            target = Target(self._engine.spec.beneath(name), sampling=False)
            self._started[name] = self._workers.enter_context(closing(target))
        self._started[name].connect()
        return self._started[name]


def start(
    specs: list[Spec], sampling: bool, workers: ExitStack, progress: Progress
) -> Iterator[tuple[Target, Libraries | None]]:
    """Start all targets at once. Yields each once it is ready, with any libraries beneath it."""
    targets = []
    for spec in specs:
        progress(0, 0, f"preparing {spec.id}")
        targets.append(workers.enter_context(closing(Target(spec, sampling and not spec.recipe))))
    for target in targets:
        progress(0, 0, f"starting {target.spec.id}")
        target.connect()
        yield target, Libraries(target, workers) if target.profile.engine else None


def start_matchers(specs: list[Spec], workers: ExitStack, progress: Progress) -> Iterator[Target]:
    for target, _ in start(specs, False, workers, progress):
        if not target.has_matchers:
            raise UsageError(f"{target.spec.id} has no matcher of its own, which this needs")
        yield target
