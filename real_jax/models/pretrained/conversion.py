"""PyTorch checkpoints, as timm and transformers publish them, in terms of our modules."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from real_jax.models.backbone import Backbone
from real_jax.models.preprocessing import Preprocessing

Config = Mapping[str, Any]
Tensors = Mapping[str, np.ndarray]

TIMM_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}

_ATTENTION_NAMES = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "attended": "attention.output.dense",
}
LAYER_NAMES = {
    "dinov2": {"norm1": "norm1", "norm2": "norm2", "up": "mlp.fc1", "down": "mlp.fc2"},
    "vit": {
        "norm1": "layernorm_before",
        "norm2": "layernorm_after",
        "up": "intermediate.dense",
        "down": "output.dense",
    },
}


def from_timm(config: Config, tensors: Tensors, side: int = 0) -> Backbone:
    """A ResNet of basic blocks."""
    blocks = TIMM_BLOCKS[config["architecture"]]

    def layers(names: dict[str, tuple[str, str]], prefix: str) -> tuple[dict, dict]:
        params, statistics = {}, {}
        for ours, (conv, norm) in names.items():
            if ours == "shortcut" and f"{prefix}{conv}.weight" not in tensors:
                continue
            our_norm = ours.replace("conv", "norm") if "conv" in ours else f"{ours}_norm"
            params[ours] = {"kernel": tensors[f"{prefix}{conv}.weight"].transpose(2, 3, 1, 0)}
            params[our_norm] = _layer(tensors, prefix + norm)
            statistics[our_norm] = {
                moment: tensors[f"{prefix}{norm}.running_{moment}"] for moment in ("mean", "var")
            }
        return params, statistics

    params, statistics = layers({"stem": ("conv1", "bn1")}, "")
    in_a_block = {
        "conv1": ("conv1", "bn1"),
        "conv2": ("conv2", "bn2"),
        "shortcut": ("downsample.0", "downsample.1"),
    }
    for stage, count in enumerate(blocks):
        for block in range(count):
            name = f"stage{stage}_block{block}"
            params[name], statistics[name] = layers(in_a_block, f"layer{stage + 1}.{block}.")
    widths = tuple(len(tensors[f"layer{stage + 1}.0.bn2.bias"]) for stage in range(len(blocks)))
    pixels = config["pretrained_cfg"]
    size = pixels["input_size"][-1]
    resize = math.floor(size / pixels["crop_pct"])
    mean, std = tuple(pixels["mean"]), tuple(pixels["std"])
    return Backbone(
        {"kind": "resnet", "blocks": blocks, "widths": widths, "stem": "imagenet"},
        _with_side(Preprocessing(size, resize, mean, std, pixels["interpolation"]), side),
        {"params": params, "batch_stats": statistics},
    )


def from_transformers(
    config: Config, processor: Config, tensors: Tensors, side: int = 0
) -> Backbone:
    """A ViT or a DINOv2, with or without a classifier on top."""
    kind = config["model_type"]
    if config.get("hidden_act", "gelu") != "gelu":
        raise ValueError(f"its activation is {config['hidden_act']}, and only gelu is supported")
    tensors = {name.removeprefix(f"{kind}."): tensor for name, tensor in tensors.items()}
    preprocessing = _with_side(_transformers_preprocessing(processor), side)
    patch, depth = config["patch_size"], config["num_hidden_layers"]
    if preprocessing.size % patch:
        raise ValueError(f"its input size must be a multiple of {patch}, not {preprocessing.size}")
    projection = _layer(tensors, "embeddings.patch_embeddings.projection")
    width = len(projection["bias"])
    params: dict[str, Any] = {
        "patches": projection | {"kernel": projection["kernel"].swapaxes(0, 1).reshape(-1, width)},
        "class_token": tensors["embeddings.cls_token"][0],
        "positions": _resample_positions(
            tensors["embeddings.position_embeddings"][0], preprocessing.size // patch
        ),
        "norm": _layer(tensors, "layernorm"),
    }
    for index in range(depth):
        params[f"layer{index}"] = _transformer_layer(tensors, f"encoder.layer.{index}", kind)
    architecture = {
        "kind": "vit",
        "patch": patch,
        "width": width,
        "depth": depth,
        "heads": config["num_attention_heads"],
        "hidden": len(params["layer0"]["up"]["bias"]),
        "epsilon": config["layer_norm_eps"],
    }
    return Backbone(architecture, preprocessing, {"params": params})


def _with_side(preprocessing: Preprocessing, side: int) -> Preprocessing:
    return dataclasses.replace(preprocessing, size=side, resize=side) if side else preprocessing


def _layer(tensors: Tensors, name: str) -> dict[str, np.ndarray]:
    weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
    return {"scale" if weight.ndim == 1 else "kernel": weight.T, "bias": bias}


def _transformer_layer(tensors: Tensors, prefix: str, kind: str) -> dict[str, Any]:
    names = _ATTENTION_NAMES | LAYER_NAMES[kind]
    layer = {ours: _layer(tensors, f"{prefix}.{theirs}") for ours, theirs in names.items()}
    if kind == "dinov2":  # Its layer scales fold into the dense layers before them.
        for ours, theirs in (("attended", "layer_scale1"), ("down", "layer_scale2")):
            scale = tensors[f"{prefix}.{theirs}.lambda1"]
            layer[ours] = {name: array * scale for name, array in layer[ours].items()}
    return layer


def _transformers_preprocessing(processor: Config) -> Preprocessing:
    """Either the shorter side is resized and a square is cropped, or both sides are resized."""

    def side(size: int | Config, keys: tuple[str, ...] = ("height", "width")) -> int | None:
        sides = {size} if isinstance(size, int) else {size.get(key) for key in keys}
        return sides.pop() if len(sides) == 1 else None

    crops = processor.get("do_center_crop")
    size = side(processor["crop_size" if crops else "size"])
    resize = side(processor["size"], ("shortest_edge",)) if crops else size
    does_all = all(processor.get(f"do_{step}", True) for step in ("resize", "rescale", "normalize"))
    is_8_bit = math.isclose(processor.get("rescale_factor", 1 / 255), 1 / 255)
    if not (size and resize and does_all and is_8_bit):
        raise ValueError("its preprocessing is neither DINOv2's nor ViT's")
    return Preprocessing(
        size,
        resize,
        tuple(processor["image_mean"]),
        tuple(processor["image_std"]),
        Image.Resampling(processor.get("resample", Image.Resampling.BILINEAR)).name.lower(),
        "floor" if crops else "stretch",
    )


def _resample_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """For `side` patches a side, as PyTorch's bicubic interpolation gives them.

    The sums are in float64 and not BLAS's, so that every machine gets the same bits.
    """
    trained = math.isqrt(len(positions) - 1)
    sources = (np.arange(side) + 0.5) * trained / side - 0.5
    taps = np.floor(sources).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - sources[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((3.75 - 0.75 * d) * d - 6) * d + 3)
    grid = positions[1:].reshape(trained, trained, -1)
    for _ in ("rows", "columns"):
        grid = (grid[taps.clip(0, trained - 1)] * weights[..., None, None]).sum(1).swapaxes(0, 1)
    return np.concatenate([positions[:1], grid.reshape(side**2, -1)], dtype=np.float32)
