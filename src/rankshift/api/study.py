"""`rankshift.Study`: planning and running a study's folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from rankshift.api.display import Display
from rankshift.api.results import LoadedResults, load_results
from rankshift.errors import InputError, naming_options
from rankshift.installation import require_full_install
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import temporary_environment


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """What a run would do."""

    title: str
    # model, kind, cells, work; and on a model's first row `seconds`, or NaN without an estimate
    work: pd.DataFrame
    warnings: tuple[str, ...]

    @property
    def is_up_to_date(self) -> bool:
        """Whether no cell needs work. The report may still be older than the settings."""
        return bool((self.work["work"] == "up to date").all())

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()

    def _display(self) -> Display:
        table = self.work.dropna(axis=1, how="all").round()
        return Display(self.title, table, [f"Warning: {text}" for text in self.warnings])


class Study:
    """A study's folder, as `rankshift init` makes it. Each call reads params.yaml anew.

    study = rankshift.Study("demo")
    study.plan()
    study.run().scores
    """

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        require_full_install("`rankshift.Study`")
        self.folder = Path(folder).expanduser().resolve()
        if not (self.folder / "params.yaml").is_file():
            raise InputError(
                f"{self.folder} has no params.yaml\n"
                "  Give a study's folder, or make one: rankshift init DIR"
            )
        self._workspace = Workspace(self.folder, self.folder)

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    def plan(self, *, estimate: bool = False) -> Plan:
        """Checks the study, and tells what a run would do and why.

        Args:
            estimate: Also time a few steps of each model that has work.

        Raises:
            InputError: With every fault in the settings, the data and the models.
        """
        from rankshift.pipeline.commands.preview import preview

        with temporary_environment({}), naming_options("keywords"):
            found = preview(self._workspace, estimate)
        settings = found.study.settings
        rows = [
            (model, settings.kind_of(model), cells, work)
            for model, actions in found.actions.items()
            for work, cells in actions.items()
        ]
        table = pd.DataFrame(rows, columns=["model", "kind", "cells", "work"])
        table["seconds"] = table["model"].drop_duplicates().map(found.seconds).astype(float)
        title = settings.study.title or settings.study.name
        title += " (synthetic data)" if settings.study.synthetic else ""
        return Plan(title, table, found.study.warnings)

    def run(
        self, *, executor: Literal["local", "dask"] | None = None, scheduler: str | None = None
    ) -> LoadedResults:
        """Brings the study up to date, as `rankshift run` does, and returns its results.

        Args:
            executor: Where the cells run. By default here, or with a `scheduler` on Dask.
            scheduler: The address of a running Dask scheduler.

        Raises:
            InputError: As `plan` does, before any training.
            StageError: If a cell or a stage fails. `results()` then has the other models'.
        """
        from rankshift.pipeline.commands.run import run_study
        from rankshift.pipeline.execution.executors import chosen_executor

        with naming_options("keywords"):
            run_study(self._workspace, chosen_executor(executor, scheduler), scheduler)
        return self.results()

    def results(self) -> LoadedResults:
        """The results of the last run."""
        return load_results(self.folder)
