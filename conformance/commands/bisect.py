"""`conformance bisect`: the first release on which a case fails, or passes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from packaging.version import Version

from ..campaign.stored import CaseFile
from ..core.errors import HarnessError, UnavailableError, UsageError
from ..targets import Spec
from ..targets.install import releases
from ..worker.kernels import DeviceChoice
from .replay import replay


class Boundary(NamedTuple):
    fails: bool  # whether the case fails from `first` on
    last: str  # the last release that was seen to do otherwise
    first: str
    untested: list[str]  # releases between the two, on which the case cannot run
    instead: str | None = None  # another clause that the case violates on the side that passes


def bisect(
    stored: CaseFile[Any],
    name: str,
    good: str,
    bad: str,
    device: DeviceChoice,
    log: Callable[[str], None],
) -> Boundary:
    """`bad` may be the older release, to find a fix."""
    spec = Spec.parse(name)
    if spec.version or spec.python or spec.program or spec.is_server:
        raise UsageError(f"bisect takes a target by its name alone, such as {spec.name}")
    ends = {
        Version(str(Spec.parse(f"{name}=={text}").version)): text == bad for text in (good, bad)
    }
    if len(ends) < 2:
        raise UsageError("--good and --bad are the same release")

    instead: dict[Version, str | None] = {}

    def fails(version: Version) -> bool:
        replayed = replay(stored, Spec.parse(f"{name}=={version}"), device)
        failing, instead[version] = replayed.fails(), replayed.instead
        otherwise = f"violates {replayed.instead} instead" if replayed.instead else "clean"
        log(f"{name} {version}: {'fails' if failing else otherwise}")
        return failing

    for version, expected in ends.items():
        if fails(version) != expected:
            flag = "--bad, but the case is clean" if expected else "--good, but the case fails"
            raise UsageError(f"{version} is given as {flag} on it")
    low, high = sorted(ends)
    broke = ends[high]
    left, untested = [each for each in releases(spec.distribution) if low < each < high], []
    while left:
        version = left.pop(len(left) // 2)
        try:
            low, high = (low, version) if fails(version) == broke else (version, high)
        except (UsageError, UnavailableError, HarnessError) as error:
            log(f"{name} {version}: skipped, since {error}")
            untested.append(version)
        left = [each for each in left if low < each < high]
    between = [str(each) for each in sorted(untested) if low < each < high]
    return Boundary(broke, str(low), str(high), between, instead[low if broke else high])
