"""The owner of an output folder, through which every command writes.

It records what each command wrote, and replaces or removes only that. Results are written aside
and moved in at the end, so a failure leaves the earlier ones as they were.
"""

import csv
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from rankshift.errors import Faults, InputError, option
from rankshift.files import check_format, file_hash, read_json, write_json, write_text
from rankshift.progress import say

RECORDS = ".rankshift-output"
RECORD_FORMAT = 1
RELEASE_LIST = ".saved.json"  # of the figures and tables that a release saved beside its report
# A study's run, or `clean`, deletes what it doesn't know in these.
STUDY_FOLDERS = (
    "audit",
    "checkpoints",
    "manifests",
    "plan",
    "predictions",
    "reports",
    ".rankshift",
)

LooksOurs = Callable[[Path], bool]


@dataclass(frozen=True)
class Outputs:
    """The files that a command may write, besides a report's figures and tables.

    Each name comes with a test of whether a release wrote such a file, as they kept no record.
    The first file is always written, and marks such a folder.
    """

    command: str
    files: Mapping[str, LooksOurs]


def has_header(columns: Sequence[str]) -> LooksOurs:
    """A CSV file with these columns, or with the first of them: later releases append some."""

    def test(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            header = next(csv.reader([stream.readline(100_000).strip()]))
        return len(header) > 1 and header == list(columns[: len(header)])

    return test


def has_text(mark: str) -> LooksOurs:
    def test(path: Path) -> bool:
        with path.open("rb") as stream:  # A page may hold thousands of images, a line each.
            return any(mark.encode() in line for line in stream)

    return test


def with_report(tables: Mapping[str, Sequence[str]]) -> dict[str, LooksOurs]:
    """For `Outputs`: a CSV file for each of these tables and columns, and the page."""
    files = {f"{name}.csv": has_header(columns) for name, columns in tables.items()}
    return files | {"report.html": has_text("<footer>Made with rankshift")}


class OutputFolder:
    """Make it before any work: it raises InputError if writing would harm a file.

    `inputs` are what the command reads, as they were given.
    """

    def __init__(self, path: Path | str, outputs: Outputs, inputs: Sequence[object] = ()) -> None:
        self.path, self.outputs = Path(path), outputs
        self.inputs = set(paths_among(inputs))
        self.record = self.path / RECORDS / f"{outputs.command}.json"
        self._check_place()
        self._check(outputs.files, self._written())

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields an empty folder, whose files replace the earlier results at the end."""
        self.record.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.record.with_suffix(".lock")):
            staging = self.record.with_suffix(".partial")
            shutil.rmtree(staging, ignore_errors=True)  # of a run that was killed
            staging.mkdir()
            try:
                yield staging
                self._deliver(staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _deliver(self, staging: Path) -> None:
        new, old = _hashes(staging), self._written()
        if old and not self.record.exists():  # nor, perhaps, a list of its figures and tables
            old |= {n: [file_hash(self.path / n)] for n in new if "/" in n and self._has(n)}
        self._check(new, old)
        if not self.record.exists():
            self._set_aside([n for n in old if file_hash(self.path / n) not in new.get(n, ())])
        # Until all is moved, either version of a file is ours.
        _write_record(self.record, {n: old.get(n, []) + new.get(n, []) for n in old | new})
        for name in old.keys() - new.keys():
            (self.path / name).unlink(missing_ok=True)
            if (parent := (self.path / name).parent) != self.path:
                with suppress(OSError):  # if it holds more
                    parent.rmdir()
        _keep_images_out_of_git(staging, self.path)
        for name in new:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging / name, self.path / name)
        _write_record(self.record, new)

    def _written(self) -> dict[str, list[str]]:
        """The files of this command that are still there, with the hashes that they may have."""
        if self.record.exists():
            files = _read_record(self.record)
            return {name: files[name] for name in files if self._has(name)}
        return {name: [file_hash(self.path / name)] for name in self._of_a_release()}

    def _of_a_release(self) -> list[str]:
        found = [
            name
            for name, looks_ours in self.outputs.files.items()
            if self._has(name) and looks_ours(self.path / name) and not self._other_writer(name)
        ]
        if next(iter(self.outputs.files)) not in found:
            return []
        if "report.html" in found and (listed := self.path / RELEASE_LIST).is_file():
            found += [n for n in (*_read_record(listed), listed.name) if self._has(n)]
        return found

    def _has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def _set_aside(self, names: Sequence[str]) -> None:
        """Without a record, nothing tells whether someone has edited these."""
        if names:
            kept = Path(tempfile.mkdtemp(prefix="earlier-", dir=self.record.parent))
            for name in names:
                (kept / name).parent.mkdir(exist_ok=True)
                shutil.move(self.path / name, kept / name)
            say(f"The earlier results had no checksums, so they are kept in {kept}")

    def _other_writer(self, name: str) -> str | None:
        others = (file for file in self.record.parent.glob("[!.]*.json") if file != self.record)
        return next((file.stem.split()[0] for file in others if name in _read_record(file)), None)

    def _check_place(self) -> None:
        folder, fix = self.path.resolve(), f"Give another {option('--out')}."
        for place in (folder, *folder.parents):
            if place.is_file():
                raise InputError(f"{self.path} can't be a folder, as a file is in the way\n  {fix}")
            is_study = all((place.parent / name).is_file() for name in ("params.yaml", "dvc.yaml"))
            if place.name in STUDY_FOLDERS and is_study and (place.parent / "mlruns").is_dir():
                raise InputError(
                    f"{self.path} lies in the study's {place.name}/, which a run rewrites\n  {fix}"
                )

    def _check(self, names: Iterable[str], written: Mapping[str, Sequence[str]]) -> None:
        faults, fix = Faults(), f"Move it away, or give another {option('--out')}."
        for name in dict.fromkeys([*names, *written]):
            file = self.path / name
            if file.resolve() in self.inputs:
                faults.add(f"{file} is an input, and the results would replace it\n  {fix}")
            elif file.parent.resolve() in self.inputs:
                cause = "is an input, and the results would be written into it"
                faults.add(f"{file.parent} {cause}\n  Give another {option('--out')}.")
            elif file.parent.is_file():
                faults.add(f"{file.parent} is a file, where the results need a folder\n  {fix}")
            elif name in written:
                if file_hash(file) not in written[name]:
                    faults.add(f"{file} was edited after rankshift wrote it\n  {fix}")
            elif file.exists() or file.is_symlink():
                other = self._other_writer(name)
                cause = f"is a result of `{other}`" if other else "was not written by this command"
                faults.add(f"{file} {cause}, and the results would replace it\n  {fix}")
        faults.raise_any()


def output_file(
    path: Path, command: str, inputs: Sequence[object] = (), looks_ours: LooksOurs | None = None
) -> OutputFolder:
    """For a command that writes the one file `path`. Its other files in that folder stay."""
    files = {path.name: looks_ours or (lambda _: False)}
    return OutputFolder(path.parent, Outputs(f"{command} {path.name}", files), inputs)


def holds_results(folder: Path) -> bool:
    """Whether a command wrote its results there, as opposed to one file, such as predictions."""
    if any(" " not in record.stem for record in (folder / RECORDS).glob("*.json")):
        return True
    page = folder / "report.html"
    return page.is_file() and with_report({})[page.name](page)


def record_contents(folder: Path) -> None:
    """For a study's reports, which DVC deletes whole: notes what may go."""
    _write_record(folder / RECORDS / "run.json", _hashes(folder))


def check_disposable(folder: Path) -> None:
    """Raises InputError if someone has added or edited a file since `record_contents`."""
    if not (record := folder / RECORDS / "run.json").exists():
        return
    faults, written = Faults(), _read_record(record)
    for name, hashes in _hashes(folder).items():
        # File managers and editors leave such files.
        is_litter = any(part.startswith((".", "~$", "Thumbs.db")) for part in name.split("/"))
        if hashes != written.get(name) and not is_litter:
            cause = "was edited" if name in written else "was not written by rankshift"
            faults.add(
                f"{folder.name}/{name} {cause}, and a run rewrites {folder.name}/\n"
                "  Move it out of there, or delete it."
            )
    faults.raise_any()


def paths_among(given: object) -> Iterator[Path]:
    """In any nest of lists and mappings, which may also hold data frames."""
    if isinstance(given, Path | str):
        yield Path(given).resolve()
    elif isinstance(given, Mapping | list | tuple):
        for inner in given.values() if isinstance(given, Mapping) else given:
            yield from paths_among(inner)


def _keep_images_out_of_git(staging: Path, folder: Path) -> None:
    """A .gitignore that is there already is its owner's, and stays as it is."""
    shows_images = has_text("data:image/jpeg")
    if any(map(shows_images, staging.glob("*.html"))) and not (folder / ".gitignore").exists():
        pages = "/report.html\n/label.html\n/review.html\n"
        write_text(folder / ".gitignore", f"# These show patients' images.\n{pages}")


def _hashes(folder: Path) -> dict[str, list[str]]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): [file_hash(file)] for file in files}


def _write_record(path: Path, files: Mapping[str, Sequence[str]]) -> None:
    write_json(path, {"format": RECORD_FORMAT, "files": files})


def _read_record(path: Path) -> dict[str, list[str]]:
    """Each file's hashes. A release's list has names only."""
    try:
        stored = read_json(path)
        check_format(stored["format"], RECORD_FORMAT, path)
        listed = stored["files"]
        files = dict(listed) if isinstance(listed, dict) else {name: [] for name in listed}
        if any(PurePosixPath(name).is_absolute() or ".." in name.split("/") for name in files):
            raise ValueError(path)
        return files
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged\n  Delete it, and run again.") from None
