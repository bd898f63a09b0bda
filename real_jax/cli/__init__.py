"""The `real-jax` command. Its modules import JAX only once a command runs, so help is quick."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence

import real_jax
from real_jax.cli import classifier, experiments, messages, startup
from real_jax.support.errors import Interrupted, UsageError

EXIT_INTERRUPTED = 75  # EX_TEMPFAIL: launch scripts start the same command again.
_LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="real-jax", description=real_jax.__doc__)
    parser.add_argument("--version", action="version", version=real_jax.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    classifier.add_commands(commands)
    experiments.add_commands(commands)
    options, rest = parser.parse_known_args(arguments)
    if "overrides" in options:
        options.overrides = rest
    elif "paths" in options and not any(word.startswith("-") for word in rest):
        options.paths += rest  # argparse takes no more paths once an option has come between.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be valid text.
    messages.show_log()
    try:
        options.handler(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit.
        return 141
    except UsageError as error:
        messages.show(f"error: {error}")
        return startup.leave(2)
    except OSError as error:  # Such as a full disk. Every file is written whole or not at all.
        messages.show(f"error: {error}")
        return startup.leave(2 if error.errno in _LASTING_ERRORS else 1)
    except Interrupted as stop:
        messages.show(str(stop))
        return EXIT_INTERRUPTED
    except KeyboardInterrupt:
        return startup.leave(130)
    return 0
