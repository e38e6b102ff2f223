"""Scripts that call a library's public API directly, as a maintainer would write them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ....campaign.script import short_script
from ....core.operations import MatcherCase
from ....core.violation import Violation
from ....targets import Target
from .libraries import LIBRARIES, NotExpressibleError
from .writer import SECONDS, Writer


def direct_script(target: Target, case: MatcherCase, violation: Violation, title: str) -> str:
    """The shortest that shows the fault when it is run, or "" if none does."""
    scripts = islice(drafts(target, case, violation, title), 1 if violation.is_slow else None)
    seconds = target.deadline + 2 * SECONDS
    return next((each for each in scripts if target.status_of(each, seconds) == 1), "")


def drafts(target: Target, case: MatcherCase, violation: Violation, title: str) -> Iterator[str]:
    """Each leaves out more of the case's set-up than the next, which the fault may need."""
    if library := LIBRARIES.get(target.shipped_adapter or ""):
        writer, title = Writer(library(target), case, violation), f"{target.release}: {title}"
        with suppress(NotExpressibleError):
            yield short_script(title, *writer.on_text())
        with suppress(NotExpressibleError):
            yield from (short_script(title, *writer.on_tokens(each)) for each in writer.set_ups())
