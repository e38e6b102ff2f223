"""Scripts that call a library's public API directly, as a maintainer would write them."""

from collections.abc import Iterator
from contextlib import suppress

from ....campaign.script import short_script
from ....core.operations import MatcherCase
from ....core.violation import Violation
from ....targets import Target
from .libraries import LIBRARIES
from .writer import SECONDS, NotExpressibleError, Writer


def direct_script(target: Target, case: MatcherCase, violation: Violation, title: str) -> str:
    """The shortest that shows the fault when it is run, or "" if none does.

    Each leaves out more of the case's set-up than the next, which the fault may turn out to need.
    """
    if not (library := LIBRARIES.get(target.shipped_adapter or "")):
        return ""
    for imports, body in _drafts(Writer(library(target), case, violation)):
        script = short_script(f"{target.release}: {title}", imports, body)
        if target.shows_the_fault(script, target.deadline + 2 * SECONDS):
            return script
        if violation.is_slow:
            break
    return ""


def _drafts(writer: Writer) -> Iterator[tuple[list[str], list[str]]]:
    with suppress(NotExpressibleError):
        yield writer.on_text()
    with suppress(NotExpressibleError):
        yield from map(writer.on_tokens, writer.set_ups())
