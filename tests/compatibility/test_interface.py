"""A program written against a release keeps working in every later one."""

from pathlib import Path

import pytest
from compatibility.interface import PARTS

from rankshift import __version__

RELEASES = sorted(Path(__file__).parent.glob("interface-*.txt"))
REQUIRED = " is required"


def test_every_release_is_listed():
    names = {f"interface-{version}.txt" for version in ("0.1.0", "0.2.0", __version__)}
    assert names <= {path.name for path in RELEASES}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_all_that_was_released_still_exists_and_nothing_more_is_required(release, part):
    released = {line for line in release.read_text().splitlines() if line.startswith(part)}
    current = set(PARTS[part]())
    assert released
    assert {line for line in released - current if not line.endswith(REQUIRED)} == set()
    # A new command or block may require what it likes.
    newly_required = {line for line in current - released if line.endswith(REQUIRED)}
    owners = {line: line.removesuffix(REQUIRED).rpartition(" ")[0] for line in newly_required}
    assert {
        line
        for line, owner in owners.items()
        if any(old.startswith(owner.removesuffix(" argument") + " ") for old in released)
    } == set()
