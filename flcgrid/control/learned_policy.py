"""`flc-policy`: a ChebyKAN that gives Pu and Qu from what an agent measures at its own terminal.

Each measurement comes less an average of itself, and the output less its value at rest. So in any
steady state every model commands nothing, and storage is handed back.
"""

import math

from flcgrid.arrays import FloatArray
from flcgrid.control.chebykan import Weights, evaluate_pair
from flcgrid.control.estimates import Reading
from flcgrid.control.law import ControllerParameters
from flcgrid.control.washout import bounded_average
from flcgrid.jit import kernel

SPEED_HZ, POWER_PM, VOLTAGE_PU = 0.15, 0.5, 0.1  # one unit of each kind of input
OUTPUT_PM = 0.25  # one unit of Pu and Qu. It is not the rating, so the gains do not change with it
TYPICAL_INERTIA_S = 10.0  # M, on the machine's own size
# For each input but the last: the time constant of its average, and the largest difference that
# this follows, in the input's unit. The slow average of the speed is what the policy steers to, so
# a fault must hardly move it. That of the voltage is far slower than the exciters' own swings,
# since a washout near their frequency would take away their damping.
LAGS_S = (0.05, 0.3, 2.0, 0.1, 1.0, 0.05, 0.5, 10.0)
REACHES = (4.0, 4.0, 0.15, 4.0, 0.5, 4.0, 2.0, 0.5)
FIRST_POWER, FIRST_VOLTAGE = 3, 5
STARTED = len(LAGS_S)  # in an agent's memory, which starts as zeros. The averages come before it
MEMORY = STARTED + 1


@kernel
def inertia_input(machine: ControllerParameters) -> float:
    """From -1 for a converter, through 0 for a typical machine, to 1 for an infinite bus."""
    typical_s = TYPICAL_INERTIA_S * machine.size_pu
    return (machine.inertia_s - typical_s) / (machine.inertia_s + typical_s)


@kernel
def policy_command(
    memory: FloatArray,
    reading: Reading,
    machine: ControllerParameters,
    elapsed_s: float,
    weights: Weights,
    index: int,
    inputs: FloatArray,
) -> complex:
    """One frame's Pu + jQu in pu, for machine `index` of `weights`. It fills in the `inputs`."""
    speed = reading.speed_pu * machine.angle_rate / (math.tau * SPEED_HZ)
    power = reading.terminal_power_pu / (POWER_PM * machine.size_pu)
    voltage = reading.voltage_pu / VOLTAGE_PU
    for k in range(len(LAGS_S)):
        value = speed if k < FIRST_POWER else power if k < FIRST_VOLTAGE else voltage
        before = memory[k] if memory[STARTED] or k < FIRST_POWER else value
        memory[k] = bounded_average(before, value, elapsed_s, LAGS_S[k], REACHES[k])
        inputs[k] = value - memory[k]
    memory[STARTED], inputs[len(LAGS_S)] = 1.0, inertia_input(machine)
    active, reactive = evaluate_pair(weights, index, inputs)
    at_rest, unit_pu = weights.at_rest[index], OUTPUT_PM * machine.size_pu
    return complex(unit_pu * (active - at_rest[0]), unit_pu * (reactive - at_rest[1]))
