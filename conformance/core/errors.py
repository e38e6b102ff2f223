"""The ways a run can end without a verdict."""


class UsageError(Exception):
    """Something the user can put right. The message is one line and names the cause."""


class UnavailableError(Exception):
    """A resource that cannot be reached now, or a case that shows nothing on a target."""


class NowRefusedError(UnavailableError):
    """A stored case that the target no longer takes. That does not show its fault to be fixed."""


class HarnessError(Exception):
    """A fault of ours or of an adapter. It is never blamed on a backend."""


class TooLargeError(UsageError):
    """A constraint that the reference cannot follow within its limits."""
