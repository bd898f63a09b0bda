"""ResNets in the layouts of torchvision, timm and transformers, in terms of our modules."""

import re
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util

from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.preprocessing import Preprocessing
from real_jax.models.pretrained import processors
from real_jax.models.pretrained.checkpoint import Checkpoint, Tensors

# A bare file does not say how its images were prepared. These are the usual ways, by stem.
_USUAL_PREPROCESSING = {
    "imagenet": Preprocessing(224, 256, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "cifar": Preprocessing(32, 32, (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
}
_FIRST_BLOCK = "layer1.0.conv1.weight"
# Substitutions, applied in order.
_TORCHVISION_TO_OURS: dict[str, Any] = {
    r"^conv1\.": "stem.",
    r"^bn1\.": "stem_norm.",
    r"^layer(\d+)\.(\d+)": lambda found: f"stage{int(found[1]) - 1}_block{found[2]}",
    r"\.bn(\d)\.": r".norm\1.",
    r"\.(downsample|shortcut)\.0\.": ".shortcut.",
    r"\.(downsample|shortcut)\.1\.": ".shortcut_norm.",
    r"(norm\d?)\.weight$": r"\1.scale",
    r"\.weight$": ".kernel",
    r"(.*)\.running_(mean|var)$": r"batch_stats.\1.\2",
    r"^(?!batch_stats)": "params.",
}
_TRANSFORMERS_TO_TORCHVISION: dict[str, Any] = {
    r"embedder\.embedder\.": "layer.0.",
    r"encoder\.stages\.(\d+)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def from_torchvision(checkpoint: Checkpoint) -> Backbone:
    """Converts bare weights, with either stem, whose names may all have a prefix."""
    architecture, variables = _convert(checkpoint.tensors)
    return Backbone(architecture, _USUAL_PREPROCESSING[architecture["stem"]], variables)


def from_timm(checkpoint: Checkpoint) -> Backbone:
    """Converts a ResNet of timm, whose layout is torchvision's."""
    architecture, variables = _convert(checkpoint.tensors)
    settings = checkpoint.config.get("pretrained_cfg", checkpoint.config)
    return Backbone(architecture, processors.from_timm(settings), variables)


def from_transformers(checkpoint: Checkpoint) -> Backbone:
    """Converts a ResNet of transformers, with or without a classifier on top."""
    config = checkpoint.config
    is_strided_early = any(config.get(f"downsample_in_{x}") for x in ("first_stage", "bottleneck"))
    if is_strided_early or config.get("hidden_act", "relu") != "relu":
        raise ValueError("its strides or its activation are not those of torchvision's ResNets")
    architecture, variables = _convert(_renamed(checkpoint.tensors, _TRANSFORMERS_TO_TORCHVISION))
    return Backbone(architecture, processors.from_transformers(checkpoint.processor), variables)


def _convert(tensors: Tensors) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the architecture, which is read from the weights' shapes, and the variables."""
    arrays = {
        name: tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        for name, tensor in _renamed(_trunk(tensors), _TORCHVISION_TO_OURS).items()
    }
    variables = traverse_util.unflatten_dict(arrays, sep=".")
    params = variables["params"]
    stages = range(sum(name.endswith("_block0") for name in params))
    is_bottleneck = "conv3" in params["stage0_block0"]
    architecture = {
        "kind": "bottleneck_resnet" if is_bottleneck else "resnet",
        "blocks": tuple(sum(name.startswith(f"stage{s}_") for name in params) for s in stages),
        "widths": tuple(len(params[f"stage{s}_block0"]["norm1"]["bias"]) for s in stages),
        "stem": "cifar" if len(params["stem"]["kernel"]) == 3 else "imagenet",
    }
    _check_shapes(architecture, arrays)
    return architecture, variables


def _trunk(tensors: Tensors) -> Tensors:
    """The tensors of the stem and the stages, without a prefix such as "module.encoder."."""
    prefixes = [name.removesuffix(_FIRST_BLOCK) for name in tensors if name.endswith(_FIRST_BLOCK)]
    if not prefixes:
        raise ValueError(f"it has no {_FIRST_BLOCK}, and so is no ResNet in torchvision's layout")
    if len(prefixes) > 1:
        raise ValueError(f"it holds several ResNets ({', '.join(prefixes)}), and must hold one")
    wanted = re.compile(re.escape(prefixes[0]) + r"((conv1|bn1|layer\d+)\..*(?<!_tracked))")
    return {found[1]: t for name, t in tensors.items() if (found := wanted.fullmatch(name))}


def _renamed(tensors: Tensors, substitutions: dict[str, Any]) -> Tensors:
    for old, new in substitutions.items():
        tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    return tensors


def _check_shapes(architecture: dict[str, Any], arrays: Tensors) -> None:
    """Refuses the relatives of the ResNet, whose further layers would be skipped in silence."""
    module = backbones.build(architecture)
    tree = jax.eval_shape(lambda: module.init(jax.random.key(0), jnp.zeros((1, 32, 32, 3)), False))
    wanted, found = (
        {(name, array.shape) for name, array in flat.items()}
        for flat in (traverse_util.flatten_dict(tree, sep="."), arrays)
    )
    if wanted != found:
        name = min(wanted ^ found)[0].partition(".")[2]
        raise ValueError(f"it differs from torchvision's ResNets at {name}")
