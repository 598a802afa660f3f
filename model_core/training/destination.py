"""The folder that training writes. What it held stays whole until the new model is."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from model_core.card import CARD_FILE, MODEL_FILES, ModelCard
from model_core.errors import BadModel

STATE_FILE = "state.safetensors"


@dataclass(frozen=True)
class Destination:
    path: Path
    overwrite: bool

    @property
    def _work(self) -> Path:
        return self.path / "unfinished"

    @property
    def _key(self) -> Path:
        return self._work / "key"

    def check(self) -> None:
        if (self.path / CARD_FILE).exists():
            if not self.overwrite:
                raise BadModel(f"{self.path}: already holds a model. Choose another --out, or give --overwrite.")
        elif self.path.is_file() or (any(self.path.glob("[!.]*")) and not self._key.exists()):
            raise BadModel(f"{self.path}: holds something that is not a model. Choose a new or empty folder as --out.")

    @contextmanager
    def claimed(self, key: str) -> Iterator[Path]:
        """Yield a folder for checkpoints. It has those of an interrupted training, if that had the same key."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise BadModel(f"{self.path}: another training is at work there. Choose another --out.") from error
        except OSError as error:
            raise BadModel(f"{self.path}: cannot be written ({error.strerror}). Choose another --out.") from error
        try:
            self.check()
            if self._key.exists() and self._key.read_text() != key:
                if not self.overwrite:
                    raise BadModel(
                        f"{self.path}: holds unfinished training with other labels or settings. "
                        "Repeat that command, choose another --out, or give --overwrite."
                    )
                shutil.rmtree(self._work)
            self._work.mkdir(exist_ok=True)
            self._key.write_text(key)
            yield self._work
        finally:
            if self._key.exists() and not any(self._work.rglob(STATE_FILE)):
                shutil.rmtree(self._work)
            if not self._work.exists():
                Path(lock.lock_file).unlink(missing_ok=True)
            lock.release()

    def publish(self, checkpoint: Path, card: ModelCard) -> None:
        """A crash in here leaves the checkpoints, so the same command finishes the job."""
        shutil.copytree(checkpoint, staged := self._work / "staged", dirs_exist_ok=True)
        card.write(staged)
        written = [name for name in (*MODEL_FILES, CARD_FILE) if (staged / name).exists()]
        for name in (CARD_FILE, *MODEL_FILES):
            (self.path / name).unlink(missing_ok=True)
        for name in written:
            os.replace(staged / name, self.path / name)
        shutil.rmtree(self._work)
