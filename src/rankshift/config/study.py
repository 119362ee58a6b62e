"""The settings of a study: the blocks of `params.yaml`."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from rankshift.config.analysis import AnalysisBlock
from rankshift.config.base import Key, OneOrMore, SettingsBlock, Text
from rankshift.config.data import Dataset, LabelSource, Source, Space, TargetSettings
from rankshift.config.group_nouns import GROUP, GROUPS_OF_FORMATS, group_noun
from rankshift.config.models import KIND_KEYS, HeadSettings, ModelSettings, kind_of
from rankshift.config.recipes import Recipe, Tuning

SETTINGS_FORMAT = 1


class StudyInfo(SettingsBlock):
    name: Key = "study"  # of the MLflow experiment and the registered model
    title: Text | None = None
    synthetic: bool = False


class Leaks(SettingsBlock):
    action: Literal["warn", "exclude", "fail"] = "warn"
    distance: PositiveInt = 1


class Slurm(SettingsBlock):
    queue: Text | None = None
    account: Text | None = None
    cores: PositiveInt = 4
    memory: Text = "16GB"
    walltime: Text = "24:00:00"
    gpus: NonNegativeInt = 1
    directives: OneOrMore[Text] = ()
    prologue: OneOrMore[Text] = ()
    host: Text = "127.0.0.1"  # this machine's address, as the compute nodes reach it


class Cluster(SettingsBlock):
    workers: PositiveInt | None = None
    slurm: Slurm | None = None


class Settings(SettingsBlock):
    format: PositiveInt = SETTINGS_FORMAT
    study: StudyInfo = StudyInfo()
    datasets: dict[Key, Dataset] = Field(min_length=1)
    label_sources: dict[Key, LabelSource] = Field(default_factory=dict)
    label_spaces: dict[Key, Space] = Field(default_factory=dict)
    sources: dict[Key, Source] = Field(default_factory=dict)
    targets: dict[Key, TargetSettings] = Field(min_length=1)
    recipes: dict[Key, Recipe] = Field(default_factory=dict)
    models: dict[Key, ModelSettings] = Field(min_length=1)
    heads: dict[Key, HeadSettings] = Field(default_factory=dict)
    folds: OneOrMore[Text] = ()  # by default all of each source's
    seeds: OneOrMore[NonNegativeInt] = Field((0,), min_length=1)
    analysis: AnalysisBlock = Field(default_factory=AnalysisBlock)
    leaks: Leaks = Leaks()
    tuning: Tuning = Tuning()
    cluster: Cluster = Cluster()

    @property
    def ranked(self) -> dict[str, ModelSettings | HeadSettings]:
        return {**self.models, **self.heads}

    @property
    def has_findings(self) -> bool:
        """Whether an item may have several findings. That holds for all of a study, or none."""
        used = self.labelled_datasets
        return any(dataset.findings for name, dataset in self.datasets.items() if name in used)

    @property
    def labelled_datasets(self) -> set[str]:
        """Those whose labels train or score a model."""
        names = {name for source in self.sources.values() for name in source.dataset}
        return names | {t.dataset for t in self.targets.values() if t.dataset and not t.unlabelled}

    @property
    def adapted(self) -> dict[str, str | None]:
        """The target that each adapted model is adapted to."""
        return {name: model.to for name, model in self.models.items() if model.adapt}

    @property
    def cohorts(self) -> dict[str, str]:
        """Datasets have the same patients if they are read from one path, are split alike, or are
        a head's and its encoder's."""
        sources = self.sources
        first: dict[str, str] = {}
        cohorts = {name: first.setdefault(e.path, name) for name, e in self.datasets.items()}
        related = [(name, rule.split_like) for name, rule in sources.items() if rule.split_like]
        related += [
            (self.source_of(name), self.source_of(head.encoder))
            for name, head in self.heads.items()
        ]
        for source, other in related:
            for dataset, partner in zip(
                sources[source].dataset, sources[other].dataset, strict=False
            ):
                cohorts[dataset] = cohorts[partner]
        return cohorts

    @property
    def space_names(self) -> list[str]:
        if self.analysis.spaces is not None:
            return list(self.analysis.spaces)
        used = [source.space for source in self.sources.values() if source.space]
        return list(dict.fromkeys([*self.label_spaces, *used]))

    @property
    def unlabelled_datasets(self) -> set[str]:
        """Those of which nothing needs the labels."""
        needed = self.labelled_datasets | {n for m in self.models.values() for n in m.trained_on}
        return {t.dataset for t in self.targets.values() if t.dataset} - needed

    @property
    def group_noun(self) -> str:
        """What one group is, such as "patient"."""
        nouns = {
            group_noun(dataset.group or GROUPS_OF_FORMATS.get(dataset.format))
            if dataset.media != "video" or dataset.group or dataset.group_pattern
            else "video"
            for dataset in self.datasets.values()
        } - {GROUP}
        return self.analysis.group_name or (nouns.pop() if len(nouns) == 1 else GROUP)

    def kind_of(self, model: str) -> str:
        return kind_of(vars(self.models[model])) if model in self.models else "head"

    def takes(self, model: str, key: str) -> bool:
        """Whether the model's kind has a `source` or a `recipe`."""
        return model in self.heads or key in KIND_KEYS[self.kind_of(model)]

    def source_of(self, model: str) -> str:
        return self.ranked[model].source or next(iter(self.sources))

    def recipe_of(self, model: str) -> str | None:
        """None stands for the minimal recipe, in a study that declares none."""
        return self.ranked[model].recipe or next(iter(self.recipes), None)

    def block_of(self, model: str) -> str:
        return "models" if model in self.models else "heads"
