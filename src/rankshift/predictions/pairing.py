"""Which model, fold and seed each prediction file belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import cast

from rankshift.columns.options import SCORE_KINDS
from rankshift.config.base import ScoreKind
from rankshift.errors import Faults, InputError, suggest
from rankshift.options import TableSource
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables import Table

FILLER = frozenset(
    (
        *("val", "valid", "validation", "test", "testing", "dev", "eval", "evaluation", "set"),
        *("predicted", "prediction", "predictions", "pred", "preds", "dataset", "data", "excel"),
        *("results", "result", "scores", "probs", "probabilities", "output", "submission"),
        *("testset", "valset", "testdata"),
    )
)
DECLARED = ("file", "model", "target", "fold", "seed", "repeat", "scores", "title", "parameters")
FilesByTarget = Mapping[str, Mapping[Path, str]]  # each with the name that it gives its model
_WORD = re.compile(r"([\s_.-]*)([^\s_.-]+)")


@dataclass(frozen=True)
class PredictionFile:
    """One file or data frame of predictions."""

    target: str
    source: TableSource
    model: str
    fold: str = ""
    seed: str = ""
    repeat: bool = False
    kind: ScoreKind | None = None
    title: str | None = None
    parameters: int | None = None
    optional: bool = False  # a fault leaves it out, and stops nothing
    is_truth: bool = False  # it was also given as its target's truth
    is_found: bool = False  # in a folder, and declared nowhere
    column: str | None = None  # the model's, in a table with a column per model

    @property
    def key(self) -> tuple[str, ...]:
        """Tells one run from any other."""
        return self.target, self.place, self.model, self.fold, self.seed

    @property
    def place(self) -> str:
        """What messages call it."""
        if isinstance(self.source, Table):
            return str(self.source.path)
        is_path = isinstance(self.source, Path | str)
        return str(self.source) if is_path else f"the predictions of {self.model} for {self.target}"


def _words(name: str) -> list[str]:
    return [word[2].casefold() for word in _WORD.finditer(name)]


def _key(stem: str, filler: frozenset[str]) -> str:
    return "".join(word for word in _words(stem) if word not in filler)


def _model_name(stems: Sequence[str], filler: frozenset[str]) -> str:
    """The first stem without the filler that ends it, and without any that the others lack."""
    shared = set.intersection(*(set(_words(stem)) for stem in stems))
    kept = [w for w in _WORD.finditer(stems[0]) if w[2].casefold() not in filler - shared]
    while kept and kept[-1][2].casefold() in filler:
        kept.pop()
    return "".join(w[0] if index else w[2] for index, w in enumerate(kept)) or stems[0]


def pair_files(files: FilesByTarget) -> list[PredictionFile]:
    """Names a model after its files, one per target, that differ only in filler words, letter
    case and separators. A name that is the same on all targets stays as it is."""
    waiting = [(target, path) for target, paths in files.items() for path in paths]
    models: list[tuple[str, list[tuple[str, Path]]]] = []
    # From strict to loose; the last pass also takes models that some targets lack.
    passes = [(False, False, True)] * (len(files) > 1) + [(True, False, True), (True, True, False)]
    for loose, without_target, complete in passes:
        filler = {t: FILLER.union(_words(t)) if without_target else FILLER for t in files}
        alike: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for target, path in waiting:
            name = files[target][path]
            alike[_key(name, filler[target]) if loose else name].append((target, path))
        for key, members in alike.items():
            targets = {target for target, _ in members}
            if len(targets) == len(members) and (len(targets) == len(files) or not complete):
                stems = [files[target][path] for target, path in members]
                models.append(
                    (_model_name(stems, filler[members[0][0]]) if loose else key, members)
                )
                waiting = [member for member in waiting if member not in members]
    by_stem: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for target, path in waiting:
        by_stem[files[target][path]].append((target, path))
    models += by_stem.items()
    taken = Counter(name for name, _ in models)
    entries = [
        PredictionFile(
            target,
            path,
            name if taken[name] == 1 else files[members[0][0]][members[0][1]],
            is_found=True,
        )
        for name, members in models
        for target, path in members
    ]
    return sorted(entries, key=lambda entry: entry.model.casefold())


def declared_files(table: Table, files: FilesByTarget) -> list[PredictionFile]:
    """The files that a table of models names; the others are paired by their names."""
    columns = {name: table.find(name) for name in DECLARED}
    table.column("file"), table.column("model")
    faults = Faults()
    for column in set(table.columns) - set(columns.values()):
        # Notes are welcome, but a misspelt `seed` would change the scores unnoticed.
        if near := get_close_matches(column.casefold(), DECLARED, n=1, cutoff=0.7):
            faults.add(f"{table.path}: unknown column '{column}'\n  Did you mean '{near[0]}'?")
    repeats = table.flags(["repeat"])[:, 0] if columns["repeat"] else [False] * len(table)
    entries: dict[tuple[str, Path], PredictionFile] = {}
    for (number, cells), repeat in zip(table.frame.iterrows(), repeats, strict=True):
        row = {name: cells[column] if column else "" for name, column in columns.items()}
        where = f"{table.path}, row {number}"
        with faults.collect():
            for target, path in _named_files(where, row, files):
                if (target, path) in entries:
                    raise InputError(f"{where}: {path} is listed twice\n  Keep one of its rows.")
                entries[target, path] = _entry(where, row, bool(repeat), target, path)
    faults.raise_any()
    rest = {
        target: {path: name for path, name in named.items() if (target, path) not in entries}
        for target, named in files.items()
    }
    return [*entries.values(), *pair_files(rest)]


def _named_files(
    where: str, row: Mapping[str, str], files: FilesByTarget
) -> list[tuple[str, Path]]:
    if row["target"] and row["target"] not in files:
        raise InputError(
            f"{where}: unknown target '{row['target']}'\n  {suggest(row['target'], files)}"
        )
    given = Path(row["file"].replace("\\", "/"))
    offered = [
        (t, path) for t, paths in files.items() if row["target"] in ("", t) for path in paths
    ]
    matches = [
        (target, path)
        for target, path in offered
        if path.resolve() == given.resolve()
        or path.absolute().parts[-len(given.parts) :] == given.parts
        or files[target][path] == row["file"]
    ]
    if not matches:
        advice = suggest(given.name, [path.name for _, path in offered])
        raise InputError(f"{where}: '{row['file']}' is not among the predictions\n  {advice}")
    return matches


def _entry(
    where: str, row: Mapping[str, str], repeat: bool, target: str, path: Path
) -> PredictionFile:
    kind = row["scores"].casefold()
    fold, seed, count = (
        without_zero_fraction(row[name]) for name in ("fold", "seed", "parameters")
    )
    if re.fullmatch(r"[0-9]{1,3}([,.\s][0-9]{3}){2,}", count):
        count = re.sub(r"[,.\s]", "", count)
    if not row["model"]:
        raise InputError(f"{where}: column 'model' is empty\n  Name the file's model.")
    if kind not in ("", *SCORE_KINDS):
        raise InputError(
            f"{where}: unknown kind of scores '{kind}'\n  {suggest(kind, SCORE_KINDS)}"
        )
    if not re.fullmatch(r"[0-9]{0,18}", count):
        raise InputError(f"{where}: '{count}' is no count of parameters\n  Give digits alone.")
    return PredictionFile(
        target=target,
        source=path,
        model=row["model"],
        fold=fold,
        seed=seed,
        repeat=repeat,
        kind=cast(ScoreKind, kind) if kind else None,
        title=row["title"] or None,
        parameters=int(count) if count else None,
    )
