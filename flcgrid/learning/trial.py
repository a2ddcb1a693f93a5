"""The safety trial: an agent tries a policy in its own twin before it controls with it."""

import numpy as np

from flcgrid.learning.evolution import CLEARINGS, cost, drawn
from flcgrid.learning.guards import WORST_RATIO
from flcgrid.learning.model import Model
from flcgrid.learning.twin import Contingency, Twin
from flcgrid.learning.untrained import safe_policy

FAULTS = 3
HORIZON_S = 8.0  # twice that of training, so that a slowly growing swing shows
LONGER = 1.2  # than the longest fault of its training
SHORTER, MOST_SHORTENINGS = 0.9, 16
# Speed feedback must survive a fault that is this much longer. Otherwise a sound model would fail
# by a millisecond of clearing time.
MARGIN = 1.1


class Trial:
    """Faults of the agent's area, longer than any that it has trained on, at its longest delay.

    A fault that speed feedback cannot survive proves nothing, so it is shortened until it can.
    """

    def __init__(self, twin: Twin, like: Model, random: np.random.Generator) -> None:
        self._twin, self._safe_costs = twin, dict[Contingency, float]()
        safe, card = safe_policy(like), twin.card
        longest_s = LONGER * CLEARINGS[1] * card.preset.clear_after_s
        for _ in range(FAULTS):
            harsh = drawn(twin, random)._replace(delay_frames=max(card.delay_frames))
            for clear_after_s in (longest_s * SHORTER ** np.arange(MOST_SHORTENINGS)).tolist():
                longer = harsh._replace(clear_after_s=MARGIN * clear_after_s)
                if not (course := twin.roll_out(safe, longer, HORIZON_S)).lost_s:
                    self._safe_costs[harsh._replace(clear_after_s=clear_after_s)] = cost(course)
                    break

    def failure(self, model: Model) -> str | None:
        """Why the model fails, or None if it passes."""
        if not self._safe_costs:
            return "the twin survives none of the faults that were drawn, so nothing could be tried"
        total, safe = 0.0, sum(self._safe_costs.values())
        for fault in self._safe_costs:
            course = self._twin.roll_out(model, fault, HORIZON_S)
            if course.lost_s:
                return (
                    f"in the twin it loses the grid to a fault of {1000 * fault.clear_after_s:.0f} "
                    f"ms at bus {fault.place[0]}, which speed feedback survives"
                )
            total += cost(course)
        if total <= WORST_RATIO * safe:
            return None
        return f"in the twin it costs {total / safe:.3g} times as much as speed feedback"
