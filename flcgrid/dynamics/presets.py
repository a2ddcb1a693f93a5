"""The sets of physical conventions. docs/model.md explains them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

type PresetName = Literal["detailed", "physical", "paper"]

STEP_S = 1e-3
FAULT_REACTANCE_PU = 1e-5
OFF_FREQUENCY_S = 1.0  # a mean speed beyond `Preset.off_frequency_pu` for this long loses the grid


@dataclass(frozen=True)
class Preset:
    angle_in_radians: bool  # dδ/dt = 2πf·ω; otherwise dδ/dt = ω
    damping_pu: float  # D, of the machines whose data give none
    alpha: float | None  # with `beta`, one pair of gains for all. None leaves them to the bandwidth
    beta: float | None
    storage_power_pm: float  # limit, as a multiple of the machine's Pm
    storage_energy_pm_s: float  # capacity, in seconds of Pm
    control_from_clearing: bool  # storage idles until the first clearing, and during faults
    clear_after_s: float
    band_pu: float  # a machine has settled when |ω| stays within this, at 60 Hz
    off_frequency_pu: float  # of the machines' mean speed
    jump_pm: float  # a larger change of terminal power in one frame is a switching
    swing_s: float  # for this long after a switching, samples count as a disturbance
    offline_rate: float  # frames/s
    offline_duration_s: float
    fallback: Literal["flc", "flc-paper"]
    damping_for_all: bool = False
    bandwidth_rad_s: float = 3.0  # ωn of each machine's critically damped closed loop
    charge: float = 0.5  # at the start
    usual_noise_hz: float = 0.0  # of each frequency reading, unless one is given
    full_models: bool = False  # with storage at the bus. Otherwise it acts on classical rotors
    # Where single machines differ from these fields or from `Realism`'s, by their places.
    by_machine: Mapping[int, Mapping[str, float | None]] = field(default_factory=dict)

    def band_at(self, frequency_hz: float) -> float:
        """A physical band is one of hertz."""
        return self.band_pu * (60 / frequency_hz if self.angle_in_radians else 1)


PRESETS: dict[PresetName, Preset] = {
    "physical": Preset(
        angle_in_radians=True,
        damping_pu=2.0,
        alpha=None,
        beta=None,
        storage_power_pm=0.5,
        storage_energy_pm_s=60.0,
        control_from_clearing=False,
        clear_after_s=0.15,
        band_pu=0.020 / 60,
        off_frequency_pu=0.03,
        jump_pm=0.25,
        swing_s=3.0,
        offline_rate=60.0,
        offline_duration_s=15.0,
        fallback="flc",
    ),
    "paper": Preset(
        angle_in_radians=False,
        damping_pu=0.1,
        alpha=0.5,
        beta=0.005,
        storage_power_pm=math.inf,
        storage_energy_pm_s=math.inf,
        control_from_clearing=True,
        clear_after_s=0.25,
        band_pu=0.01,
        off_frequency_pu=math.inf,
        jump_pm=math.inf,
        swing_s=100.0,
        offline_rate=1 / STEP_S,
        offline_duration_s=300.0,
        fallback="flc-paper",
    ),
}
PRESETS["detailed"] = replace(
    PRESETS["physical"], storage_power_pm=0.25, usual_noise_hz=0.001, full_models=True
)
