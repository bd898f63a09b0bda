"""The time of a run's phase with 5 images at width 128, and how many programs 200 phases compile.

python -m benchmarks.phases
"""

import itertools
import tempfile
import time

import jax
import numpy as np

from real_jax.data.arrays import from_arrays
from real_jax.experiment.config import load_config, override
from real_jax.experiment.run import run
from real_jax.incremental.heads import Ridge

PHASES, BASE_CLASSES, IMAGES_A_CLASS = 200, 2, 5


def main() -> None:
    rng, classes = np.random.default_rng(0), np.arange(BASE_CLASSES + PHASES)
    splits = [classes.repeat(IMAGES_A_CLASS), classes.repeat(2)]
    arrays = [(rng.integers(256, size=(len(y), 8, 8), dtype=np.uint8), y) for y in splits]
    changes = {"phases": PHASES, "data.base_share": BASE_CLASSES / len(classes)}
    changes |= {"analytic.width": 128, "analytic.backbone": "supervised", "supervised.epochs": 0}

    starts, compilations, learn = [], [], Ridge.learn

    def timed(*arguments):  # From one start to the next lies all that a run does for a phase.
        starts.append(time.perf_counter())
        return learn(*arguments)

    def count(event, _, **__):
        if starts and event.endswith("backend_compile_duration"):
            compilations.append(event)

    Ridge.learn = timed
    jax.config.update("jax_enable_compilation_cache", False)
    jax.monitoring.register_event_duration_secs_listener(count)
    with tempfile.TemporaryDirectory() as workdir:
        dataset = from_arrays(*itertools.chain(*arrays))
        run(override(load_config("digits"), changes), workdir, dataset=dataset)
    times = 1000 * np.diff(starts)
    print(f"a phase: median {np.median(times):.1f} ms, mean {times.mean():.1f} ms with compiling")
    print(f"{len(compilations)} programs compiled in {PHASES} phases")


if __name__ == "__main__":
    main()
