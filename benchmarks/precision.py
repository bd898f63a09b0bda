"""How many of a run's predictions float64 products throughout would change.

python -m benchmarks.precision WORKDIR     # a finished run with the paper's head
"""

import sys

import numpy as np
from safetensors.numpy import load_file

from real_jax import analytic
from real_jax.data import protocol
from real_jax.experiment import defaults
from real_jax.experiment.config import override
from real_jax.experiment.config.data import open_dataset
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.phases import preparation
from real_jax.features import feature_map
from real_jax.support import files
from real_jax.support.settings import flatten


def main(workdir):
    results = files.read_json(workdir / "results.json")
    settings = {key: str(value) for key, value in flatten(results["config"]).items()}
    config = override(defaults.cifar100(), settings)
    split = {key: config.data[key] for key in ("order_seed", "base_share", "holdout")}
    curriculum = protocol.plan(open_dataset(config, workdir), phases=config.phases, **split)
    backbone = feature_map.load(workdir / feature_map.FILE_NAME).branches[0].backbone
    setup = preparation.prepare(config, workdir, curriculum, (backbone,), Interruptions(np.inf))

    statistics = analytic.init_statistics(config.analytic.width, curriculum.seen[-1])
    for rows in np.array_split(np.arange(len(curriculum.train)), -(-len(curriculum.train) // 8192)):
        x, labels = setup.head.expand({}, setup.train.features[rows]), setup.train.labels[rows]
        statistics = analytic.accumulate(statistics, x, labels, products="float64")
    weights = analytic.solve(statistics, config.analytic.gamma)
    joint = (np.asarray(setup.head.expand({}, setup.test.features)) @ weights).argmax(axis=1)
    stored = load_file(workdir / "variants" / results["variant"] / "predictions.safetensors")
    print(f"{(joint != stored['predictions']).sum()} of {len(joint):,} predictions differ")


if __name__ == "__main__":
    main(files.locate(sys.argv[1]))
