"""What the tests on real data need not do each time."""

import os
import pickle
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

from rankshift.readers.tables import reading, workbook
from rankshift.stats import resampling


@cache
def _parsed(path):
    return pickle.dumps(workbook.read_workbook(path))


def _read_workbook(path):
    """The reference data never change, and the 18 teams' files take ten seconds to parse."""
    is_reference = path.is_relative_to(Path(os.environ["RANKSHIFT_REFERENCE_DATA"]).resolve())
    return pickle.loads(_parsed(path)) if is_reference else workbook.read_workbook(path)


@contextmanager
def less_repeated_work():
    """Parses each workbook once, and draws 8 subsets of each size.

    Those serve only the noise ceiling and the labelling budget, which are tested on generated
    data, and they would take most of the analysis' time.
    """
    with (
        mock.patch.object(reading, "read_workbook", _read_workbook),
        mock.patch.multiple(resampling, SUBSETS=8, SUBSETS_OF_MANY_GROUPS=8),
    ):
        yield
