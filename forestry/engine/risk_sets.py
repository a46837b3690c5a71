"""The one sweep over risk sets, behind log-rank scores, leaves, survival curves and Cox models."""

from forestry.engine.records import Target
from forestry.runtime.kernels import Array, step


@step
def sweep_risk_sets(target: Target, rows: Array, exposures: Array, at_risk: Array, hazards: Array) -> None:
    """For `rows`, which are in order of time: the exposure at risk at each one's time, and the hazard up to then.

    With the weights as `exposures`, that cumulative hazard is Nelson and Aalen's; times relative risks, Breslow's.
    """
    exposed = 0.0
    for i in range(len(rows) - 1, -1, -1):
        exposed += exposures[rows[i]]
        at_risk[i] = exposed
    hazard = 0.0
    start = 0
    while start < len(rows):
        end = start
        while end < len(rows) and target.values[rows[end]] == target.values[rows[start]]:
            at_risk[end] = at_risk[start]
            hazard += hazard_step(target, rows[end], at_risk[end])
            end += 1
        for i in range(start, end):
            hazards[i] = hazard
        start = end


@step
def hazard_step(target: Target, row: int, at_risk: float) -> float:
    """What the row adds to the cumulative hazard at its time."""
    return target.weights[row] * target.events[row] / at_risk
