"""What is installed, from the packages' metadata, and where this copy of rankshift came from.

Its bare name must never reach pip: the project of that name on a package index is not ours.
"""

import json
import platform
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from rankshift import __version__
from rankshift.errors import InputError, NotInstalled

FULL, LIGHT = "rankshift", "rankshift-light"  # the two distributions, which hold the same code
LIGHT_FOLDER = "light"  # in the repository
VIDEO_DECODER = "av>=14,<19"
EXTRAS = {
    "huggingface": ("an `hf:` backbone", ("transformers",)),
    "onnx": ("writing an ONNX file", ("onnx", "onnxscript", "onnxruntime")),
}
PACKAGES = {
    "training": ("torch", "torchvision", "timm", "numpy", "pillow", "av"),
    "studies": ("mlflow", "dvc", "distributed"),
    "extras": ("transformers", "onnx", "onnxscript", "onnxruntime"),
}


@dataclass(frozen=True)
class InstallSource:
    """A repository, archive or folder that pip can install."""

    url: str  # without credentials
    editable: bool = False

    @property
    def path(self) -> Path | None:
        """Its file or folder, if it lies on this machine."""
        parts = urlsplit(self.url)
        return Path(unquote(parts.path.split("@")[0])) if parts.scheme.endswith("file") else None

    def requirement(self, extras: Sequence[str] = ()) -> str:
        return f"{FULL}{_in_brackets(extras)} @ {self.url}"

    def pip_arguments(self, extras: Sequence[str] = ()) -> list[str]:
        if self.url.startswith("file:") and "#" not in self.url:
            return ["--editable"] * self.editable + [f"{self.path}{_in_brackets(extras)}"]
        return [self.requirement(extras)]


def _in_brackets(extras: Sequence[str]) -> str:
    return f"[{','.join(extras)}]" if extras else ""


def is_light() -> bool:
    """Whether only the commands on files have their libraries."""
    return not _is_installed(FULL) and _is_installed(LIGHT)


def _is_installed(distribution: str) -> bool:
    try:
        metadata.distribution(distribution)
    except metadata.PackageNotFoundError:
        return False
    return True


def installed_source(distribution: str = FULL) -> InstallSource | None:
    """From the installer's record (PEP 610). None without one, or if a local source is gone."""
    if not (text := metadata.distribution(distribution).read_text("direct_url.json")):
        return None
    record = json.loads(text)
    parts = urlsplit(record["url"])
    user, _, host = parts.netloc.rpartition("@")
    # A token may stand in the login or in the query. `git` is the account that everyone uses.
    url = f"{parts.scheme}://{'git@' if user == 'git' else ''}{host}{parts.path}"
    if repository := record.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    source = InstallSource(url, record.get("dir_info", {}).get("editable", False))
    return source if source.path is None or source.path.exists() else None


def install_command(extra: str) -> str:
    """The command that adds an extra: from the same source, or else as the extra's packages."""
    if (source := installed_source()) is None:
        declared = (line.partition(";") for line in metadata.requires(FULL) or ())
        arguments = [package.strip() for package, _, marker in declared if extra in marker]
    else:
        arguments = source.pip_arguments([extra])
    return shlex.join(["pip", "install", *arguments])


def require_full_install(purpose: str) -> None:
    """Raises NotInstalled, with the commands that get it, if this is the light install."""
    if not is_light():
        return
    # Both own the same files, so removing the light one later would break the full one.
    command = f"pip uninstall --yes {LIGHT} && pip install"
    if source := _source_of_full():
        fix = f"Run: {command} {shlex.join(source.pip_arguments())}"
    else:
        fix = f"In a clone of rankshift, run: {command} ."
    raise NotInstalled(
        f"{purpose} needs the full install, with PyTorch, MLflow and DVC (about 7 GB), "
        f"and this is the light one\n  {fix}"
    )


def require_video_decoder() -> None:
    """The light install leaves PyAV out, as its FFmpeg would add a sixth to the size."""
    if find_spec("av") is None:
        raise NotInstalled(
            "reading a video needs the package av, which is not installed\n"
            f"  Run: pip install '{VIDEO_DECODER}'"
        )


def _source_of_full() -> InstallSource | None:
    """The repository that the light install came from. Its wheel leads to none."""
    if (light := installed_source(LIGHT)) is not None:
        for ending in (f"#subdirectory={LIGHT_FOLDER}", f"/{LIGHT_FOLDER}"):
            if (url := light.url.rstrip("/")).endswith(ending):
                return InstallSource(url.removesuffix(ending))
    return None


def require_extra(extra: Literal["huggingface", "onnx"]) -> None:
    """Raises InputError, with the install command, unless the extra's packages are installed."""
    purpose, packages = EXTRAS[extra]
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"{purpose} needs the package {missing[0]}, which is not installed\n"
            f"  Run: {install_command(extra)}"
        )


def describe_installation() -> dict[str, str]:
    """A line of text for each subject."""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    lines = {"rankshift": f"{__version__}{' (light)' * is_light()}, on {system}"}
    lines |= {purpose: ", ".join(map(_with_version, names)) for purpose, names in PACKAGES.items()}
    lines["studies"] += ", git" if shutil.which("git") else ", no git"
    return lines


def _with_version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"
