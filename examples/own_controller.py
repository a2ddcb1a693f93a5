"""One controller, written twice: `--controller own_controller:Damper`, or `:damper`."""

import numba

GAIN = 8.0  # 1/s
WASHOUT_S = 2.0


class Damper:
    """Cancels the estimated accelerating power, and damps all but the slowest change of speed."""

    def __init__(self, machine):
        self.machine = machine
        self.slow_pu = 0.0

    def command(self, reading, estimate):
        """Storage power in pu. Positive discharges."""
        self.slow_pu += (reading.speed_pu - self.slow_pu) * self.machine.period_s / WASHOUT_S
        swing_pu = reading.speed_pu - self.slow_pu
        return -estimate.observer_pu - GAIN * self.machine.inertia_s * swing_pu


@numba.njit(nogil=True)
def damper(reading, estimate, machine, memory):
    """The same as a kernel, which keeps its state in `memory`."""
    memory[0] += (reading.speed_pu - memory[0]) * machine.period_s / WASHOUT_S
    swing_pu = reading.speed_pu - memory[0]
    return -estimate.observer_pu - GAIN * machine.inertia_s * swing_pu
