"""A check of the centre's answers, for `detector = "own_detector:Cusum"`."""


class Cusum:
    """Sums what the answers differ by, beyond an allowance. It catches small, lasting lies."""

    def __init__(self, machine):
        self.size_pu, self.total = machine.size_pu, 0.0

    def suspect(self, answer_pu, reading, estimate):
        """`reading` and `estimate` are the agent's own, for the frame that was answered."""
        difference = abs(answer_pu - estimate.terminal_pu) / self.size_pu
        self.total = min(max(self.total + min(difference, 0.1) - 0.03, 0.0), 0.5)
        return self.total > 0.3
