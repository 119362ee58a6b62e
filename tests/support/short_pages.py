"""Reports with one metric per label space, where the page is not a test's subject.

A report holds every section once per metric, which is most of a small analysis' time. The tables
beside it keep all metrics. With the variable ALL_VIEWS set, so does the page.
"""

import os
from dataclasses import replace
from unittest import mock

ALL_VIEWS = "RANKSHIFT_TEST_ALL_VIEWS"


def short_pages():
    """A patch, to be entered or started."""
    from rankshift.report import ranking

    whole = ranking.leading_view

    def leading_view(results, *arguments):
        if not os.environ.get(ALL_VIEWS):
            by_space = results.scores.groupby("space")["metric"].unique()
            kept = {results.metric if results.metric in its else its[0] for its in by_space}
            results = replace(results, metrics=tuple(m for m in results.metrics if m in kept))
        return whole(results, *arguments)

    return mock.patch.object(ranking, "leading_view", leading_view)
