"""Vision transformers in the layouts of transformers, in terms of our ViT."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from real_jax.models.backbone import Backbone
from real_jax.models.pretrained import processors
from real_jax.models.pretrained.checkpoint import Checkpoint, Tensors
from real_jax.models.vit import ACTIVATIONS

Config = Mapping[str, Any]
Params = dict[str, Any]

# Our name for each part of a layer, and theirs.
_VIT_LAYER = {
    **{name: f"attention.attention.{name}" for name in ("query", "key", "value")},
    "attended": "attention.output.dense",
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "up": "intermediate.dense",
    "down": "output.dense",
}
_PERCEPTRON = {"up": "mlp.fc1", "down": "mlp.fc2"}
_DINOV2_LAYER = {**_VIT_LAYER, **_PERCEPTRON, "norm1": "norm1", "norm2": "norm2"}
_CLIP_LAYER = {
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    **_PERCEPTRON,
    "attended": "self_attn.out_proj",
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
}
# A config.json leaves out the values that equal the defaults of its class.
_BASE = {"num_hidden_layers": 12, "num_attention_heads": 12}
_CLIP_DEFAULTS = {**_BASE, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_SIGLIP_DEFAULTS = {**_BASE, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}


def from_vit(checkpoint: Checkpoint) -> Backbone:
    """Converts a ViT, with or without a classifier on top."""
    tensors, config = _without_prefix(checkpoint.tensors, "vit."), checkpoint.config
    return _backbone(checkpoint, config, _vit_params(tensors, config, _VIT_LAYER))


def from_dinov2(checkpoint: Checkpoint) -> Backbone:
    """Converts a DINOv2. Its layer scales fold into the dense layers before them."""
    tensors, config = _without_prefix(checkpoint.tensors, "dinov2."), checkpoint.config
    params = _vit_params(tensors, config, _DINOV2_LAYER)
    for index in range(config["num_hidden_layers"]):
        layer = params[f"layer{index}"]
        for ours, theirs in (("attended", "layer_scale1"), ("down", "layer_scale2")):
            scale = tensors[f"encoder.layer.{index}.{theirs}.lambda1"]
            layer[ours] = {name: array * scale for name, array in layer[ours].items()}
    return _backbone(checkpoint, config, params)


def from_clip(checkpoint: Checkpoint) -> Backbone:
    """Converts CLIP's image tower, with its projection if the checkpoint has one."""
    tensors, config, params = _image_tower(checkpoint, _CLIP_DEFAULTS)
    params["class_token"] = tensors["embeddings.class_embedding"][None]
    params["first_norm"] = _part(tensors, "pre_layrnorm")  # Misspelt in every checkpoint.
    projection = 0
    if "visual_projection.weight" in tensors:
        params["projection"] = _part(tensors, "visual_projection")
        projection = len(params["projection"]["bias"])
    return _backbone(checkpoint, config, params, first_norm=True, projection=projection)


def from_siglip(checkpoint: Checkpoint) -> Backbone:
    """Converts SigLIP's image tower, with the attention that pools it."""
    tensors, config, params = _image_tower(checkpoint, _SIGLIP_DEFAULTS)
    names = {**_PERCEPTRON, "attended": "attention.out_proj", "norm2": "layernorm"}
    pool = {ours: _part(tensors, f"head.{theirs}") for ours, theirs in names.items()}
    weights, biases = (
        np.split(tensors[f"head.attention.in_proj_{name}"], 3) for name in ("weight", "bias")
    )
    for name, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True):
        pool[name] = {"kernel": weight.T, "bias": bias}
    params["pool"] = {**pool, "probe": tensors["head.probe"][0]}
    return _backbone(checkpoint, config, params, attention_pool=True)


def with_grid(variables: Mapping[str, Any], side: int) -> dict[str, Any]:
    """Returns the variables for `side` patches a side, as PyTorch's bicubic interpolation does.

    The sums are in float64 and not BLAS's, so that every machine gets the same bits.
    """
    params = variables["params"]
    of_class_token, grid = np.split(params["positions"], [int("class_token" in params)])
    trained = math.isqrt(len(grid))
    sources = (np.arange(side) + 0.5) * trained / side - 0.5
    taps = np.floor(sources).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - sources[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((3.75 - 0.75 * d) * d - 6) * d + 3)
    grid = grid.reshape(trained, trained, -1)
    for _ in ("rows", "columns"):
        grid = (grid[taps.clip(0, trained - 1)] * weights[..., None, None]).sum(1).swapaxes(0, 1)
    positions = np.concatenate([of_class_token, grid.reshape(side**2, -1)], dtype=np.float32)
    return {"params": {**params, "positions": positions}}


def _vit_params(tensors: Tensors, config: Config, layer: dict[str, str]) -> Params:
    return {
        "patches": _part(tensors, "embeddings.patch_embeddings.projection"),
        "class_token": tensors["embeddings.cls_token"][0],
        "positions": tensors["embeddings.position_embeddings"][0],
        **_layers(tensors, config, "encoder.layer", layer),
        "norm": _part(tensors, "layernorm"),
    }


def _image_tower(checkpoint: Checkpoint, defaults: Config) -> tuple[Tensors, Config, Params]:
    """What CLIP and SigLIP share."""
    tensors = _without_prefix(checkpoint.tensors, "vision_model.")
    config = {**defaults, **checkpoint.config.get("vision_config", checkpoint.config)}
    params = {
        "patches": _part(tensors, "embeddings.patch_embedding"),
        "positions": tensors["embeddings.position_embedding.weight"],
        **_layers(tensors, config, "encoder.layers", _CLIP_LAYER),
        "norm": _part(tensors, "post_layernorm"),
    }
    return tensors, config, params


def _backbone(checkpoint: Checkpoint, config: Config, params: Params, **options: Any) -> Backbone:
    if (activation := config.get("hidden_act", "gelu")) not in ACTIVATIONS:
        raise ValueError(f"its activation is {activation}, and not {' or '.join(ACTIVATIONS)}")
    values_a_patch, width = params["patches"]["kernel"].shape
    architecture = {
        "kind": "vit",
        "patch": math.isqrt(values_a_patch // 3),
        "width": width,
        "depth": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "hidden": len(params["layer0"]["up"]["bias"]),
        "epsilon": config["layer_norm_eps"],
        **({} if activation == "gelu" else {"activation": activation}),
        **options,
    }
    preprocessing = processors.from_transformers(checkpoint.processor)
    return Backbone(architecture, preprocessing, {"params": params})


def _without_prefix(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}


def _layers(tensors: Tensors, config: Config, prefix: str, names: dict[str, str]) -> Params:
    return {
        f"layer{index}": {
            ours: _part(tensors, f"{prefix}.{index}.{theirs}") for ours, theirs in names.items()
        }
        for index in range(config["num_hidden_layers"])
    }


def _part(tensors: Tensors, name: str) -> Tensors:
    """A LayerNorm, a dense layer, or the convolution that is a dense layer on each patch."""
    weight = tensors[f"{name}.weight"]
    bias = tensors.get(f"{name}.bias", np.zeros(len(weight), np.float32))
    if weight.ndim == 4:
        weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
    return {"scale" if weight.ndim == 1 else "kernel": weight.T, "bias": bias}
