"""`rankshift init`: a new study folder, with git and DVC ready."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

import yaml

from rankshift.errors import InputError, StageError, suggest
from rankshift.files import write_text
from rankshift.pipeline.commands.repro import dvc

PRESETS = resources.files("rankshift.config") / "presets"
TEMPLATES = resources.files("rankshift.pipeline") / "templates"
# By the name in a study. The templates have other names, so that git and DVC ignore them.
FILES = {"dvc.yaml": "stages.yaml", ".gitignore": "gitignore.txt", ".dvcignore": "dvcignore.txt"}
DVC_FILES = {".dvc/config": "dvc-config.txt", ".dvc/plots/lines.json": "lines.json"}


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in PRESETS.iterdir())


def create_study(folder: Path, preset: str, data: Mapping[str, Path]) -> dict[str, str]:
    """Makes a study, with `data` as paths by dataset. Returns the paths that don't exist yet."""
    if preset not in preset_names():
        raise InputError(f"there is no preset '{preset}'\n  {suggest(preset, preset_names())}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder\n  Choose a new name.")
    if shutil.which("git") is None:
        raise StageError("git is not installed, and DVC needs it\n  Install git.")
    params = _with_paths((PRESETS / f"{preset}.yaml").read_text(encoding="utf-8"), data, preset)
    existed, folder = folder.exists(), folder.resolve()
    try:
        _fill(folder, params, demo_data=preset == "demo")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise
    paths = {name: entry["path"] for name, entry in yaml.safe_load(params)["datasets"].items()}
    return {name: path for name, path in paths.items() if not (folder / path).exists()}


def _with_paths(params: str, data: Mapping[str, Path], preset: str) -> str:
    """Edits the text, to keep its comments. Datasets that share a path move together."""
    datasets = yaml.safe_load(params)["datasets"]
    for name, path in data.items():
        if name not in datasets:
            hint = suggest(name, datasets)
            raise InputError(f"--data: {preset} has no dataset '{name}'\n  {hint}")
        if not path.exists():
            raise InputError(f"--data: {path} does not exist\n  Check the path.")
        quoted = json.dumps(path.resolve().as_posix(), ensure_ascii=False)
        pieces = re.split(rf"path: {re.escape(datasets[name]['path'])}(?=[,}}\s])", params)
        params = f"path: {quoted}".join(pieces)
    return params


def _fill(folder: Path, params: str, demo_data: bool) -> None:
    write_text(folder / "params.yaml", params)
    _copy(FILES, folder)
    write_text(folder / "mlruns" / ".gitignore", "*\n!.gitignore\n")
    if demo_data:
        from rankshift.datasets.demo import draw_demo

        draw_demo(folder / "data")
    else:
        write_text(folder / "data" / "README.txt", "DVC versions the datasets in this folder.\n")

    _git(folder, "init", "--quiet")
    failed = dvc(folder, "init", "--quiet")
    _copy(DVC_FILES, folder)
    if failed or dvc(folder, "add", "--quiet", "data"):
        raise StageError(f"DVC could not set up {folder}\n  See its message above.")
    # `dvc exp` needs a first commit, and a git identity for its commits.
    for key, default in (("user.name", "rankshift"), ("user.email", "rankshift@localhost")):
        if not _git(folder, "config", "--default", "", key):
            _git(folder, "config", key, default)
    _git(folder, "add", "--all")
    _git(folder, "commit", "--quiet", "--message", "Start the study")


def _copy(files: Mapping[str, str], folder: Path) -> None:
    for name, template in files.items():
        write_text(folder / name, (TEMPLATES / template).read_text(encoding="utf-8"))


def _git(folder: Path, *arguments: str) -> str:
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise StageError(f"git {arguments[0]} failed in {folder}\n  {result.stderr.strip()}")
    return result.stdout.strip()
