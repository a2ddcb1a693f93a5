"""The ways in which a run can depart from the ideal, offline and live. All are off by default."""

from pydantic import Field, field_validator

from flcgrid.errors import InputError, exact
from flcgrid.tables import Table

LEAST_DROOP = 0.005  # a stiffer governor would need a finer step
LEAST_INVERTER_LAG_S = 0.001  # and so would a quicker inverter


class LocalErrors(Table):
    """Those that can differ from machine to machine."""

    noise_hz: float = Field(
        default=0.0, alias="noise", ge=0, le=1, description="Frequency noise, in Hz."
    )
    angle_noise_rad: float = Field(
        default=0.0, alias="angle_noise", ge=0, le=1, description="Angle noise, in rad."
    )
    inertia_error: float = Field(
        default=0.0, ge=-0.9, le=9, description="Relative error of the inertia that agents assume."
    )


class Realism(LocalErrors):
    delay_s: float = Field(
        default=0.0, alias="delay", ge=0, le=5, description="Seconds from sampling to effect."
    )
    pmu_filter: bool = Field(default=False, description="Use a P-class PMU's two-cycle filter.")
    storage_lag_s: float = Field(
        default=0.0, alias="storage_lag", ge=0, le=10, description="Time constant, in seconds."
    )
    centre_lag_s: float = Field(
        default=0.0,
        alias="centre_lag",
        ge=0,
        le=1e6,
        description="Seconds until the centre knows of a switching.",
    )
    centre_error: float = Field(
        default=0.0, ge=-0.9, le=9, description="Relative error of the centre's impedances."
    )
    droop: float = Field(
        default=0.0, ge=0, le=1, description="Governor droop, such as 0.05. 0 is off."
    )
    load: float = Field(default=1.0, ge=0.5, le=1.3, description="Scales every load and dispatch.")

    @field_validator("droop")
    @classmethod
    def _not_too_stiff(cls, droop: float) -> float:
        if 0 < droop < LEAST_DROOP:
            raise ValueError(f"droop is {exact(droop)}, but must be 0 or at least {LEAST_DROOP}.")
        return droop

    def check_for_full_models(self) -> None:
        if 0 < self.storage_lag_s < LEAST_INVERTER_LAG_S:
            raise InputError(
                f"the storage's lag is {exact(self.storage_lag_s)} s, but with full models it must "
                f"be at least {LEAST_INVERTER_LAG_S} s."
            )


IDEAL = Realism.model_construct()
