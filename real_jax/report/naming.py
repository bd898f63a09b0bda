"""Words for what a run really ran: its method, data, protocol and backbone."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from real_jax.report.records import Results

EXEMPLAR_MARK = "keeps exemplars"
METHODS = {"lwf": "LwF", "pass": "PASS", "lucir": "LUCIR", "joint": "Joint training"}
_HEADS = {
    "ridge": "Ridge",
    "gkeal": "GKEAL",
    "dsal": "DS-AL",
    "fetril": "FeTrIL",
    "fecam": "FeCAM",
    "nearest_mean": "Nearest class mean",
    "fine_tuned": "Fine-tuned linear",
}


def method_name(config: Mapping[str, Any], stages: Collection[str]) -> str:
    """Returns the name of the method that a config runs, given the stages that it trains.

    Only ridge regression on RED's student is called REAL, and on the supervised backbone it is
    ACIL. Any other learner is named with its backbone, unless that is the supervised one.
    """
    method, head = config.get("method", "analytic"), config["analytic"]["head"]
    learner = _HEADS.get(head, head) if method == "analytic" else METHODS.get(method, method)
    if config["backbone"]["pretrained"]:
        return f"{learner} ({'adapted' if stages else 'pretrained'})"
    is_from_random = config["red"].get("start") == "random"
    words = {"simsiam": "SimSiam", "red": "RED from random weights" if is_from_random else "RED"}
    first, *others = (words.get(part, part) for part in config["analytic"]["backbone"].split("+"))
    groups = {stage: config.get(stage, {}) for stage in stages}
    losses = {stage: group.get("loss", stage) for stage, group in groups.items()}
    remarks = [f"{loss} loss" for stage, loss in losses.items() if loss != stage]
    remarks += [f"outside {stage} weights" for stage in groups if groups[stage].get("weights")]
    remarks += [config["stages"]] if config.get("stages", "real") != "real" else []
    if learner == "Ridge" and (first != "supervised" or not others):
        name = {"supervised": "ACIL", "RED": "REAL"}.get(first, first)
        name += " alone" * (first == "SimSiam" and not others)
        remarks += [f"with {other} features" for other in others]
    elif first == "supervised" and not others:
        name = learner
    else:
        name = f"{learner} on {' + '.join([first, *others])}"
    name += f" ({', '.join(remarks)})" * bool(remarks)
    is_simsiam = losses.get("simsiam", "simsiam") == "simsiam"
    return name if is_simsiam else name.replace("SimSiam", "SSL")


def method_of(results: Results) -> str:
    return method_name(results["config"], results["stages"])


def marked(name: str, results: Results) -> str:
    """Returns the name, with a mark if the run's method keeps images of earlier phases."""
    return f"{name} ({EXEMPLAR_MARK})" if results.get("keeps_exemplars") else name


def data_of(results: Results) -> str:
    data = results["config"]["data"]
    return ", ".join(filter(None, [data["path"] or data["name"], data["classes"]]))


def task_sizes(results: Results) -> list[int]:
    """Returns how many classes each phase adds."""
    totals = [0, *(phase["num_classes"] for phase in results["phases"])]
    return [after - before for before, after in itertools.pairwise(totals)]


def protocol_of(results: Results) -> str:
    """Returns the classes of each phase: "50 + 10×5" is 50, then ten phases of 5."""
    first, *later = task_sizes(results)
    repeats = [(1, first), *((len(list(same)), size) for size, same in itertools.groupby(later))]
    return " + ".join(f"{count}×{size}" if count > 1 else str(size) for count, size in repeats)


def backbone_of(results: Results) -> str:
    backbone = results["config"]["backbone"]
    if backbone["pretrained"]:
        return f"pretrained {backbone['pretrained']}"
    if backbone["kind"] != "resnet":
        return backbone["kind"]
    return f"ResNet-{2 * sum(backbone['blocks']) + 2} to {backbone['widths'][-1]} channels"


FACTS = {"Data": data_of, "Classes": protocol_of, "Backbone": backbone_of}
