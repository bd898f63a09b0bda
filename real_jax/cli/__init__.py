"""The `real-jax` command. Its modules import JAX only once a command runs, so help is quick."""

import argparse
import errno
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import real_jax
from real_jax.cli import classifier, experiments, export, hosts, messages
from real_jax.support.errors import Interrupted, UsageError
from real_jax.support.text import printable

EXIT_FAILED = 1  # The launch scripts try again.
EXIT_REFUSED = 2  # They do not, since it would fail in the same way.
EXIT_INTERRUPTED = 75  # EX_TEMPFAIL: the same command resumes.
_LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    options = _parse(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be valid text.
    messages.show_log()
    try:
        options.handler(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit.
        return 141
    except Interrupted as stop:
        messages.show(str(stop))
        return EXIT_INTERRUPTED
    except KeyboardInterrupt:
        return hosts.exit_soon(130)
    except Exception as error:
        message, status = _explain(error)
        messages.show(message)
        return hosts.exit_soon(status)
    return 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="real-jax", description=real_jax.__doc__)
    parser.add_argument("--version", action="version", version=real_jax.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    classifier.add_commands(commands)
    export.add_commands(commands)
    experiments.add_commands(commands)
    options, rest = parser.parse_known_args(arguments)
    if "overrides" in options:
        options.overrides = rest
    elif "paths" in options and not any(word.startswith("-") for word in rest):
        options.paths += rest  # argparse takes no more paths once an option has come between.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _explain(error: Exception) -> tuple[str, int]:
    """Returns what to tell the user, and the exit status."""
    if isinstance(error, UsageError) or _is_ill_conditioned(error):
        return f"error: {error}", EXIT_REFUSED
    if isinstance(error, OSError):  # Such as a full disk. Files are written whole or not at all.
        return f"error: {error}", EXIT_REFUSED if error.errno in _LASTING_ERRORS else EXIT_FAILED
    if isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        remedy = "In a run, lower the stage's batch_size or analytic.width."
        return f"error: Out of memory. {remedy}\n{error}".rstrip(), EXIT_REFUSED
    return "".join(traceback.format_exception(error)).rstrip(), EXIT_FAILED


def _is_ill_conditioned(error: Exception) -> bool:
    from real_jax.analytic import ConditioningError  # It imports JAX, which a refusal can spare.

    return isinstance(error, ConditioningError)
