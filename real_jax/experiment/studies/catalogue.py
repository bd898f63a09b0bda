"""What a study is, and those of the paper. Importing this module does not import JAX."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ml_collections import ConfigDict

Overrides = dict[str, Any]


class Variant(NamedTuple):
    """Changes to a config, by dotted key. One without a name is named for the method it runs."""

    overrides: Overrides
    name: str = ""


@dataclasses.dataclass(frozen=True)
class Study:
    """A set of runs: each variant at each point of the grid, with each seed and class order.

    Attributes:
        name: The name of its file in `studies/`.
        title: What it shows.
        variants: The rows of its table, or a function from the config to them.
        grid: The values of each swept key.
        fixed: Overrides for all of its runs.
        seeds: The default number of seeds.
        needs_training: Whether it has no meaning with a pretrained backbone.
        note: What a reader of its table must know.
    """

    name: str
    title: str
    variants: Sequence[Variant] | Callable[["ConfigDict"], Sequence[Variant]] = (Variant({}),)
    grid: dict[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)
    fixed: Overrides = dataclasses.field(default_factory=dict)
    seeds: int = 1
    needs_training: bool = False
    note: str = ""


_TEACHER = {"analytic.backbone": "supervised"}
_HEADS = ("ridge", "gkeal", "dsal", "fetril", "fecam", "nearest_mean", "fine_tuned")
_RIVALS_NOTE = "The rivals start from the supervised backbone, which is REAL's teacher."


def _with_rivals(config: "ConfigDict") -> list[Variant]:
    """Returns the config as it is, and then each rival."""
    heads = [{"method": "analytic", "analytic.head": head} for head in _HEADS[:-1]]
    if config.backbone.pretrained:
        return [Variant({}), *map(Variant, heads)]
    methods = [{"method": method} for method in ("lwf", "pass", "lucir", "joint")]
    return [Variant({}), *(Variant(_TEACHER | rival) for rival in heads + methods)]


def _real(config: "ConfigDict") -> Overrides:
    """Returns what makes the config run RED. One that does so already keeps its other backbones."""
    return {} if "red" in config.analytic.backbone.split("+") else {"analytic.backbone": "red"}


def _acil_and_real(config: "ConfigDict") -> list[Variant]:
    return [Variant(_TEACHER), Variant(_real(config))]


def _with_controls(config: "ConfigDict") -> list[Variant]:
    from real_jax.experiment.config import override, stages

    epochs = stages.epochs_at_equal_compute(override(config, _real(config)))
    return [
        *_acil_and_real(config),
        Variant({"analytic.backbone": "red", "red.start": "random"}),
        Variant(_TEACHER | {"supervised.epochs": epochs}, "ACIL with all of REAL's compute"),
    ]


_RED_IN_5_PHASES = {"phases": 5, "analytic.backbone": "red"}
_STUDIES = (
    Study(
        "table1",
        "Table 1 and Figure 2: the number of phases",
        _with_rivals,
        grid={"phases": (5, 10, 25, 50)},
        seeds=3,
        note=_RIVALS_NOTE,
    ),
    Study(
        "table2",
        "Table 2: what RED learns from",
        (
            Variant({"analytic.backbone": "simsiam"}),
            Variant({"red.teacher_weight": 0.0}, "+ labels"),
            Variant({"red.teacher_weight": 1.0}, "+ teacher"),
            Variant({}, "+ both"),
        ),
        fixed=_RED_IN_5_PHASES,
        needs_training=True,
        note="For CIFAR-100 and ResNet-18 the paper gives 72.76 / 65.57 with both, and 71.88 / "
        "64.50 in Table 1 for what looks like the same setting.",
    ),
    Study(
        "figure3",
        "Figure 3: ACIL against REAL, on base and new classes",
        _acil_and_real,
        needs_training=True,
        note="ACIL's backbone is REAL's teacher.",
    ),
    Study(
        "figure4",
        "Figure 4: the teacher's weight λ",
        grid={"red.teacher_weight": tuple(tenths / 10 for tenths in range(1, 11))},
        fixed=_RED_IN_5_PHASES | {"red.epochs": 100},
        needs_training=True,
    ),
    Study(
        "figure5",
        "Figure 5: RED epochs",
        grid={"red.teacher_weight": (0.1, 0.5, 0.9), "red.epochs": (10, 20, 40, 60, 80, 100)},
        fixed=_RED_IN_5_PHASES,
        needs_training=True,
    ),
    Study(
        "controls",
        "REAL against ACIL, with two controls",
        _with_controls,
        needs_training=True,
        note="RED from random weights shows what the self-supervised stream adds, and ACIL with "
        "all of REAL's compute what longer supervised training would.",
    ),
    Study("rivals", "Every rival, on the same data", _with_rivals, note=_RIVALS_NOTE),
    Study(
        "heads",
        "Heads on one backbone",
        [Variant({"method": "analytic", "analytic.head": head}) for head in _HEADS],
    ),
)
STUDIES = {study.name: study for study in _STUDIES}
