"""The controller's side of a target: find its adapter, install its release, run its worker."""

from .spec import Spec, adapters
from .target import Target

__all__ = ["Spec", "Target", "adapters"]
