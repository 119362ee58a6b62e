"""What the name of a label space means, for a reader who has not met it."""

from collections.abc import Iterator

from rankshift.analysis.views import COMMON, NATIVE
from rankshift.report.findings import explain_findings
from rankshift.report.view import ReportView
from rankshift.report.words import capital, listing


def space_title(view: ReportView) -> str:
    """For the page's menu."""
    if view.is_of_videos:
        return f"{capital(view.task)} in videos"
    if view.is_yes_no:
        return f"Yes or no{view.within}"
    if view.space != view.base or (view.has_findings and view.within):
        return view.within.strip(" ()")
    return f"Sites' own ({NATIVE})" if view.space == NATIVE else view.space


def explain_space(view: ReportView) -> Iterator[str]:
    """A sentence, unless the view's space is one that the answer never names."""
    if view.has_findings:
        yield from explain_findings(view)
        return
    if view.is_yes_no or view.is_of_videos:
        return
    if view.base == NATIVE and f"{NATIVE} classes" not in view.within:
        return
    if view.base == NATIVE:
        yield f"“{NATIVE}” means each site's own classes, as its truth names them."
        return
    classes = listing(view.rows("class_counts")["label"].unique(), 10)
    whole = view.base.removesuffix(COMMON)
    if whole == view.base or whole not in view.results.spaces:
        meaning = "a set of classes into which each site's labels are mapped"
    else:
        meaning = f"the classes that the sites have in common, of {_whole(whole)}"
    yield f"“{view.base}” means {meaning}. Scored here: {classes}."


def _whole(space: str) -> str:
    if space == NATIVE:
        return f"their own (“{NATIVE}”)"
    return f"the set “{space}” into which their labels are mapped"
