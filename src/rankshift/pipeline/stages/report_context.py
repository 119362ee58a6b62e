"""What a study's report shows besides the ranking: methods, frames, leaks and raters."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from rankshift.analysis.results import Results
from rankshift.columns.marks import findings_of
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.datasets.splits import stable_random
from rankshift.pipeline.provenance import version_tags
from rankshift.pipeline.scoring import ScoredCell
from rankshift.pipeline.stages.aliases import aliases_section
from rankshift.pipeline.stages.audit import audited_pairs
from rankshift.pipeline.stages.development import of_study
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.predictions.stored import read_predictions
from rankshift.report.context import Context
from rankshift.tools.audit.audit import read_audit
from rankshift.tools.audit.sections import leaks_section
from rankshift.tools.raters.analysis import RaterResults, analyze_raters
from rankshift.tools.raters.sections import raters_section

FRAMES_PER_CLASS = 4


def study_context(
    study: PlannedStudy, workspace: Workspace, results: Results, raters: Mapping[str, RaterResults]
) -> Context:
    settings = study.settings
    splits = {split.name: split.items for pair in audited_pairs(study) for split in pair}

    def locate(split: str, item: str) -> Path | None:
        rows = splits[split]
        paths = rows.loc[(rows["item"] == item) & (rows["media"] == "image"), "path"]
        return Path(paths.iloc[0]) if len(paths) else None

    audit = read_audit(workspace.root / "audit")
    analysis, published = settings.analysis, settings.analysis.published
    images = _labelled_images(study)
    return Context(
        title=settings.study.title or settings.study.name,
        methods=_methods(study, workspace),
        frames=_frames(_in_classes(images, study), analysis.seed) if analysis.frames else {},
        images={
            name: dict(zip(t["item"], map(Path, t["path"]), strict=True))
            for name, t in images.items()
        },
        show_images=analysis.frames,
        published=published_comparison(published, results, raters) if published else None,
        sections=[
            leaks_section(audit, locate if analysis.frames else None),
            *(
                raters_section(tables, analysis.figures, dataset=name if len(raters) > 1 else "")
                for name, tables in raters.items()
            ),
            aliases_section(study, results),
        ],
        development=of_study(study, workspace, results.models["model"]),
        partial=bool(results.left_out),
        figures=analysis.figures,
    )


def rater_results(study: PlannedStudy, cells: Sequence[ScoredCell]) -> dict[str, RaterResults]:
    """For each dataset with several raters; models are compared with them on all test items."""
    parts = {(part.target, part.name): part for part in study.parts}
    by_dataset = {}
    for name, manifest in study.manifests.items():
        if len(manifest.raters) < 2:
            continue
        frame = manifest.frame.set_index("item")
        models = defaultdict(list)
        for cell in cells:
            predicted, classes = [], set(cell.document["classes"])
            for entry in cell.document["targets"]:
                if (parts[entry["name"], entry["part"]].items.frame["dataset"] == name).all():
                    stored = read_predictions(cell.fetch(entry["predictions"]))
                    scores = pd.DataFrame(stored.scores, list(stored.items), list(stored.classes))
                    predicted.append(scores.dropna().idxmax(axis=1))
                    classes.update(stored.classes)
            native = classes <= set(frame[list(manifest.raters)].stack())
            if predicted and native and not cell.document["repeat"]:
                labels = pd.concat(predicted)
                models[cell.document["model"]].append(labels[~labels.index.duplicated()])
        subsets = frame["split"] if (frame["split"] != "").any() else None
        ratings = frame[list(manifest.raters)]
        by_dataset[name] = analyze_raters(ratings, frame["group"], subsets, models)
    return by_dataset


def _labelled_images(study: PlannedStudy) -> dict[str, pd.DataFrame]:
    """Each target's labelled images, with their files in the column `path`."""
    images = {}
    for target in study.settings.targets:
        sets = [part.items for part in study.parts if part.target == target]
        items = pd.concat([items.frame.assign(path=items.files) for items in sets])
        images[target] = items[(items["media"] == "image") & (items["label"] != "")]
    return images


def _in_classes(images: Mapping[str, pd.DataFrame], study: PlannedStudy) -> dict[str, pd.DataFrame]:
    """With the first label space's names, as in the report's tables, and without other labels."""
    if study.settings.has_findings:
        return {target: _by_finding(items, study) for target, items in images.items()}
    mapped = dict(images)
    for target, items in images.items() if study.spaces else ():
        pairs = zip(items["label"], items["dataset"], strict=True)
        labels = [study.spaces[0].translate(*pair) for pair in pairs]
        mapped[target] = items.assign(label=labels).dropna(subset="label")
    return mapped


def _by_finding(items: pd.DataFrame, study: PlannedStudy) -> pd.DataFrame:
    """A row for each finding of each item, with that finding as its label."""
    space = next(iter(study.spaces), None)
    findings = space.classes if space else findings_of(items)
    rows, columns = (marks_in_space(items, findings, space) == 1).nonzero()
    return items.iloc[rows].assign(label=[findings[column] for column in columns])


def _frames(images: Mapping[str, pd.DataFrame], seed: int) -> dict[str, dict[str, list[Path]]]:
    frames: dict[str, dict[str, list[Path]]] = {}
    for target, items in images.items():
        shuffled = items.iloc[stable_random(items["item"], seed).argsort()]
        if len(shuffled):
            frames[target] = {
                str(label): [Path(path) for path in paths.head(FRAMES_PER_CLASS)]
                for label, paths in shuffled.groupby("label")["path"]
            }
    return frames


def _methods(study: PlannedStudy, workspace: Workspace) -> dict[str, dict[str, str]]:
    settings, store = study.settings, CellStore(workspace)
    dumped = settings.model_dump(mode="json", exclude_defaults=True)

    def describe_block(block: str) -> dict[str, str]:
        return {name: _inline(entry) for name, entry in dumped.get(block, {}).items()}

    recipes, trained = {}, defaultdict(set)
    for cell in study.cells:
        if cell.recipe is not None:
            name = settings.recipe_of(cell.model) or "minimal"
            if cell.recipe != settings.recipes.get(name, cell.recipe):  # tuned for this fold
                name += f", fold {cell.fold}"
            recipes[name] = _inline(cell.recipe.shown(settings.has_findings))
        if record := store.record(cell.fingerprint):
            for key, value in record["environment"].items():
                trained[_tag_title(key)].add(value)
            for key in ("device", "precision"):
                if record["outcome"][key]:
                    trained[key].add(record["outcome"][key])
    methods = {
        "Datasets": {
            name: f"{settings.datasets[name].format}, {len(manifest.frame):,} items, "
            f"content hash {manifest.hash}"
            for name, manifest in study.manifests.items()
        },
        "Sources": describe_block("sources"),
        "Targets": describe_block("targets"),
        "Label sources": describe_block("label_sources"),
        "Models": describe_block("models") | describe_block("heads"),
        "Ensembles and adapted models" if settings.adapted else "Ensembles": {
            cell.model: remarks
            for cell in study.cells
            if (remarks := " ".join(filter(None, map(cell.remark_on, settings.targets))))
        },
        "Recipes": recipes,
        "Study": {
            "folds": ", ".join(dict.fromkeys(cell.fold for cell in study.cells if cell.fold)),
            "seeds": ", ".join(map(str, settings.seeds)),
            "leaks": _inline(settings.leaks.model_dump()),
        },
        "Trained with": {key: ", ".join(sorted(values)) for key, values in trained.items()},
        "Analysed with": {_tag_title(k): v for k, v in version_tags(workspace.home).items()},
    }
    return {heading: entries for heading, entries in methods.items() if entries}


def _tag_title(tag: str) -> str:
    return tag.removeprefix("version.").replace("mlflow.source.git.", "git ")


def _inline(entry: Mapping[str, object]) -> str:
    shown = (
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in entry.items()
    )
    return ", ".join(shown) or "the defaults"


def published_comparison(
    name: str, results: Results, raters: Mapping[str, RaterResults]
) -> pd.DataFrame:
    """A paper's figures beside the study's. Each entry names a table, its rows and a column."""
    file = resources.files("rankshift.config") / "published" / f"{name}.yaml"
    tables = results.tables()
    if raters:
        tables.setdefault("kappa", next(iter(raters.values())).kappa)
    rows = [
        (entry["what"], str(entry["published"]), _study_value(entry, tables.get(entry["table"])))
        for entry in yaml.safe_load(file.read_text(encoding="utf-8"))
    ]
    return pd.DataFrame(rows, columns=["what", "published", "yours"])


def _study_value(entry: Mapping[str, Any], table: pd.DataFrame | None) -> str:
    if table is None:
        return "not in this study"
    for column, allowed in entry["rows"].items():
        table = table[table[column].isin(allowed if isinstance(allowed, list) else [allowed])]
    values = table[entry["column"]].dropna()
    if values.empty:
        return "not in this study"
    template = entry.get("shown", "{:.3f}")
    match entry.get("take", "mean"):
        case "text":
            return ", ".join(values)
        case "range":
            return f"{template.format(values.min())} to {template.format(values.max())}"
        case "margin":
            return f"{100 * values.iloc[0]:.2f} ± {100 * table['margin'].iloc[0]:.2f}"
        case "correlation":
            return f"{values.iloc[0]:.3f} (p = {table['p_t'].iloc[0]:.3g})"
        case take:
            return template.format(values.agg(take))
