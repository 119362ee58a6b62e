"""Whether any model on a target is shown to do better than a guess."""

from collections.abc import Collection, Sequence

from rankshift.analysis.facts import Guessing
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS


def beats_guessing(
    ranking: Ranking, in_space: Sequence[Ranking], barred: Collection[str] = ()
) -> bool:
    """Whether some model surely does. The decisions of `barred` models don't count."""
    on_target = {other.metric: other for other in in_space if other.target == ranking.target}
    return TASKS[ranking.view.task].beats_guessing(ranking, on_target, barred)


def note_guessing(tables: TableBuilder, ranking: Ranking, in_space: Sequence[Ranking]) -> None:
    if not beats_guessing(ranking, in_space):
        by = TASKS[ranking.view.task].chance_metric(ranking.formula)
        tables.caveat(
            Guessing(ranking.view.name, by and ranking.name_of(by), target=ranking.target)
        )
