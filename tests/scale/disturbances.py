"""What happens to a host, to be called in its process before the run starts."""

import functools
import itertools
import os

import jax

from real_jax.data.sources import opening
from real_jax.experiment.interruptions import Interruptions
from real_jax.support.errors import UsageError
from real_jax.training.loop import Request


def short_patience():
    """A lost host is noticed after 20 s, not JAX's 100."""
    initialize = functools.partial(jax.distributed.initialize, heartbeat_timeout_seconds=20)
    jax.distributed.initialize = initialize


def at_steps(save, signalled, signal_number):
    """Asks for a checkpoint, and gets a signal, before these steps, counted from the launch."""
    short_patience()
    steps, request = itertools.count(1), Interruptions.request

    def disturbed(self):
        step = next(steps)
        if step == signalled:
            os.kill(os.getpid(), signal_number)
        return Request.SAVE if step == save else request(self)

    Interruptions.request = disturbed


def refuse_the_data():
    def open_dataset(*arguments):
        raise UsageError("This host has no data.")

    short_patience()
    opening.open_dataset = open_dataset
