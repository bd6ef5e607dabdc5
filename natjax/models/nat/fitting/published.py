"""NATs found as Xiang and Wang find them: by compressing the table estimated from the data."""

from collections.abc import Sequence
from dataclasses import dataclass

from natjax.data.records import Records
from natjax.models.learning import Fit, Objective, Task
from natjax.models.nat import pci
from natjax.models.nat.fitting.hunches import lowest_first
from natjax.models.nat.fitting.learner import NATLearner
from natjax.models.nat.fitting.trials import Steps, TreeSearch, Trial

_ROW_WEIGHT = 100


@dataclass(frozen=True)
class CompressingLearner(NATLearner):
    """Fits the trees nearest to the table's PCI pattern, each row of the table counting alike.

    As in the paper, a variable's inactive state is its first, unless the user has named another.
    """

    def least_parameters(self, shape: Sequence[int]) -> int | None:
        return super().least_parameters(shape) if len(shape) <= pci.MAX_SEARCHED_LEAVES else None

    def fit(self, tasks: Sequence[Task], objective: Objective) -> list[Fit | None]:
        fits = super().fit(tasks, objective)
        return [
            fit and Fit(fit.model, fit.model.data_length(task.records))
            for fit, task in zip(fits, tasks, strict=True)
        ]

    def search(self, task: Task, objective: Objective) -> TreeSearch:
        return _PatternSearch(task, objective)


class _PatternSearch(TreeSearch):
    def __init__(self, task: Task, objective: Objective) -> None:
        parents, counts = self.observed = task.records
        table = Records(parents, counts / counts.sum(axis=1, keepdims=True) * _ROW_WEIGHT)
        super().__init__(task._replace(records=table, keep=True), objective, direct=True)

    def run(self) -> Steps:
        *causes, effect = self.task.variables
        inactive = tuple(cause.inactive or 0 for cause in causes)
        order = lowest_first(tuple(range(effect.size)), effect.inactive or 0)
        yield from self.attempt([Trial(draft) for draft in self.recognised(self.observed, order, inactive)])
