"""The release that stands for a build that was tested earlier."""

from packaging.version import InvalidVersion, Version

from ..core.errors import UsageError
from .install import is_cached, releases
from .spec import Spec, adapters


def is_on_index(spec: Spec) -> bool:
    """Whether to install its releases unasked. Another adapter's name may be a stranger's there."""
    return bool(spec.version) or adapters().get(spec.name, "").startswith("conformance.adapters.")


def release_for(backend: str, version: str) -> Spec:
    """That release, or for an unreleased build the last one before it."""
    name = Spec.parse(backend).distribution
    try:
        wanted = Version(version)
    except InvalidVersion as error:
        raise UsageError(f"{version!r} is not a version of {name}") from error
    earlier = [wanted] if is_cached(name, str(wanted)) else releases(name)
    if not (earlier := [each for each in earlier if each <= wanted]):
        raise UsageError(f"{name} has no release up to {version}")
    return Spec.parse(f"{backend}=={earlier[-1]}")
