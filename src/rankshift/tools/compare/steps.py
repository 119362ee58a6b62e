"""How to take the next steps after `compare`."""

from dataclasses import dataclass
from pathlib import Path

from rankshift.inputs.gathering import Gathered
from rankshift.report.advice import Need
from rankshift.tools.command_line import command_line
from rankshift.tools.compare.options import CompareOptions
from rankshift.tools.naming_patients import how_to_name_patients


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
        return None

    def _again(self, **changed: object) -> str:
        out = self.options.out or Path("comparison")
        return command_line("compare", self.options, out=out, exit_code=False, **changed)

    def _file(self, need: Need) -> str:
        files = (f for f in self.gathered.files if (f.target, f.model) == (need.target, need.model))
        return next(
            (Path(f.source).name for f in files if isinstance(f.source, Path | str)), "them"
        )
