"""Imported weights give the features that PyTorch gives.

The tiny checkpoints have random weights, and were saved by transformers 5.27. pytorch_features.json
holds what it and timm 1.0 computed for PHOTO, as sums over eight equal parts of the features.
"""

import dataclasses
import json
import os
import re
import shutil
from pathlib import Path

import huggingface_hub
import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from real_jax.features.branch import Pooling, embed
from real_jax.models import backbone as backbones
from real_jax.models.pretrained import checkpoint, loading
from real_jax.support.errors import UsageError

FIXTURES = Path(__file__).parent / "fixtures"
NOISE = np.random.RandomState([210, 210, 40, 0]).randint(-40, 40, (5, 6, 3))
PHOTO = Image.fromarray(np.uint8(NOISE + np.array([210, 210, 40]))).resize((301, 200), 0)
PYTORCH = json.loads((FIXTURES / "pytorch_features.json").read_text())
needs_hub = pytest.mark.skipif(
    os.environ.get("REAL_JAX_TEST_HUB") != "1", reason="downloads weights; set REAL_JAX_TEST_HUB=1"
)


def features(backbone):
    def of(variables, pixels):
        replaced = dataclasses.replace(backbone, variables=variables)
        return embed(replaced, Pooling(), pixels, np.float32)

    return np.asarray(jax.jit(of)(backbone.variables, backbone.preprocessing.fit(PHOTO)[None]))[0]


def error_against_pytorch(name, source):
    found = features(loading.load(source)).reshape(8, -1).sum(axis=1)
    return np.linalg.norm(found - PYTORCH[name]) / np.linalg.norm(PYTORCH[name])


def copy_of(name, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "weights")
    return folder, safetensors.numpy.load_file(folder / checkpoint.WEIGHTS)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_hub] if "/" in name else []) for name in PYTORCH]
)
def test_features_match_pytorch(name):
    assert error_against_pytorch(name, name if "/" in name else FIXTURES / name) < 1e-4


def test_bfloat16_weights_give_the_features_to_their_precision(tmp_path):
    folder, tensors = copy_of("tiny-dinov2", tmp_path)
    halved = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(halved, folder / checkpoint.WEIGHTS)
    assert 1e-4 < error_against_pytorch("tiny-dinov2", folder) < 3e-2


def test_sharded_weights(tmp_path):
    folder, tensors = copy_of("tiny-dinov2", tmp_path)
    (folder / checkpoint.WEIGHTS).unlink()
    shard_of = {name: f"model-{place % 2}.safetensors" for place, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        part = {name: tensor for name, tensor in tensors.items() if shard_of[name] == shard}
        safetensors.numpy.save_file(part, folder / shard)
    (folder / checkpoint.SHARD_INDEX).write_text(json.dumps({"weight_map": shard_of}))
    assert loading.holds_weights(folder)
    assert error_against_pytorch("tiny-dinov2", folder) < 1e-4
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(UsageError, match=r"has no model-1\.safetensors"):
        loading.load(folder)


def torchvision_resnet(stem_size, prefix=""):
    """Random weights for two stages of one basic block each."""
    random, tensors = np.random.RandomState(0), {"fc.weight": np.ones((5, 8))}
    for conv, norm, shape in [
        ("conv1", "bn1", (4, 3, stem_size, stem_size)),
        ("layer1.0.conv1", "layer1.0.bn1", (4, 4, 3, 3)),
        ("layer1.0.conv2", "layer1.0.bn2", (4, 4, 3, 3)),
        ("layer2.0.conv1", "layer2.0.bn1", (8, 4, 3, 3)),
        ("layer2.0.conv2", "layer2.0.bn2", (8, 8, 3, 3)),
        ("layer2.0.downsample.0", "layer2.0.downsample.1", (8, 4, 1, 1)),
    ]:
        tensors[f"{conv}.weight"] = random.randn(*shape) / 4
        tensors[f"{norm}.num_batches_tracked"] = np.array(7)
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{name}"] = random.uniform(0.5, 1, shape[0])
    return {prefix + name: tensor for name, tensor in tensors.items()}


def by_torchvisions_rules(tensors, pixels):
    def layer(x, conv, norm, stride=1):
        weight = tensors[f"{conv}.weight"]
        x = jax.lax.conv_general_dilated(x, weight, [stride] * 2, [[weight.shape[2] // 2] * 2] * 2)
        scale, bias, mean, var = (
            tensors[f"{norm}.{name}"][:, None, None]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        return (np.asarray(x) - mean) / np.sqrt(var + 1e-5) * scale + bias

    x = layer(pixels.transpose(2, 0, 1)[None], "conv1", "bn1").clip(0)
    for block, stride in (("layer1.0.", 1), ("layer2.0.", 2)):
        y = layer(x, block + "conv1", block + "bn1", stride).clip(0)
        if stride == 2:
            x = layer(x, block + "downsample.0", block + "downsample.1", stride)
        x = (x + layer(y, block + "conv2", block + "bn2")).clip(0)
    return x.mean(axis=(0, 2, 3))


@pytest.mark.parametrize("has_timms_config", [False, True])
def test_a_resnet_with_the_cifar_stem(tmp_path, has_timms_config):
    safetensors.numpy.save_file(tensors := torchvision_resnet(3), tmp_path / checkpoint.WEIGHTS)
    if has_timms_config:
        pixels = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.2] * 3}
        config = {"architecture": "resnet18", "pretrained_cfg": pixels}
        (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = loading.load(tmp_path)
    preprocessing = backbone.preprocessing
    assert (preprocessing.size, preprocessing.mean[0] == 0.5) == (32, has_timms_config)
    pixels = preprocessing.standardise(preprocessing.fit(PHOTO) / 255)
    np.testing.assert_allclose(features(backbone), by_torchvisions_rules(tensors, pixels), 1e-4)


def test_a_bare_file_with_the_imagenet_stem_and_a_prefix(tmp_path):
    path = tmp_path / "simsiam.safetensors"
    safetensors.numpy.save_file(torchvision_resnet(7, "module.encoder."), path)
    backbone = loading.load(path)
    wanted = {"kind": "resnet", "blocks": (1, 1), "widths": (4, 8), "stem": "imagenet"}
    assert (backbone.architecture, backbone.preprocessing.size) == (wanted, 224)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"weight": np.ones(1)}, "no ResNet in torchvision's layout"),
        (torchvision_resnet(3, "q.") | torchvision_resnet(3, "k."), "several ResNets"),
        (torchvision_resnet(3) | {"layer1.0.se.fc1.bias": np.ones(1)}, "stage0_block0.se.fc1"),
        (torchvision_resnet(5), "at stem.kernel"),
    ],
)
def test_a_file_with_another_network_is_refused(tmp_path, tensors, cause):
    safetensors.numpy.save_file(tensors, path := tmp_path / "other.safetensors")
    with pytest.raises(UsageError, match=re.escape(cause)):
        loading.load(path)


def test_adapters_start_by_changing_nothing_and_can_learn():
    plain = loading.load(FIXTURES / "tiny-dinov2")
    module, pixels = backbones.build({**plain.architecture, "adapter": 2}), np.ones((1, 16, 16, 3))
    fresh = backbones.flatten(jax.jit(module.init, static_argnums=2)(jax.random.key(0), pixels, 0))
    added = fresh.keys() - backbones.flatten(plain.variables).keys()
    assert added == {path for path in fresh if "adapter" in path} != set()

    def adapted(adapters):
        variables = backbones.unflatten(backbones.flatten(plain.variables) | adapters)
        architecture = {**plain.architecture, "adapter": 2}
        return features(backbones.Backbone(architecture, plain.preprocessing, variables))

    start = {path: fresh[path] for path in added}
    np.testing.assert_allclose(adapted(start), features(plain), atol=1e-5)
    moved = {path: a + np.arange(a.shape[-1], dtype=a.dtype) for path, a in start.items()}
    assert np.abs(adapted(moved) - features(plain)).max() > 1e-2


@pytest.fixture
def cached(monkeypatch):
    """A hub cache that holds the tiny DINOv2 under every name, and no hub."""
    revisions = set()

    def look_up(name, file, revision):
        revisions.add(revision)
        return str(FIXTURES / "tiny-dinov2" / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", look_up)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    return revisions


def test_cached_weights_load_without_the_hub(cached):
    assert loading.load("someone/fine-tuned").architecture["width"] == 8


def test_the_default_is_pinned_and_other_weights_are_refused(cached):
    with pytest.raises(UsageError, match="not hold the published weights of facebook/dinov2-small"):
        loading.load("facebook/dinov2-small")
    assert cached == {checkpoint.PINS["facebook/dinov2-small"].revision}


@pytest.mark.parametrize(
    ("name", "file", "changes", "cause"),
    [
        ("dinov2", "config", {"model_type": "swin"}, "architecture is swin"),
        ("dinov2", "config", {"hidden_act": "relu"}, "activation is relu"),
        ("dinov2", "config", {"num_hidden_layers": 3}, "lack 'encoder.layer.2"),
        ("dinov2", "preprocessor_config", {"size": {"height": 16, "width": 20}}, "preprocessing"),
        ("dinov2", "preprocessor_config", {"rescale_factor": 1}, "preprocessing"),
        ("resnet", "config", {"downsample_in_bottleneck": True}, "strides"),
    ],
)
def test_what_would_give_other_features_is_refused(tmp_path, name, file, changes, cause):
    folder, _ = copy_of(f"tiny-{name}", tmp_path)
    path = folder / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(UsageError, match=cause):
        loading.load(folder)
