"""The interface of everything that learns classes in phases."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import flax.linen as nn
import numpy as np
from jax.typing import ArrayLike

from real_jax.data.dataset import Split


class Train(Protocol):
    """Trains a network on all devices, with the config's schedule and views. It resumes."""

    def __call__(
        self,
        network: nn.Module,
        loss: Callable[..., Any],
        images: Split,
        start: Any,
        constants: Any = None,
        epochs: int | None = None,
    ) -> dict[str, Any]:
        """Returns the network's variables after the training.

        Args:
            network: It is called as `network(images, train)`.
            loss: `loss(network, views, labels, key, constants)` returns the loss and a dict of
                means to log, for one device's share of a batch.
            images: What it is trained on.
            start: Variables that replace the network's random ones at their paths.
            constants: Any arrays that the loss reads.
            epochs: In place of the config's.
        """


@dataclasses.dataclass(frozen=True)
class ImagePhase:
    """All that a learner is given in one phase.

    Attributes:
        number: Counts from 0, which is the base phase if there is one.
        images: The phase's training images. Their labels count classes in learning order, and
            may include classes of earlier phases.
        num_old_classes: The number of classes before this phase.
        num_classes: The number of classes so far, with this phase's.
        earlier_images: Those of all earlier phases, if the learner keeps exemplars, or else none.
        train: Trains a network.
    """

    number: int
    images: Split
    num_old_classes: int
    num_classes: int
    earlier_images: Split
    train: Train

    def with_earlier(self, rows: np.ndarray) -> Split:
        """Returns the phase's images, followed by these rows of `earlier_images`."""
        parts = self.images, self.earlier_images.take(rows)
        return dataclasses.replace(
            self.images,
            indices=np.concatenate([part.indices for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            digests=np.concatenate([part.digests for part in parts]),
        )


class Learner(abc.ABC):
    """Pure functions over a state, which is all that one phase hands to the next.

    The state is any pytree, and is checkpointed. All hosts make the same calls.

    Attributes:
        keeps_exemplars: Whether it may read images of earlier phases. Results say so.
    """

    keeps_exemplars: ClassVar[bool] = False

    def initial_state(self) -> Any:
        """Returns the state before the first phase."""
        return {}

    @abc.abstractmethod
    def learn(self, state: Any, phase: ImagePhase) -> Any:
        """Returns the state after this phase."""

    @abc.abstractmethod
    def scores(self, state: Any, images: Split) -> ArrayLike:
        """Returns [images, classes so far]. The highest score of a row is the prediction."""

    def describe(self, state: Any) -> dict[str, Any]:
        """Returns JSON values that the results should record, such as a setting that it chose."""
        return {}
