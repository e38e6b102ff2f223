"""Real bugs, each with a test of whether a finding is that bug. The search never sees these."""

from . import engines, kernels, libraries, parsers
from .bug import Bug

BUGS: list[Bug] = [*libraries.BUGS, *kernels.BUGS, *engines.BUGS, *parsers.BUGS]
