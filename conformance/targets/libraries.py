"""The bare libraries beneath an engine, on which its findings are replayed for blame."""

from contextlib import ExitStack, closing

from msgspec.structs import replace

from .target import Target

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
