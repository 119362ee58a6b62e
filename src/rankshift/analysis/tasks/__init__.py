"""The kinds of question that models are scored on. `protocol.py` says what a new one needs."""

from rankshift.analysis.tasks.classes.task import ClassTask
from rankshift.analysis.tasks.events.task import EventTask, StageTask
from rankshift.analysis.tasks.findings.task import FindingsTask
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.tasks.yes_no.task import YesNoTask

# By `TargetView.task`. A task may build on the views of those before it.
TASKS: dict[str, Task] = {
    "classes": ClassTask(),
    "yes_no": YesNoTask(),
    "findings": FindingsTask(),
    "events": EventTask(),
    "stages": StageTask(),
}
# Where tasks share a metric's name, this has the first one's formula.
ALL_FORMULAS = {
    name: next(other.formulas[name] for other in TASKS.values() if name in other.formulas)
    for task in TASKS.values()
    for name in task.formulas
}
