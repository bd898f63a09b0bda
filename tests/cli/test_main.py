"""Exit statuses, and what reaches the terminal."""

import errno
import subprocess
import sys

import pytest

from real_jax.analytic import ConditioningError
from real_jax.cli import experiments, main
from real_jax.support.errors import Interrupted, UsageError

NAME = "pear\x1b[2J\x9b\udce9"
SHOWN = r"pear\x1b[2J\x9b\udce9"


@pytest.mark.parametrize(
    ("error", "status", "has_traceback"),
    [
        (UsageError(NAME), 2, False),
        (ConditioningError(NAME), 2, False),
        (MemoryError(NAME), 2, False),
        (RuntimeError(f"RESOURCE_EXHAUSTED: {NAME}"), 2, False),
        (OSError(errno.ENOSPC, NAME), 2, False),
        (OSError(errno.ECONNRESET, NAME), 1, False),
        (Interrupted(NAME), 75, False),
        (RuntimeError(NAME), 1, True),
    ],
)
def test_only_what_may_pass_is_tried_again(error, status, has_traceback, monkeypatch, capsys):
    def fail(options):
        raise error

    monkeypatch.setattr(experiments, "_report", fail)
    assert main(["report", "workdir"]) == status
    shown = capsys.readouterr().err
    assert SHOWN in shown and ("Traceback" in shown) == has_traceback


def test_an_unknown_argument_is_shown_as_text(capsys):
    with pytest.raises(SystemExit):
        main(["report", "workdir", f"--{NAME}"])
    assert SHOWN in capsys.readouterr().err


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "real_jax", "paper", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"jax", "numpy", "matplotlib"}
