"""The kinds of question that models are scored on. `protocol.py` says what a new one needs."""

from rankshift.analysis.tasks.classes.task import ClassTask
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.tasks.yes_no.task import YesNoTask

# By `TargetView.task`. A task may build on the views of those before it.
TASKS: dict[str, Task] = {"classes": ClassTask(), "yes_no": YesNoTask()}
ALL_FORMULAS = {name: f for task in TASKS.values() for name, f in task.formulas.items()}
