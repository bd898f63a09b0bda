"""Classifying photos with one call, or with settings that are given once."""

from collections.abc import Collection, Iterator

from real_jax.classifier import answers, inputs, store
from real_jax.classifier.answers import Prediction
from real_jax.classifier.live import Classifier
from real_jax.support.errors import UsageError


class Predictor:
    """A `Classifier` that only predicts, with fixed settings. It sees later changes to the model.

    Args:
        model: The model's folder.
        top_k: As `Classifier.predict` takes it.
        threshold: As `Classifier.predict` takes it.
        trust: As `Classifier` takes it.
    """

    def __init__(
        self,
        model: store.Folder,
        *,
        top_k: int = 1,
        threshold: float | None = None,
        trust: Collection[str] = (),
    ) -> None:
        answers.check_options(top_k, threshold)
        self.classifier = Classifier(model, trust=trust)
        store.check_exists(self.classifier.folder)
        self._top_k, self._threshold = top_k, threshold

    def of_files(
        self, photos: inputs.Photos, *, skip_unreadable: bool = False
    ) -> Iterator[Prediction]:
        """Yields predictions in the order given. Unreadable files are refused after the last."""
        if not (found := inputs.list_photos(photos)):
            raise UsageError("There are no photos in those folders.")
        return self.classifier.predict_each(found, self._top_k, self._threshold, skip_unreadable)

    def of_images(self, images: inputs.Photos) -> list[Prediction]:
        """Returns a prediction for each image."""
        return self.classifier.predict(images, top_k=self._top_k, threshold=self._threshold)


def predict(
    model: store.Folder,
    photos: inputs.Photos,
    *,
    top_k: int = 1,
    threshold: float | None = None,
    skip_unreadable: bool = False,
    trust: Collection[str] = (),
) -> list[Prediction]:
    """Returns a prediction for each image, and for each photo in any folder among them."""
    predictor = Predictor(model, top_k=top_k, threshold=threshold, trust=trust)
    return list(predictor.of_files(photos, skip_unreadable=skip_unreadable))
