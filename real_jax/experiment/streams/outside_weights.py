"""A stage's result that was trained elsewhere: in another workdir, or by another program."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from etils import epath
from flax import traverse_util

from real_jax.data.protocol import Curriculum
from real_jax.experiment.workdir.stage_folders import WEIGHTS
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.support import archive, files
from real_jax.support.errors import UsageError
from real_jax.training.stage import Stage


def load(stage: Stage, backbone: Backbone, curriculum: Curriculum) -> dict[str, Any]:
    """Returns the variables at `stage.weights`, which must fit the backbone's architecture."""
    path = files.locate(stage.weights)
    if (path / "results.json").is_file():
        variables = _from_workdir(path, stage.name, curriculum)
    elif path.is_file():
        from real_jax.models.pretrained import loading  # Only it needs the hub's client.

        variables = dict(loading.load(path).variables)
    else:
        raise UsageError(
            f"{stage.name}.weights: {path} is neither a finished run's workdir nor a file."
        )
    _check_shapes(variables, backbone, stage)
    return variables


def _from_workdir(workdir: epath.Path, name: str, curriculum: Curriculum) -> dict[str, Any]:
    results = files.read_json(workdir / "results.json")
    if "folder" not in results["stages"].get(name, {}):
        raise UsageError(f"{name}.weights: the latest run in {workdir} trained no {name} stage.")
    theirs = results["class_order"][: results["phases"][0]["num_classes"]]
    later = curriculum.class_names[curriculum.classes_so_far[0] :]
    if leaked := [str(class_name) for class_name in theirs if class_name in later]:
        raise UsageError(
            f"{name}.weights: {workdir} was trained on classes that come only later in this run "
            f"({', '.join(leaked[:5])}). Give both runs the same class order and base classes."
        )
    stored = archive.load(workdir / "stages" / results["stages"][name]["folder"] / WEIGHTS)
    return backbones.unflatten(stored.arrays)


def _check_shapes(variables: dict[str, Any], backbone: Backbone, stage: Stage) -> None:
    initialise = functools.partial(backbones.build(backbone.architecture).init, train=False)
    image = jnp.zeros((1, backbone.preprocessing.size, backbone.preprocessing.size, 3))
    given, needed = (
        {path: array.shape for path, array in traverse_util.flatten_dict(tree, sep="/").items()}
        for tree in (variables, jax.eval_shape(initialise, jax.random.key(0), image))
    )
    for path in sorted(given | needed):
        if given.get(path) != needed.get(path):
            raise UsageError(
                f"{stage.name}.weights does not fit the backbone: {path} has the shape "
                f"{given.get(path)} there and {needed.get(path)} here. Set backbone.blocks, "
                "backbone.widths and backbone.stem to those of the weights."
            )
