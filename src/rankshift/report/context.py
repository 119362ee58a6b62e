"""What a report shows besides the results of the analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rankshift.analysis.training_facts import Development
from rankshift.report.blocks import Finding, Section


@dataclass(frozen=True)
class Context:
    """What a study or `compare` adds to the report: methods, frames, sections and caveats."""

    title: str = "Which model should I choose?"
    # Settings, hashes and versions: heading, then key, then text, in the order given.
    methods: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Target name, then class, then a few image files. Empty where frames are switched off.
    frames: Mapping[str, Mapping[str, Sequence[Path]]] = field(default_factory=dict)
    # Target name, then item, then its image file, where those are at hand.
    images: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    show_images: bool = True  # False: they are measured, but none goes into the page
    # Published figures beside the user's, in the columns what, published and yours.
    published: pd.DataFrame | None = None
    sections: Sequence[Section] = ()  # shown before the methods
    unlabelled: Sequence[Section] = ()  # one per unlabelled target
    unlabelled_answers: Sequence[str] = ()  # and a sentence on each
    adapted: Sequence[Section] = ()  # one per adapted model
    adapted_answers: Sequence[Finding] = ()
    development: Development = field(default_factory=Development)  # how the models were made
    caveats: Sequence[str] = ()  # sentences that weaken the answer
    partial: bool = False  # some cells failed
    figures: bool = True  # False skips all drawing
