"""From the names of targets to running workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from ..core.errors import UsageError
from .spec import Spec, adapters, installed_version
from .target import Target

_INHERITED = "dialect", "documented", "costly", "resource_limits"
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


def start(
    specs: list[Spec], sampling: bool, workers: ExitStack, progress: Progress
) -> Iterator[Target]:
    """Start all targets at once. Yields each once it is ready."""
    targets = []
    for spec in specs:
        progress(0, 0, f"preparing {spec.id}")
        targets.append(workers.enter_context(closing(Target(spec, sampling and not spec.recipe))))
    for target in targets:
        progress(0, 0, f"starting {target.spec.id}")
        target.connect()
        engine = target.profile.engine
        if (
            engine and len(engine.libraries) == 1
        ):  # an engine narrows its output as its library does
            its = target.beneath().profile
            target.profile = replace(
                target.profile, **{key: getattr(its, key) for key in _INHERITED}
            )
        yield target


def start_matchers(specs: list[Spec], workers: ExitStack, progress: Progress) -> Iterator[Target]:
    for target in start(specs, False, workers, progress):
        if not target.has_matchers:
            raise UsageError(f"{target.spec.id} has no matcher of its own, which this needs")
        yield target
