"""Our pretrained backbones beside their PyTorch originals, from the file to the features."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps

from benchmarks.timing import print_table, seconds
from real_jax import runtime
from real_jax.classifier import inputs
from real_jax.classifier.embedding import Embedder
from real_jax.cli.classifier import IMAGES_A_BATCH
from real_jax.models.pretrained.loading import PINS

Embed = Callable[[Sequence[str]], np.ndarray]


def ours(name: str) -> Embed:
    embedder = Embedder(inputs.open_feature_map(name)[0])
    return lambda paths: np.stack([e.features for e in embedder.all_or_none(paths, False).values()])


def original(name: str) -> tuple[Callable[[Sequence[str]], torch.Tensor], Callable]:
    """From paths to pixels, and from pixels to features."""

    def images(paths: Sequence[str]) -> list[Image.Image]:
        return [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]

    if name.startswith("timm/"):
        network = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        return lambda paths: torch.stack([*map(transform, images(paths))]), network
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    network = transformers.AutoModel.from_pretrained(name, use_kernels=False).eval()
    return (
        lambda paths: processor(images(paths), return_tensors="pt").pixel_values,
        lambda pixels: network(pixels).last_hidden_state[:, 0],
    )


@torch.inference_mode()
def parity(folder: Path, scratch: Path) -> None:
    paths, rows = inputs.list_photos(folder)[:16], []
    for name in PINS:
        preprocess, network = original(name)
        wanted = network(preprocess(paths)).numpy()
        errors = np.linalg.norm(ours(name)(paths) - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
        rows.append([name, f"{errors.max():.1e}"])
    print_table(["backbone", f"largest relative error of {len(paths)} photos"], rows)


@torch.inference_mode()
def embedding(folder: Path, scratch: Path) -> None:
    """Ours includes decoding. PyTorch is given its pixels for nothing."""
    runtime.use_cpu_cores(IMAGES_A_BATCH)
    paths, rows = inputs.list_photos(folder)[:48], []
    for name in (inputs.DEFAULT_BACKBONE, "timm/resnet18.a1_in1k"):
        embed, (preprocess, network) = ours(name), original(name)
        pixels = preprocess(paths)
        calls = [lambda embed=embed: embed(paths)] + [
            lambda batches=pixels.split(size), network=network: [network(b) for b in batches]  # noqa: B008
            for size in (4, 16)
        ]
        embed(paths[:1]), network(pixels[:4])
        rounds = [[seconds(call) for call in calls] for _ in range(2)]
        rate, *theirs = len(paths) / np.min(rounds, axis=0)
        rows.append([name, rate, *theirs, rate / max(theirs)])
    print_table(["images/s", "ours", "PyTorch, batch 4", "PyTorch, batch 16", "ratio"], rows)
