"""The options for items that may have several findings."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final, Literal

from rankshift.errors import option
from rankshift.options import Flag, Names, OptionModel, option_model

MarkMeaning = Literal["present", "absent", "unscored"]
DEFAULT_METRIC: Final = "mauroc"  # as it needs no threshold


@option_model
class Findings(OptionModel):
    """Which findings are scored."""

    findings: Annotated[
        bool, Flag("An item may have several findings. Score those that truth and models share.")
    ] = False
    finding: Annotated[Names, Flag("Or score only this finding.", "NAME", many=True)] = ()

    @property
    def has_findings(self) -> bool:
        return self.findings or bool(self.finding)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        has_findings = given.get("findings") or given.get("finding")
        return super().defaults(given) | ({"metric": DEFAULT_METRIC} if has_findings else {})


@option_model
class MarkOptions(Findings):
    """What the marks mean that are neither 1 nor 0."""

    blank: Annotated[MarkMeaning | None, Flag("What an empty mark of a finding means.")] = None
    uncertain: Annotated[MarkMeaning | None, Flag("What a mark of -1 means.")] = None

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if (self.blank or self.uncertain) and not self.has_findings:
            flag = option("--blank" if self.blank else "--uncertain")
            yield f"{flag} is about the marks of several findings\n  Add {option('--findings')}."
