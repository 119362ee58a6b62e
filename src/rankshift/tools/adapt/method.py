"""What an adapter of several findings does, in a sentence, for `adapt` and for studies."""

from rankshift.analysis.adapting.adapter import FindingsAdapter
from rankshift.report.words import count, listing


def by_finding(adapter: FindingsAdapter) -> str:
    kept = [part for part in adapter.parts if part.method == "plain"]
    total, models = len(adapter.parts), adapter.models
    which = f"{total - len(kept)} of the {total} findings" if kept else "each finding"
    using = listing(models) if len(models) <= 3 else count(len(models), "model")
    rest = f" The rest stay as {kept[0].models[0]} has them." if kept else ""
    return f"It fits weights and a threshold to {which}, and uses {using}.{rest}"
