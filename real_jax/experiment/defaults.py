"""Every config key with the paper's settings, and our improvements on them."""

from ml_collections import ConfigDict

from real_jax.experiment.config import data, learners

RICHER_HEAD = {
    "grids": (0, 2, 2, 1),
    "mirror": True,
    "standardise": True,
    "gamma_share": 0.1,
    "calibrate": True,
}


def cifar100() -> ConfigDict:
    """Returns ResNet-18 on CIFAR-100. Each config starts from this or from `imagenet`."""
    config = ConfigDict()
    config.seed = 0
    config.checkpoint_seconds = 300.0
    config.stages = "real"
    config.update(ConfigDict(data.DEFAULTS))
    config.backbone = {
        "kind": "resnet",
        "blocks": (2, 2, 2, 2),
        "widths": (64, 128, 256, 512),
        "stem": "cifar",
        "last_scale": 0.0,
        "pretrained": "",
        "pretrained_size": 0,
    }
    supervised_views = {"min_area": 1.0, "shift": 0.125, "trivial_augment": False}
    config.supervised = {
        **_schedule(160, 128, 0.1, milestones=(0.5, 0.75)),
        **supervised_views,
        "loss": "supervised",
        "weights": "",
    }
    config.simsiam = {
        **_schedule(800, 512, 0.06),
        "loss": "simsiam",
        "views": 2,
        "min_area": 0.2,
        "max_area": 1.0,
        "temperature": 0.2,
        "weights": "",
        "blur": 0.0,
        "width": 2048,
        "projector_layers": 2,
        "constant_predictor_rate": False,
    }
    config.red = {**_schedule(20, 128, 0.1), "loss": "red", "teacher_weight": 0.4}
    config.red.start = "simsiam"
    config.adapt = {**_schedule(5, 64, 0.01), "loss": "supervised", "width": 64}
    config.update(ConfigDict(learners.DEFAULTS))
    return config.lock()


def imagenet() -> ConfigDict:
    """Returns ResNet-18 on ImageNet-1k."""
    config = cifar100()
    config.data.update(name="imagenet2012", image_size=224, resize=256)
    config.data.update(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    config.backbone.stem = "imagenet"
    config.supervised.update(epochs=90, milestones=(1 / 3, 2 / 3), weight_decay=1e-4, min_area=0.08)
    config.simsiam.update(epochs=100, learning_rate=0.1, weight_decay=1e-4)
    config.simsiam.update(blur=0.5, projector_layers=3, constant_predictor_rate=True)
    config.red.update(epochs=40, weight_decay=1e-4, teacher_weight=0.9)
    config.analytic.width = 16384
    return config


def improved(config: ConfigDict) -> ConfigDict:
    """Returns the config with our recipes' ingredients: Muon, small views and a richer head."""
    side = config.data.image_size
    for stage in (config.supervised, config.simsiam, config.red):
        stage.update(optimiser="muon", learning_rate=0.1, weight_decay=0.03)
        stage.update(milestones=(), warmup=0.05)
    config.supervised.update(view_size=side * 3 // 4, min_area=0.35)
    config.simsiam.update(loss="contrastive", views=6, view_size=side // 2)
    config.simsiam.update(min_area=0.2, max_area=0.5, width=512, constant_predictor_rate=False)
    config.red.update(view_size=side * 3 // 4, learning_rate=0.04, teacher_weight=0.5)
    config.analytic.update(RICHER_HEAD, width=16384)
    return config


def improved_for_cpu() -> ConfigDict:
    """Returns the improved CIFAR-100 config with a network that a CPU can train."""
    config = improved(cifar100())
    config.backbone.update(blocks=(0, 1, 1, 1), widths=(32, 64, 128, 384))
    config.backbone.last_scale = 1.0  # From 0, so shallow a network starts as 1×1 convolutions.
    config.simsiam.update(batch_size=64, reference_batch_size=64)
    config.analytic.width = 12288
    return config


def _schedule(
    epochs: int, batch_size: int, learning_rate: float, milestones: tuple[float, ...] = ()
) -> dict[str, object]:
    return {
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "reference_batch_size": batch_size,
        "weight_decay": 5e-4,
        "milestones": milestones,
        "warmup": 0.0,
        "optimiser": "sgd",
        "view_size": 0,
    }
