"""A workdir: its lock, and a folder for each stage, named by what the stage depends on."""

import contextlib
import dataclasses
import hashlib
import json
import uuid
from collections.abc import Iterator
from typing import Any, Literal

import filelock
import jax
import numpy as np
from etils import epath

from real_jax.support import devices, files
from real_jax.support.errors import UsageError
from real_jax.support.settings import flatten

FORMAT = 1
Edited = Literal["ask", "rerun", "reuse"]


def key_of(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


@contextlib.contextmanager
def locked(workdir: epath.Path) -> Iterator[None]:
    """Keeps a second run out of a local workdir. The system frees the lock if this one dies.

    All hosts must call it, and must share the workdir.
    """
    with contextlib.ExitStack() as stack:
        complaint = ""
        try:
            files.locate(workdir).mkdir(parents=True, exist_ok=True)
            if devices.is_leader() and not files.is_remote(workdir):
                stack.enter_context(filelock.FileLock(workdir / ".lock", timeout=0))
                files.remove_partial_files(workdir)
        except filelock.Timeout:
            complaint = f"Another run is using {workdir}. Wait for it, or choose another --workdir."
        except OSError as error:
            complaint = f"Cannot use {workdir} as a workdir: {error.strerror or error}."
        devices.refuse_together(complaint)
        if jax.process_count() > 1:
            _check_shared(workdir)
        yield


def _check_shared(workdir: epath.Path) -> None:
    token = devices.from_all_hosts(np.frombuffer(uuid.uuid4().bytes, np.uint8))[0]
    marker = workdir / f".hosts-{token.tobytes().hex()}"
    if devices.is_leader():
        files.write_whole(marker, b"")
    devices.on_all_hosts(True)  # Waits for the leader.
    blind = np.flatnonzero(~devices.from_all_hosts(np.array(marker.exists())))
    if devices.is_leader():
        marker.unlink()
    if len(blind):
        raise UsageError(
            f"Host {blind[0]} does not see what host 0 writes to the workdir. Give all hosts one "
            "--workdir, in a bucket or on a shared file system."
        )


@dataclasses.dataclass(frozen=True)
class StageFolder:
    """Where a training stage keeps its checkpoints and its result.

    Attributes:
        path: `stages/NAME-KEY-SOURCE`; later stages are keyed by its name.
        settings: All that the stage depends on, other than code.
        sources: The digests of the code that may use what is here.
    """

    path: epath.Path
    settings: dict[str, Any]
    sources: list[str]

    def record(self) -> None:
        if devices.is_leader():
            description = {"format": FORMAT, "settings": self.settings, "sources": self.sources}
            files.write_json(self.path / "stage.json", description)


def find_stage(
    workdir: epath.Path, name: str, settings: dict[str, Any], source: str, edited: Edited
) -> StageFolder:
    """The folder of a stage. It writes nothing, so all questions come before any training."""
    # Without what is off, so that an option of a later release leaves earlier stages' keys alone.
    stem = f"{name}-{key_of({key: value for key, value in flatten(settings).items() if value})}"
    records = sorted(
        (workdir / "stages").glob(f"{stem}-*/stage.json"), key=lambda p: p.stat().mtime
    )
    earlier = [_read_stage(record) for record in reversed(records)]
    if same_code := [folder for folder in earlier if source in folder.sources]:
        return same_code[0]
    if not earlier or edited == "rerun":
        return StageFolder(workdir / "stages" / f"{stem}-{source}", settings, [source])
    if edited == "reuse":
        return dataclasses.replace(earlier[0], sources=[*earlier[0].sources, source])
    raise UsageError(
        f"The source of the {name} stage's loss or model was edited since {earlier[0].path} was "
        "trained. Add --edited=rerun to train it anew, or --edited=reuse to keep it."
    )


def _read_stage(record: epath.Path) -> StageFolder:
    description = files.read_json(record)
    if description["format"] > FORMAT:
        raise UsageError(f"{record.parent} was made by a later release. Upgrade real_jax.")
    return StageFolder(record.parent, description["settings"], description["sources"])
