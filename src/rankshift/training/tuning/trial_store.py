"""An Optuna study in a folder, shared by processes that may be killed at any moment."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from filelock import FileLock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from rankshift import files
from rankshift.errors import InputError
from rankshift.process_settings import quiet_logger

TUNING_FORMAT = 1
STUDY_NAME = "rankshift"


class _NoLock:
    """Replaces Optuna's lock file, which outlives a killed process. TrialStore locks instead."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class TrialStore:
    def __init__(self, folder: Path, search: str) -> None:
        """`search` identifies what is searched: trials of two searches must never mix."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._journal = folder / "trials.journal"
        self._lock = FileLock(folder / ".lock")
        with self._exclusive():
            self._check_search(search)
            backend = JournalFileBackend(str(self._journal), _NoLock())  # type: ignore[arg-type]
            self._storage = JournalStorage(backend)
            if not optuna.get_all_study_names(self._storage):
                optuna.create_study(
                    storage=self._storage, study_name=STUDY_NAME, direction="maximize"
                )

    @contextmanager
    def study(self, pruner: optuna.pruners.BasePruner | None = None) -> Iterator[optuna.Study]:
        """The study, which no other process reads or changes during the block."""
        with self._exclusive():
            yield optuna.load_study(study_name=STUDY_NAME, storage=self._storage, pruner=pruner)

    def trial(self, study: optuna.Study, number: int) -> optuna.Trial:
        """A running trial, whichever process started it."""
        study_id = self._storage.get_study_id_from_name(STUDY_NAME)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        return optuna.Trial(study, trial_id)

    def trial_lock(self, number: int) -> FileLock:
        """Held while a trial runs. The system frees it when its process dies."""
        return FileLock(self.folder / "trials" / f"{number}.lock", timeout=0)

    def scratch(self, number: int) -> Path:
        return self.folder / "trials" / str(number)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with quiet_logger("optuna", logging.WARNING), self._lock:
            self._drop_unfinished_line()
            yield

    def _drop_unfinished_line(self) -> None:
        """A kill or a full disk can cut the last record short. It never took effect."""
        content = self._journal.read_bytes() if self._journal.exists() else b""
        if content and not content.endswith(b"\n"):
            os.truncate(self._journal, content.rfind(b"\n") + 1)

    def _check_search(self, search: str) -> None:
        path = self.folder / "search.json"
        if not path.exists():
            files.write_json(path, {"format": TUNING_FORMAT, "search": search})
        try:
            stored = files.read_json(path)
            files.check_format(stored["format"], TUNING_FORMAT, path)
            is_same_search = stored["search"] == search
            if self._journal.exists():
                JournalStorage(JournalFileBackend(str(self._journal)))
        except (ValueError, KeyError, TypeError, AssertionError):
            raise InputError(
                f"the tuning store in {self.folder} is damaged\n"
                "  Restore the folder, or delete it to search again."
            ) from None
        if not is_same_search:
            raise InputError(
                f"{self.folder} holds a search with other settings or data\n"
                "  Restore those settings, or delete the folder to search again."
            )
