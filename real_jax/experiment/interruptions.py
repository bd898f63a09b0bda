"""When to save and when to stop: by the clock, on SIGTERM and on Ctrl-C."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

import numpy as np

from real_jax.support import devices
from real_jax.support.errors import Interrupted
from real_jax.training.loop import Request


class Interruptions:
    """This host's wishes. They take effect once all hosts have agreed on them."""

    def __init__(self, checkpoint_seconds: float) -> None:
        self._checkpoint_seconds = checkpoint_seconds
        self._last_save = time.monotonic()
        self._stop = False

    def request(self) -> Request:
        if self._stop:
            return Request.STOP
        is_due = time.monotonic() - self._last_save >= self._checkpoint_seconds
        return Request.SAVE if is_due else Request.CONTINUE

    def agree(self) -> Request:
        """The largest request of any host. All hosts must call it."""
        return Request(int(devices.from_all_hosts(np.array(self.request(), np.int32)).max()))

    def saved(self, agreed: Request, where: str) -> None:
        """Restarts the clock, and ends the run if that was agreed."""
        self._last_save = time.monotonic()
        if agreed == Request.STOP:
            raise Interrupted(f"Stopped and saved {where}. The same command resumes.")

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Within it, a signal asks for a stop, and a second Ctrl-C stops at once."""

        def on_signal(number: int, _: object) -> None:
            if self._stop and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._stop = True

        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGTERM, signal.SIGINT):
                    stack.callback(signal.signal, number, signal.signal(number, on_signal))
            yield
