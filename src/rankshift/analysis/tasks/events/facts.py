"""The caveats about videos. `report/events/wording.py` puts them into words."""

from collections.abc import Mapping, Sequence

from rankshift.analysis.facts import Caveat


class AssumedBackground(Caveat, kind="input"):
    labels: Sequence[str]


class AssumedStages(Caveat, kind="input"): ...


class ScannedBackground(Caveat, kind="input"):
    labels: Sequence[str]


class AsScanned(Caveat, kind="input"):
    model: str
    lengths: Mapping[str, int]  # by option


class NoBackground(Caveat, kind="input"): ...


class UnsharedFindings(Caveat, kind="input"):
    findings: Sequence[str]


class OnlyCalled(Caveat, kind="input"):
    findings: Sequence[str]  # that models call, and the truth never has


class EveryNth(Caveat, kind="input"):
    step: int
    models: Sequence[str] | None  # None for the truth
    are_apart: bool  # the gap that was asked for joins none of them


class UntriedLength(Caveat, kind="untried_rule"):
    step: int  # more than the smoothing reaches, or the least duration asks for


class UnknownLength(Caveat, kind="input"): ...


class SampledTruth(Caveat, kind="sampled_frames"):
    listed: int
    spanned: int  # from each video's first listed frame to its last


class UnscoredFrames(Caveat, kind="unscored_frames"):
    shares: Mapping[str, float]  # of the truth's frames, by model


class OnlyReviewed(Caveat, kind="reviewed"): ...


class FlagsMost(Caveat, kind="flags_most"):
    models: Sequence[str]


class RuleSetHere(Caveat, kind="rule"):
    set_on: str  # this target, or one that it shares videos with


class NoRule(Caveat, kind="not_scored"):
    models: Sequence[str]
    set_on: str
