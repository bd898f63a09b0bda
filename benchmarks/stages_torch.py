"""REAL's training stages and feature extraction in PyTorch, written from the paper.

"eager" is how peers run it: float32, with Pillow augmenting each image in DataLoader workers.
"best" adds channels-last, bfloat16 and, on a GPU, torch.compile.
"""

import io
import math
import random

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torch import nn
from torch.nn import functional

from real_jax.support.devices import usable_cores

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def conv_norm(inputs, outputs, size, stride=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        first, second = conv_norm(inputs, outputs, 3, stride), conv_norm(outputs, outputs, 3)
        self.branch = nn.Sequential(first, nn.ReLU(True), second)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.branch(x) + self.shortcut(x)).relu_()


def resnet(backbone):
    width = backbone.widths[0]
    layers = [conv_norm(3, width, 3), nn.ReLU(True)]
    if backbone.stem == "imagenet":
        layers = [conv_norm(3, width, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for stage, (blocks, outputs) in enumerate(zip(backbone.blocks, backbone.widths, strict=True)):
        for block in range(blocks):
            layers.append(Block(width, outputs, 2 if stage and not block else 1))
            width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def dense_norm(inputs, outputs, *, last=False):
    layers = [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs, affine=not last)]
    return layers if last else [*layers, nn.ReLU(True)]


def resized_crop(image, side, min_area):
    width, height = image.size
    for _ in range(10):
        area = width * height * random.uniform(min_area, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if w <= width and h <= height:
            left, top = random.randint(0, width - w), random.randint(0, height - h)
            image = image.crop((left, top, left + w, top + h))
            break
    return image.resize((side, side), Image.Resampling.BILINEAR)


def distort_colours(image, blur):
    if random.random() < 0.8:
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            image = enhancer(image).enhance(random.uniform(0.6, 1.4))
        hsv = np.array(image.convert("HSV"))
        hsv[..., 0] += np.uint8(random.randint(-25, 25) % 256)
        image = Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")
    if random.random() < 0.2:
        image = image.convert("L").convert("RGB")
    if random.random() < blur:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))
    return image


class Views(torch.utils.data.Dataset):
    def __init__(self, config, work, split, length):
        self.config, self.work, self.split, self.length = config, work, split, length

    def __len__(self):
        return self.length

    def __getitem__(self, row):
        row %= len(self.split)
        record = self.split.records[int(self.split.indices[row])]
        image = (
            Image.open(io.BytesIO(record)) if isinstance(record, bytes) else Image.fromarray(record)
        )
        image = image.convert("RGB")
        views = [self.view(image) for _ in range(2 if self.work == "simsiam" else 1)]
        pixels = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2).float().contiguous()
        return pixels.div_(255).sub_(0.5).div_(0.25), int(self.split.labels[row])

    def view(self, image):
        config, side = self.config, self.config.data.image_size
        if self.work == "features":
            margin = (config.data.resize - side) // 2
            fitted = ImageOps.fit(image, (config.data.resize,) * 2, Image.Resampling.BILINEAR)
            return ImageOps.crop(fitted, margin)
        if self.work == "simsiam":
            image = distort_colours(
                resized_crop(image, side, config.simsiam.min_area), config.simsiam.blur
            )
        elif config.supervised.min_area < 1:
            image = resized_crop(image, side, config.supervised.min_area)
        else:
            left, top = random.randint(-4, 4), random.randint(-4, 4)
            image = image.crop((left, top, left + side, top + side))
        return ImageOps.mirror(image) if random.random() < 0.5 else image


class Work(nn.Module):
    """Returns the loss of a training stage, or the features."""

    def __init__(self, config, work, num_classes):
        super().__init__()
        self.work, self.weight = work, config.red.teacher_weight
        self.backbone = resnet(config.backbone).train(work != "features")
        dim, width = config.backbone.widths[-1], config.simsiam.width
        if work == "simsiam":
            middle = [dense_norm(width, width) for _ in range(config.simsiam.projector_layers - 2)]
            groups = [dense_norm(dim, width), *middle, dense_norm(width, width, last=True)]
            self.projector = nn.Sequential(*(layer for group in groups for layer in group))
            self.predictor = nn.Sequential(
                *dense_norm(width, width // 4), nn.Linear(width // 4, width)
            )
        else:
            self.head = nn.Linear(dim, num_classes)
        if work == "red":
            self.teacher = resnet(config.backbone).eval().requires_grad_(False)

    def forward(self, views, labels):
        cosine = functional.cosine_similarity
        features = [self.backbone(view) for view in views]
        if self.work == "features":
            return features[0]
        if self.work == "simsiam":
            z1, z2 = map(self.projector, features)
            p1, p2 = self.predictor(z1), self.predictor(z2)
            return -(cosine(p1, z2.detach()) + cosine(p2, z1.detach())).mean() / 2
        entropy = functional.cross_entropy(self.head(features[0]), labels)
        if self.work == "supervised":
            return entropy
        agreement = cosine(features[0], self.teacher(views[0])).mean()
        return (1 - self.weight) * entropy - self.weight * agreement


def rounds(config, work, split, sizes, best):
    """Yields once the device has finished each round of `sizes` steps."""
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if best else torch.contiguous_format
    module = Work(config, work, int(split.labels.max()) + 1).to(DEVICE, memory_format=layout)
    optimiser = torch.optim.SGD(module.parameters(), 0.01, 0.9, weight_decay=5e-4)
    forward = torch.compile(module) if best and DEVICE == "cuda" else module
    batch_size = config["supervised" if work == "features" else work].batch_size
    workers = usable_cores()
    # Batches to spare, so that the workers load during the last timed steps too.
    images = Views(config, work, split, (sum(sizes) + 2 * workers) * batch_size)
    batches = iter(
        torch.utils.data.DataLoader(
            images, batch_size, num_workers=workers, pin_memory=DEVICE == "cuda"
        )
    )
    for steps in sizes:
        for _ in range(steps):
            views, labels = (tensor.to(DEVICE, non_blocking=True) for tensor in next(batches))
            views = [view.contiguous(memory_format=layout) for view in views.unbind(1)]
            with (
                torch.autocast(DEVICE, torch.bfloat16, best),
                torch.set_grad_enabled(work != "features"),
            ):
                output = forward(views, labels)
            if work == "features":
                output.cpu()
            else:
                optimiser.zero_grad()
                output.backward()
                optimiser.step()
        output.cpu()
        yield


def peak_device_gb():
    return torch.cuda.max_memory_allocated() / 1e9 if DEVICE == "cuda" else None
