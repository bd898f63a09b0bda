import json

import numpy as np
import pytest

from real_jax.experiment.config import checks


@pytest.fixture(scope="session")
def results(tiny):
    """Makes the results of a run, without running it. Every top-1 in them is `top1`."""
    variants = iter(range(10**6))

    def results(changes=None, *, top1=50.0, tasks=(5, 5), **others):
        config = tiny(changes)
        phases = [
            {"num_classes": int(total), "num_images": 100 * int(total), "top1": top1}
            | {"base_top1": top1, "new_top1": top1, "top1_by_phase_learned": [top1] * count}
            for count, total in enumerate(np.cumsum(tasks), 1)
        ]
        return {
            **dict.fromkeys(("average_top1", "last_top1", "last_base_top1", "last_new_top1"), top1),
            "forgetting": 0.0,
            "phases": phases,
            "scored_on": "test",
            "num_train_images": 500 * sum(tasks),
            "class_order": list(range(sum(tasks))),
            "config": json.loads(json.dumps(config.to_dict())),
            "stages": {name: {"epochs": []} for name in checks.stages_needed(config)},
            "variant": str(next(variants)),
            **others,
        }

    return results


@pytest.fixture(scope="session")
def study():
    """Makes a study's record from (row, point, results)."""

    def study(name, *runs):
        keys = ("row", "point", "results")
        runs = [dict(zip(keys, run, strict=True)) for run in runs]
        return {"format": 1, "name": name, "title": name, "note": "", "runs": runs}

    return study
