"""Reading the `stage.json` of a format-1 workdir in today's terms."""

from typing import Any

_SCHEDULE = ("epochs", "batch_size", "learning_rate", "reference_batch_size", "weight_decay")
_OPTIONAL_SCHEDULE = {"milestones": [], "warmup": 0.0, "constant_predictor_rate": False}
_VIEW_KEYS = ("min_area", "shift", "trivial_augment", "blur")  # Also in crops and augmentation.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "crops": {"views": 1, "min_area": 1.0, "shift": 0.0},
    "augmentation": {"flip": True, "colour": False, "blur": 0.0, "trivial": False},
    "preprocessing": {"interpolation": "bilinear", "crop": "round"},
}
_RESNET = {"blocks": [2] * 4, "widths": [64, 128, 256, 512], "stem": "cifar", "last_scale": 0.0}


def upgrade_stage(description: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings and codes that format 2 would have recorded for the same stage."""
    old = description["settings"]
    keys, architecture = dict(old["stage"]), dict(old["architecture"])
    kind, loss = architecture.pop("kind"), keys.pop("loss")
    schedule = {key: keys.pop(key) for key in (*_SCHEDULE, *_OPTIONAL_SCHEDULE) if key in keys}
    head = {key: keys.pop(key) for key in ("width", "projector_layers") if key in keys}
    backbone = _part("ResNet", architecture, _RESNET) if kind == "resnet" else None
    teacher, start = old.get("streams", ("", ""))
    settings = {
        "backbone": backbone or _part(kind, architecture, {}),
        "network": _part("SimSiam" if head else "Classifier", head, {}),
        "loss": _part(loss, {k: v for k, v in keys.items() if k not in _VIEW_KEYS}, {}),
        "optimiser": _part("sgd", {}, {}),
        "schedule": _without(_OPTIONAL_SCHEDULE, schedule),
        **{part: _without(defaults, old[part]) for part, defaults in _DEFAULTS.items()},
        "trainable": "",
        "seed": old["seed"],
        "images": old["images"],
        "start": start,
        "teacher": teacher,
    }
    # Format 1 kept no digest of a user's code that could be compared with today's.
    program = "unknown" if ":" in kind + loss else ""
    code = {"version": 1, "release": "0.1.0", "source": "", "program": program}
    return {"settings": settings, "codes": [code]}


def _part(name: str, options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "options": _without(defaults, options)}


def _without(defaults: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value != defaults.get(key)}
