"""A folder for each training stage, found again by what the stage depends on."""

import dataclasses
from typing import Any, NamedTuple

from etils import epath

from real_jax.experiment.workdir import format1
from real_jax.experiment.workdir.folders import FORMAT, Edited, key_of
from real_jax.models import backbone as backbones
from real_jax.support import archive, devices, files
from real_jax.support.errors import Damaged, UsageError

WEIGHTS = "backbone.safetensors"


class Code(NamedTuple):
    """The code that trains a stage.

    Attributes:
        version: Of the numbers that our stages give.
        release: Of real_jax.
        source: A digest of our training code. It shows edits within one release.
        program: A digest of the traced step if it has a part of the user's own, and else empty.
    """

    version: int
    release: str
    source: str
    program: str


@dataclasses.dataclass(frozen=True)
class Trained:
    """A stage's backbone, the means of each of its epochs, and the CPU time that it took."""

    variables: dict[str, Any]
    epochs: list[dict[str, float]]
    cpu_seconds: float | None = None


@dataclasses.dataclass(frozen=True)
class StageFolder:
    """Where a training stage keeps its checkpoints and its result.

    Attributes:
        path: `stages/NAME-KEY-CODE`; later stages are keyed by its name.
        settings: All that the stage depends on, other than code.
        codes: The code that trained it, then any that may reuse it.
    """

    path: epath.Path
    settings: dict[str, Any]
    codes: list[Code]

    def suits(self, code: Code) -> bool:
        """Tells whether this code would train the same weights."""
        if any(known.release == code.release for known in self.codes):
            return code in self.codes
        return any((c.version, c.program) == (code.version, code.program) for c in self.codes)

    def record(self) -> None:
        """Writes `stage.json`."""
        if devices.is_leader():
            codes = [code._asdict() for code in dict.fromkeys(self.codes)]
            description = {"format": FORMAT, "settings": self.settings, "codes": codes}
            files.write_json(self.path / "stage.json", description)

    def save(self, trained: Trained) -> None:
        """Stores the result. The weights come last, as they mark the stage as finished."""
        if devices.is_leader():
            history = {"epochs": trained.epochs, "cpu_seconds": trained.cpu_seconds}
            files.write_json(self.path / "epochs.json", history)
            archive.save(self.path / WEIGHTS, backbones.flatten(trained.variables))

    def load(self) -> Trained | None:
        """Returns the result, if the stage has finished. All hosts must call it."""
        if not devices.on_all_hosts((self.path / WEIGHTS).exists()):
            return None
        try:
            variables = backbones.unflatten(archive.load(self.path / WEIGHTS).arrays)
            history = files.read_json(self.path / "epochs.json")
        except Damaged as error:
            remedy = (
                f"Delete {self.path / WEIGHTS}, and the stage goes on from its last checkpoint."
            )
            raise Damaged(f"{error} {remedy}") from error
        if isinstance(history, list):  # Format 1.
            return Trained(variables, history)
        return Trained(variables, history["epochs"], history["cpu_seconds"])


def find_stage(
    workdir: epath.Path, name: str, settings: dict[str, Any], code: Code, edited: Edited
) -> StageFolder:
    """Returns a stage's folder. It writes nothing, so all questions come before any training."""
    records = sorted(
        (workdir / "stages").glob(f"{name}-*/stage.json"), key=lambda p: p.stat().mtime
    )
    earlier = [f for f in map(_read, reversed(records)) if f.settings == settings]
    reusable = [f for f in earlier if f.suits(code)] or (earlier if edited == "reuse" else [])
    if reusable:
        return dataclasses.replace(reusable[0], codes=[*reusable[0].codes, code])
    if earlier and edited != "rerun":
        raise UsageError(
            f"The code of the {name} stage was edited or upgraded since {earlier[0].path} was "
            "trained. Add --edited=rerun to train it anew, or --edited=reuse to keep it."
        )
    path = workdir / "stages" / f"{name}-{key_of(settings)}-{key_of(code)[:8]}"
    return StageFolder(path, settings, [code])


def _read(record: epath.Path) -> StageFolder:
    try:
        description = files.read_json(record)
        if description["format"] > FORMAT:
            raise UsageError(f"{record.parent} was made by a later release. Upgrade real_jax.")
        if description["format"] == 1:
            description = format1.upgrade_stage(description)
        codes = [Code(**code) for code in description["codes"]]
        return StageFolder(record.parent, description["settings"], codes)
    except (Damaged, KeyError, TypeError) as error:
        raise Damaged(
            f"{record} is damaged. Restore it, or delete its folder to train that stage anew."
        ) from error
