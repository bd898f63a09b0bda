"""The errors that users can mend, which the command line prints without a traceback."""


class UsageError(ValueError):
    """A setting or an input is wrong. The message names the cause and the remedy."""


class Interrupted(Exception):
    """The run was asked to stop, and has saved what it can. The same command resumes it."""
