"""`apply`: an adapter's decisions for later predictions of the same models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from pydantic import SkipValidation

from rankshift.analysis.evidence import Evidence
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, comma_list, option
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import UnlabelledSettings
from rankshift.options import option_model
from rankshift.output import OutputFolder, output_file
from rankshift.predictions.adapted import ADAPTER_FILE
from rankshift.progress import warn
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import write_table
from rankshift.tools.adapt.saved import ModelForm, SavedAdapter
from rankshift.tools.apply.options import ApplyOptions
from rankshift.tools.choose.pool import Pool, make_pool
from rankshift.tools.choose.reading import SITE, named_as
from rankshift.tools.skeleton import keyword_function


@option_model
class LaterSettings(UnlabelledSettings):
    """With what an adapter remembers."""

    saved: SkipValidation[SavedAdapter]

    @cached_property
    def space(self) -> LabelSpace | None:
        return self.saved.space.space if self.saved.space else None

    @property
    def known_classes(self) -> Sequence[str]:
        """A few items need not show every class of models that give only labels."""
        forms = self.saved.models.values()
        if not all(form.labels_only for form in forms):
            return ()
        return sorted({name for form in forms for name in form.classes})


def run(options: ApplyOptions) -> pd.DataFrame:
    """Gives later predictions the decisions of an adapter, as a table of `item` and `label`.

        decisions = rankshift.apply("adapted", "later-predictions")

    Raises InputError if the models or their classes are not those that were adapted.
    """
    saved = SavedAdapter.read(options.adapter)
    paths = options.probabilities, options.out
    if (
        options.out
        and options.probabilities
        and len({path.resolve() for path in paths if path}) < 2
    ):
        raise InputError(f"{option('--probabilities')} is {option('--out')}\n  Name two files.")
    outputs = [_output(path, options) if path else None for path in paths]
    pool = _read(saved, options)
    tables = saved.tables(pool, saved.probabilities(pool))
    for path, output, table in zip(paths, outputs, tables, strict=True):
        if path and output:
            with output.writing() as staging:
                write_table(table, staging / path.name)
    return tables[1]


def _output(path: Path, options: ApplyOptions) -> OutputFolder:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} would be a CSV file\n  Give a name that ends in .csv.")
    inputs = replace(options, adapter=options.adapter / ADAPTER_FILE).inputs()
    return output_file(path, "apply", [*inputs, *[options.adapter] * options.adapter.is_file()])


def _read(saved: SavedAdapter, options: ApplyOptions) -> Pool:
    """The adapter's models, in its classes."""
    columns = {**saved.columns, **({"scores": options.scores} if options.scores else {})}
    settings = LaterSettings(saved=saved, models=options.models, **columns)
    evidence = gather_evidence({SITE: (options.items, options.predictions)}, settings).evidence
    evidence = _with_the_adapters_names(evidence, saved, options.model)
    findings = saved.classes.read if saved.of_findings else ()
    pool = make_pool(evidence, SITE, Options(finding=findings), settings.space)
    if lacking := [model for model in saved.adapter.models if model not in pool.models]:
        fix = "Give the predictions of the models that were adapted, under the same names."
        if len(pool.models) == len(saved.adapter.models) == 1:
            fix += f" If this is that model, add {option('--model', lacking[0])}."
        raise InputError(
            f"the adapter needs {comma_list(lacking)}, and the predictions are of "
            f"{comma_list(pool.models)}\n  {fix}"
        )
    changes = (_changes(pool, model, saved, bool(options.scores)) for model in saved.adapter.models)
    if faults := [fault for some in changes for fault in some]:
        raise InputError(*faults[:3])
    for warning in dict.fromkeys(evidence.warnings):
        warn(warning)
    if others := [model for model in pool.models if model not in saved.models]:
        warn(f"The adapter doesn't know {comma_list(others)}, and doesn't use them.")
    return replace(pool, view=replace(pool.view, classes=saved.classes.read))


def _with_the_adapters_names(
    evidence: Evidence, saved: SavedAdapter, model: str | None
) -> Evidence:
    if model is None:
        return named_as(evidence, list(saved.models))
    if len(evidence.models) > 1:
        raise InputError(
            f"{option('--model')} names one model, and there are {len(evidence.models)}\n"
            f"  Pair files with models by {option('--models')}."
        )
    return named_as(evidence, [model], lone_ones_too=True)


def _changes(pool: Pool, model: str, saved: SavedAdapter, is_kind_given: bool) -> Iterator[str]:
    then, now = saved.models[model], ModelForm.of(pool, model)
    fix = "Give its predictions as they were adapted, or adapt again."
    # One stray number, such as a total, makes a file read as logits, and would move every decision.
    if now.kind != then.kind and (now.labels_only or then.labels_only or not is_kind_given):
        if not (now.labels_only or then.labels_only):
            fix = f"Look for a stray number. If the scores are right, give {option('--scores')}."
        yield f"{model} gave {then.kind}, and now {now.kind}\n  {fix}"
        return
    if now.runs != then.runs:
        yield f"{model} had {then.runs} run(s), as folds or seeds, and now {now.runs}\n  {fix}"
    allowed = (*then.classes, *saved.classes.read) if then.labels_only else then.classes
    new = [name for name in now.classes if name_key(name) not in map(name_key, allowed)]
    lost = [name for name in then.classes if name_key(name) not in map(name_key, now.classes)]
    if new:
        yield f"{model} has the class {comma_list(new)}, which the adapter lacks\n  {fix}"
    elif lost and not then.labels_only:
        yield f"{model} lacks the class {comma_list(lost)}, which it had\n  {fix}"


apply = keyword_function("apply", ApplyOptions, run, run, pd.DataFrame)
