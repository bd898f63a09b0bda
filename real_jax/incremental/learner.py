"""The interface of everything that learns classes in phases."""

import abc
import dataclasses
from typing import Any, ClassVar

from jax.typing import ArrayLike

from real_jax.data.dataset import Split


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
    """

    number: int
    images: Split
    num_old_classes: int
    num_classes: int
    earlier_images: Split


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
