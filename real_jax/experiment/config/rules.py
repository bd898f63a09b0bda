"""What a config key may hold: a test of its value, and the same in words."""

import math
from collections.abc import Callable
from typing import Any

Rule = tuple[Callable[[Any], bool], str]


def one_of(*choices: str) -> Rule:
    return choices.__contains__, f"one of {', '.join(choices)}"


def list_of(rule: Rule, kind: Any, lengths: range) -> Rule:
    def holds(values: tuple[Any, ...]) -> bool:
        return len(values) in lengths and all(isinstance(v, kind) and rule[0](v) for v in values)

    count = lengths[0] if len(lengths) == 1 else "a list of"
    return holds, f"{count} {'whole ' * (kind is int)}numbers, each {rule[1]}"


POSITIVE: Rule = (lambda v: 0 < v < math.inf, "above 0")
NOT_NEGATIVE: Rule = (lambda v: 0 <= v < math.inf, "0 or more")
SHARE: Rule = (lambda v: 0 <= v <= 1, "from 0 to 1")
PROPER_SHARE: Rule = (lambda v: 0 <= v < 1, "at least 0 and below 1")
SEED: Rule = (lambda v: v is None or 0 <= v < 2**31, "from 0 to 2³¹ - 1")
