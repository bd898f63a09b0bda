"""Putting the CPU's faster routes into a model, for as long as it is traced."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from real_jax.cpu import batch_norm, convolution
from real_jax.models.batch_norm import BatchNorm
from real_jax.models.convolution import Conv

_ROUTES: dict[tuple[type, str], Callable[..., jax.Array]] = {
    (Conv, "convolve"): convolution.convolve,
    (BatchNorm, "normalise_by_batch"): batch_norm.normalise_by_batch,
}


def fast_layers() -> contextlib.AbstractContextManager[None]:
    """Within it, our layers take their faster routes if they are traced for a CPU.

    Those routes have hand-written gradients, so they allow reverse-mode differentiation only.
    """
    if jax.default_backend() != "cpu":
        return contextlib.nullcontext()
    return nn.intercept_methods(_reroute)


def _reroute(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    return _ROUTES.get((type(context.module), context.method_name), method)(*args, **kwargs)
