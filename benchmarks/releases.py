"""The source of an earlier release, taken from the git history, to measure today's beside."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMITS = {"0.1.0": "de8656b", "0.2.0": "c73e82e"}


def unpack(version: str, folder: Path) -> Path:
    """Put the release's files into `folder`, and return its `src`, for PYTHONPATH."""
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", COMMITS[version]], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive, check=True)
    return folder / "src"
