"""How many of a run's predictions float64 products throughout would change.

real-jax run --workdir=WORKDIR --save-features=FEATURES.npz ...    # with the ridge head
python -m benchmarks.precision WORKDIR FEATURES.npz
"""

import sys

import numpy as np

from real_jax import analytic
from real_jax.features import feature_map
from real_jax.incremental import readout
from real_jax.support import archive, files


def main(workdir, features_file):
    results = files.read_json(workdir / "results.json")
    mapping, saved = feature_map.load(workdir / feature_map.FILE_NAME), np.load(features_file)
    features, labels, is_train = saved["features"], saved["labels"], saved["split"] == "train"

    sums = analytic.init_statistics(mapping.buffer.shape[1], len(saved["class_names"]))
    for rows in np.array_split(np.flatnonzero(is_train), -(-is_train.sum() // 8192)):
        sums = analytic.accumulate(
            sums, mapping.rows(features[rows]), labels[rows], products="float64"
        )
    weights = analytic.solve(sums, results["gamma"])
    calibrate = results["config"]["analytic"]["calibrate"]
    factors = readout.class_factors((weights * sums.cross).sum(axis=0), sums.counts, calibrate)
    joint = (np.asarray(mapping.rows(features[~is_train])) @ (weights * factors)).argmax(axis=1)
    stored = archive.load(workdir / "variants" / results["variant"] / "predictions.safetensors")
    print(f"{(joint != stored.arrays['predictions']).sum()} of {len(joint):,} predictions differ")


if __name__ == "__main__":
    main(files.locate(sys.argv[1]), sys.argv[2])
