"""The ways a run can end without a verdict."""


class UsageError(Exception):
    """Something the user can put right. The message is one line and names the cause.

    Its notes, if it has any, are the last lines of a log.
    """


class UnavailableError(Exception):
    """A resource that cannot be reached now, or a case that shows nothing on a target."""


class NowRefusedError(UnavailableError):
    """The target now refuses a stored case, which does not prove that the fault is fixed."""


class HarnessError(Exception):
    """A fault of ours or of an adapter. It is never blamed on a backend."""


class TooLargeError(UsageError):
    """A constraint that the reference cannot follow within its limits."""
