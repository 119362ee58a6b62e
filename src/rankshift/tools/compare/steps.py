"""How to take the next steps after `compare`."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.inputs.gathering import Gathered
from rankshift.report.advice import Need, how_to_monitor
from rankshift.report.page import file_stem
from rankshift.tools.adapt.command import adapt_command, can_adapt
from rankshift.tools.command_line import beside, command_line
from rankshift.tools.compare.options import CompareOptions
from rankshift.tools.naming_patients import how_to_name_patients

OUT = Path("comparison")  # for a call from Python that names none


@dataclass(frozen=True)
class HowToWithFiles:
    options: CompareOptions
    gathered: Gathered

    def __call__(self, need: Need) -> tuple[str, str] | None:
        match need.kind:
            case "leak":
                trust = (*self.options.trust, need.model)
                return "If it was not, let that score count:", self._again(trust=trust)
            case "check":
                return f"Correct {self._file(need)}, and run again:", self._again()
            case "adapt" if self._can_adapt(need.target):
                how = "This adapts the models by its labels, and scores that on other patients"
                spent = ". It is then no untouched test" * (need.target in self.options.final)
                return f"{how}{spent}:", self._adapt(need)
            case "patients":
                how, changed = how_to_name_patients(self.gathered, self.options, "the truth")
                return how, self._again(**changed)
            case "label":
                return "Add them to its truth and predictions, and run again:", self._again()
            case "seeds":
                return "List their files in the table of --models, and run again:", self._again()
            case "site":
                flags = "--target NAME TRUTH PREDICTIONS --final NAME"
                return f"Append {flags} to:", self._again()
            case "monitor" if self._has_items():
                *_, (_, predictions) = self.options.targets.values()
                is_one = len(self.options.targets) == 1 or not isinstance(predictions, Path | str)
                return how_to_monitor(predictions if is_one else "PREDICTIONS_OF_THAT_SITE")
        return None

    def _has_items(self) -> bool:
        """`monitor` reads scans and items, but no segments or files per video."""
        return all(cell.scan or not cell.timeline for cell in self.gathered.evidence.predictions)

    def _again(self, **changed: object) -> str:
        out = self.options.out or OUT
        return command_line("compare", self.options, out=out, exit_code=False, **changed)

    def _truth(self, name: str) -> pd.DataFrame:
        (target,) = (target for target in self.gathered.evidence.targets if target.name == name)
        return pd.concat(target.parts.values())

    def _can_adapt(self, name: str) -> bool:
        """With folds, no one model has scored all items."""
        if self.options.has_videos:  # `adapt` takes items, and knows no events
            return False
        truth = self._truth(name)
        groups = truth["group"].mask(truth["group"] == "", truth["item"]).nunique()
        return not self.options.fold and can_adapt(len(truth), groups, truth["label"].nunique())

    def _adapt(self, need: Need) -> str:
        options, name = self.options, need.target
        truth, predictions = options.targets[name]
        has_groups = (self._truth(name)["group"] != "").any()
        ungrouped = {} if has_groups else dict.fromkeys(("group", "group_within"))
        return adapt_command(
            options,
            need.metric,
            predictions=predictions,
            answers=[truth],
            images=options.images.get(name),
            out=beside(options.out or OUT, f"adapted-{file_stem(name)}"),
            **ungrouped,
        )

    def _file(self, need: Need) -> str:
        files = (f for f in self.gathered.files if (f.target, f.model) == (need.target, need.model))
        return next(
            (Path(f.source).name for f in files if isinstance(f.source, Path | str)), "them"
        )
