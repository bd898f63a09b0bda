"""The paper's experiments, each as a set of config variants."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

Overrides = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Study:
    """Each named row is run at each point of the grid, with each seed.

    Attributes:
        title: What it shows.
        rows: Overrides by name.
        grid: The values of each swept key.
        fixed: Overrides for all of its runs.
        seeds: The default number of seeds.
        note: What a reader of its table must know.
    """

    title: str
    rows: dict[str, Overrides] = dataclasses.field(default_factory=lambda: {"REAL": {}})
    grid: dict[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)
    fixed: Overrides = dataclasses.field(default_factory=dict)
    seeds: int = 1
    note: str = ""

    def variants(self) -> Iterator[tuple[str, Overrides]]:
        """Each row's name with each point of the grid."""
        for row, values in itertools.product(self.rows, itertools.product(*self.grid.values())):
            yield row, dict(zip(self.grid, values, strict=True))


STUDIES = {
    "table1": Study(
        "Table 1 and Figure 2: the number of phases", grid={"phases": (5, 10, 25, 50)}, seeds=3
    ),
    "table2": Study(
        "Table 2: what RED learns from",
        rows={
            "SimSiam alone": {"analytic.backbone": "simsiam"},
            "+ labels": {"red.teacher_weight": 0.0},
            "+ teacher": {"red.teacher_weight": 1.0},
            "+ both": {},
        },
        fixed={"phases": 5, "analytic.backbone": "red"},
        note="For CIFAR-100 and ResNet-18 the paper gives 72.76 / 65.57 with both, and 71.88 / "
        "64.50 in Table 1 for what looks like the same setting.",
    ),
    "figure3": Study(
        "Figure 3: ACIL against REAL, on base and new classes",
        rows={"ACIL": {"analytic.backbone": "supervised"}, "REAL": {"analytic.backbone": "red"}},
        note="ACIL's backbone is REAL's teacher.",
    ),
    "figure4": Study(
        "Figure 4: the teacher's weight λ",
        grid={"red.teacher_weight": tuple(tenths / 10 for tenths in range(1, 11))},
        fixed={"phases": 5, "red.epochs": 100, "analytic.backbone": "red"},
    ),
    "figure5": Study(
        "Figure 5: RED epochs",
        grid={"red.teacher_weight": (0.1, 0.5, 0.9), "red.epochs": (10, 20, 40, 60, 80, 100)},
        fixed={"phases": 5, "analytic.backbone": "red"},
    ),
    "heads": Study(
        "Heads on one backbone",
        rows={
            "Ridge (ACIL, REAL)": {"analytic.head": "ridge"},
            "Gaussian kernel (GKEAL)": {"analytic.head": "gkeal"},
            "Dual stream (DS-AL)": {"analytic.head": "dsal"},
            "Nearest class mean": {"analytic.head": "nearest_mean"},
            "Fine-tuned linear": {"analytic.head": "fine_tuned"},
        },
        note="The dual stream and the fine-tuned head depend on how classes are split into phases.",
    ),
}
