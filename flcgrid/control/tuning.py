"""What each agent is told of its machine, and the gains and filters that follow from it."""

import math
from functools import partial

import numpy as np

from flcgrid.control.law import ControllerParameters
from flcgrid.dynamics.by_machine import by_machine
from flcgrid.dynamics.parameters import GridAtRest, machine_parameters
from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.realism import IDEAL, Realism

RESIDUAL_LIMIT_PM = 0.25  # the most that a model may move the observer's estimate
# A typical machine has M = 10 s · Pm, and a PMU with 1 mHz of noise at 60 frames/s.
TYPICAL_RATE, TYPICAL_NOISE_PM_S = 60.0, 10 * 0.001 / 60
TYPICAL_AVERAGING_S = 0.0143  # which gives that machine's observer its least error


def controller_parameters(
    grid: GridAtRest, preset: Preset, rate: float, realism: Realism = IDEAL, limited: bool = True
) -> list[ControllerParameters]:
    """Each agent knows its PMU's rated noise, and tunes its observer to it."""
    parameters, machines = machine_parameters(grid, preset), []
    each = partial(by_machine, grid.case, preset)
    speed_noises_pu = (
        each("noise_hz", realism) / grid.case.frequency_hz * math.sqrt(TYPICAL_RATE / rate)
    )
    believed_s = (1 + each("inertia_error", realism)) * parameters.inertia_s
    bandwidth_rad_s, gains = each("bandwidth_rad_s"), np.array([each("alpha"), each("beta")])
    critical = (
        2 * bandwidth_rad_s * believed_s,
        bandwidth_rad_s**2 * believed_s / parameters.angle_rate,
    )
    columns = (
        believed_s,
        parameters.damping_pu,
        grid.mechanical_pu,
        grid.size_pu,
        grid.rest_angle_rad,
        parameters.storage_limit_pu,
        speed_noises_pu,
        *np.where(np.isnan(gains), critical, gains),
    )
    rows = np.transpose(columns).tolist()
    for inertia, damping, power, size, angle, rating, speed_noise_pu, alpha, beta in rows:
        noise = inertia * speed_noise_pu / size / TYPICAL_NOISE_PM_S
        # Squared errors grow as τ² from lag and fall as noise²/τ³, which gives the exponent.
        noise_s = TYPICAL_AVERAGING_S * noise**0.4
        machine = ControllerParameters(
            inertia_s=inertia,
            damping_pu=damping,
            size_pu=size,
            mechanical_pu=power,
            rest_angle_rad=angle,
            angle_rate=parameters.angle_rate,
            alpha=alpha,
            beta=beta,
            period_s=1 / rate,
            noise=noise,
            noise_input=math.log1p(noise) / 2,
            noise_s=noise_s,
            smoothing_s=max(noise_s - 0.5 / rate, 0.0),  # the frame itself averages too
            lead=0.0,
            power_gain=1.0,
            jump_pu=preset.jump_pm * size,
            residual_limit_pu=RESIDUAL_LIMIT_PM * size if limited else math.inf,
            rating_pu=rating,
            on_rotor=float(not preset.full_models),
        )
        machines.append(machine)
    return machines
