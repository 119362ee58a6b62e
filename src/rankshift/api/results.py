"""`rankshift.load_results`: the tables of a study or of `compare`, from their folder."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from rankshift.analysis.evidence import Evidence
from rankshift.api.display import Display
from rankshift.api.prediction_frames import prediction_frame
from rankshift.config.analysis import AnalysisBlock, Options
from rankshift.errors import InputError
from rankshift.files import read_json
from rankshift.installation import require_full_install
from rankshift.report.blocks import UNRELIABLE
from rankshift.report.words import metric_name
from rankshift.stored_results import read_results
from rankshift.tools.compare.tool import Comparison

MOST_MODELS_SHOWN = 12


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LoadedResults(Comparison):
    """Each table is an attribute, as in the results of `rankshift.compare`."""

    folder: Path  # of the tables and report.html
    study: Path | None = None
    # The study's cells when it was loaded, so that a later run can't change the predictions.
    _registered: dict[str, object] = field(default_factory=dict)

    def save_report(self, folder: Path, figures: bool) -> None:
        for name in ("targets", "models", "counts"):
            if getattr(self, name).empty:
                raise InputError(
                    f"{self.folder} has no {name}.csv, which a report needs\n"
                    "  Run the analysis again."
                )
        super().save_report(folder, figures)

    def predictions(self, target: str, space: str | None = None) -> pd.DataFrame:
        """Every cell's probabilities for the items of `target` that are scored.

        Args:
            target: Its name in params.yaml.
            space: A label space, or "native". By default the first in `spaces` that it has.

        Returns:
            A row per cell and item: `model`, `fold`, `seed`, `repeat`, `part`, `item`, `dataset`,
            `group`, `label` (as its dataset spells it), `leaked`, any subgroup columns, `truth` and
            `predicted` (classes of the space), and `p_CLASS` for each class. With findings, it has
            `truth_FINDING` (1, 0, or NaN if unscored) and `p_FINDING` in place of the last three.
        """
        scored = self.scores.loc[self.scores["target"] == target, "space"].unique()
        default = next((name for name in self.spaces if name in scored), self.space)
        return prediction_frame(self._evidence, target, space or default)

    @cached_property
    def _evidence(self) -> Evidence:
        if self.study is None:
            raise InputError(
                f"{self.folder} holds tables only, and no predictions\n"
                "  Load the folder of a study that has run."
            )
        require_full_install("reading a study's predictions")
        from rankshift.pipeline.scoring import to_evidence
        from rankshift.pipeline.stages.registered import registered_cells
        from rankshift.tracking.address import existing_store

        with registered_cells(existing_store(self.study), self._registered) as cells:
            return to_evidence(cells)

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()

    def _display(self) -> Display:
        rows = self.scores.query("space == @self.space and metric == @self.metric")
        table = pd.DataFrame({"model": rows.sort_values("rank", kind="stable")["model"].unique()})
        for target, scores in rows.groupby("target", sort=False):
            texts = {
                row.model: f"{row.value:.3f}"
                + (f" ({row.low:.3f} to {row.high:.3f})" if pd.notna(row.low) else "")
                + (UNRELIABLE if row.unreliable is True and pd.notna(row.low) else "")
                + (" *" if row.best else "")
                for row in scores.itertuples()
            }
            table.insert(table.shape[1], target, table["model"].map(texts), allow_duplicates=True)
        notes = [f"* marks the best. Read the {len(self.warnings)} `warnings`, and {self.folder}."]
        if rows["unreliable"].eq(True).any():
            notes.insert(0, f"{UNRELIABLE} marks an unreliable interval.")
        if len(table) > MOST_MODELS_SHOWN:
            notes.insert(0, f"`scores` has {len(table) - MOST_MODELS_SHOWN} more models.")
        heading = f"{metric_name(self.metric)} in {self.space}, with 95% intervals"
        heading += " (synthetic data)" if self.synthetic else ""
        heading += f", without {', '.join(self.left_out)}" if self.left_out else ""
        return Display(heading, table.head(MOST_MODELS_SHOWN), notes)


def load_results(folder: str | os.PathLike[str]) -> LoadedResults:
    """The results in a study's folder, or in the output folder of `compare` or `analyze`.

    A table that the folder lacks, such as one that is newer than it, is empty.

    Raises:
        InputError: If the folder holds no results, or damaged ones.
    """
    tables = Path(folder).expanduser().resolve()
    if (tables / "params.yaml").is_file() and not (tables / "scores.csv").is_file():
        tables /= "reports"
    study = tables.parent
    if tables.name != "reports" or not (study / "registry.json").is_file():
        return LoadedResults(**read_results(tables, Options()), folder=tables)
    options = Options()
    if (plan := study / "plan" / "analysis.json").is_file():
        settings = read_json(plan)["settings"]["analysis"]
        options = AnalysisBlock(**settings).part(Options)
    values, registered = read_results(tables, options), read_json(study / "registry.json")
    return LoadedResults(**values, folder=tables, study=study, _registered=registered)
