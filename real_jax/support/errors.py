"""The errors that users can mend, which the command line prints without a traceback."""


class UsageError(ValueError):
    """A setting or an input is wrong. The message names the cause and the remedy."""


class Damaged(UsageError):
    """A stored file is not as it was written. The message names it."""


class Interrupted(Exception):
    """The run was asked to stop, and has saved what it can. The same command resumes it."""
