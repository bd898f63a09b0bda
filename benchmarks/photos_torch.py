"""The figures of docs/backbones.md, most of them beside PyTorch.

python -m benchmarks.photos_torch parity JPEG_FOLDER    # needs torch, timm and transformers
python -m benchmarks.photos_torch speed PHOTO_FOLDER    # needs torch and transformers
python -m benchmarks.photos_torch grocery GROCERY_FOLDER
python -m benchmarks.photos_torch cifar CIFAR100_FOLDER
python -m benchmarks.photos_torch placement GROCERY_FOLDER
"""

import argparse
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image, ImageFilter
from sklearn.linear_model import LogisticRegression

import real_jax
from benchmarks.timing import print_table, seconds
from real_jax import runtime
from real_jax.cli.classifier import IMAGES_A_BATCH
from real_jax.data.images import photos
from real_jax.features import feature_map
from real_jax.features.branch import Branch
from real_jax.features.embedder import Embedder
from real_jax.features.views import DETAILS
from real_jax.models.pretrained import loading
from real_jax.models.pretrained.checkpoint import PINS

BACKBONE = "facebook/dinov2-small"
CACHE = Path("runs/views")

Embed = Callable[[Sequence], np.ndarray]


def pytorch(name: str = BACKBONE, batch: int = 4) -> Embed:
    """Eager float32, with the preprocessing of the model's own library."""
    if name.startswith("timm/"):
        import timm

        network = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

        def of_batch(images: list[Image.Image]) -> torch.Tensor:
            return network(torch.stack([*map(transform, images)]))
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        network = transformers.AutoModel.from_pretrained(name).eval()
        network = getattr(network, "vision_model", network)

        def of_batch(images: list[Image.Image]) -> torch.Tensor:
            output = network(processor(images, return_tensors="pt").pixel_values)
            is_vit = network.config.model_type == "vit"  # Its pooler has no published weights.
            return output.last_hidden_state[:, 0] if is_vit else output.pooler_output.flatten(1)

    @torch.inference_mode()
    def embed(images: Sequence) -> np.ndarray:
        batches = (images[start : start + batch] for start in range(0, len(images), batch))
        return torch.cat([of_batch([*map(photos.load, some)]) for some in batches]).numpy()

    return embed


@functools.cache
def embedding(kind: str) -> Embed:
    """The default backbone at one of the details, or on the central square, as PyTorch has it."""
    if kind == "centre":
        return Embedder([Branch(loading.load(BACKBONE))]).of_images
    return Embedder(feature_map.of_pretrained(BACKBONE, 1, kind).branches).of_images


def parity(folder: Path) -> None:
    paths, rows = sorted(folder.iterdir())[:4], []
    for name in PINS:
        wanted, ours = pytorch(name)(paths), Embedder([Branch(loading.load(name))]).of_images(paths)
        errors = np.linalg.norm(ours - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
        rows.append([name, f"{errors.max():.1e}"])
    print_table(["backbone", f"largest relative error of {len(paths)} photos"], rows)


def speed(folder: Path) -> None:
    """From files to labels, through an open classifier and through PyTorch."""
    runtime.use_cpu_cores(IMAGES_A_BATCH)
    paths = [path for path in sorted(folder.rglob("*")) if photos.is_photo(path.name)][:48]
    labels = [place % 8 for place in range(len(paths))]
    calls: dict[str, Callable[[], object]] = {}
    for batch in (4, 16):
        embed = pytorch(batch=batch)
        head = LogisticRegression().fit(embed(paths[:8]), labels[:8])
        calls[f"PyTorch, batch {batch}"] = lambda e=embed, h=head: h.predict(e(paths))
    with tempfile.TemporaryDirectory() as scratch:
        for detail in DETAILS:
            classifier = real_jax.Classifier(Path(scratch, detail), detail=detail)
            classifier.learn(paths[:8], labels[:8])
            classifier.predict(paths[:1])
            calls[detail] = functools.partial(classifier.predict, paths)
        rates = len(paths) / np.min([[*map(seconds, calls.values())] for _ in range(2)], axis=0)
    rows = [[name, rate, rate / max(rates[:2])] for name, rate in zip(calls, rates, strict=True)]
    print_table(["", "photos a second", "against PyTorch"], rows)


def grocery(folder: Path) -> None:
    """The first 10 training photos of each class, and all of val/."""
    train, val = by_class(folder / "train"), by_class(folder / "val")
    accuracy("grocery", [paths[:10] for paths in train], val)


def cifar(folder: Path) -> None:
    """5 random training images of each class, and 10 others."""
    classes = enumerate(by_class(folder / "train"))
    shuffled = [np.random.RandomState(label).permutation(paths) for label, paths in classes]
    accuracy("cifar", [paths[:5] for paths in shuffled], [paths[20:30] for paths in shuffled])


def accuracy(name: str, train: Sequence[Sequence], held_out: Sequence[Sequence]) -> None:
    rows = []
    for kind in (*reversed(DETAILS), "centre"):
        known, asked = embedded(f"{name}-a", kind, train), embedded(f"{name}-b", kind, held_out)
        rows.append([kind, "ours", top1(real_jax.AnalyticClassifier(), known, asked)])
    heads = [LogisticRegression(C=c, max_iter=300) for c in (0.01, 0.1, 1)]
    rows.append([kind, "logistic, best C", max(top1(head, known, asked) for head in heads)])
    print_table(["features", "head", "top-1"], rows)


def placement(folder: Path) -> None:
    """Each photo at a random place in a wider or taller one, which a blurred other photo fills."""
    random, rows = np.random.RandomState(0), []
    classes = [by_class(folder / split)[::4] for split in ("train", "val")]
    grounds = [paths[0] for paths in by_class(folder / "train")[1::4]]

    def placed(path: Path, length: int) -> Image.Image:
        ground = photos.load(grounds[random.randint(len(grounds))]).resize((length, 348))
        is_tall, start = random.randint(2), random.randint(length - 347)
        ground = ground.filter(ImageFilter.GaussianBlur(12))
        ground = ground.transpose(Image.Transpose.TRANSPOSE) if is_tall else ground
        ground.paste(photos.load(path).resize((348, 348)), (0, start) if is_tall else (start, 0))
        return ground

    for shape, length in (("16:9", 619), ("3:1", 1044)):
        train, val = ([[placed(p, length) for p in ps[:5]] for ps in split] for split in classes)
        rows.append([shape])
        for kind in ("centre", "high"):
            known, asked = embedded(f"{length}-a", kind, train), embedded(f"{length}-b", kind, val)
            rows[-1].append(top1(real_jax.AnalyticClassifier(), known, asked))
    print_table(["shape", "central square", "default views"], rows)


def by_class(folder: Path) -> list[list[Path]]:
    return [sorted(child.iterdir()) for child in sorted(folder.iterdir())]


def embedded(name: str, kind: str, classes: Sequence[Sequence]) -> tuple[np.ndarray, np.ndarray]:
    """Features, which are computed once, and labels."""
    if not (path := CACHE / f"{name}-{kind}.npy").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, embedding(kind)([image for images in classes for image in images]))
    return np.load(path), np.repeat(np.arange(len(classes)), [*map(len, classes)])


def top1(head, known: tuple, asked: tuple) -> float:
    return 100 * head.fit(*known).score(*asked)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (parity, speed, grocery, cifar, placement)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    parts[options.part](options.folder)
