"""Every kind of event, with the range of each key. docs/attacks.md explains them."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from flcgrid.dynamics.presets import FAULT_REACTANCE_PU
from flcgrid.roster import ServiceAction
from flcgrid.scenario.keys import Names, Place, one_of
from flcgrid.tables import Span, Table

MAX_REPLAY_S = 60.0


Instant = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=-1000, le=1000, allow_inf_nan=False)]


class FaultEvent(Place):
    action: Literal["fault"]
    at_s: Instant
    clear_after_s: Span
    reclose_after_s: Span | None = None  # from the fault's start, like `clear_after_s`
    reactance_pu: float = Field(FAULT_REACTANCE_PU, ge=1e-9, allow_inf_nan=False)


class Trip(Table):
    """A line or a generator opens for good, without a fault."""

    action: Literal["trip"]
    at_s: Instant
    line: str | None = None
    generator: str | None = None


class ServiceEvent(Table):
    action: ServiceAction
    at_s: Instant
    target: str
    for_s: Span | None = None  # until a killed service is restarted, or a frozen one resumed

    def steps(self) -> list["ServiceEvent"]:
        if self.for_s is None:
            return [self]
        undo: ServiceAction = "restart" if self.action == "kill" else "resume"
        first = self.model_copy(update={"for_s": None})
        return [first, first.model_copy(update={"action": undo, "at_s": self.at_s + self.for_s})]


class End(Table):
    """Ends the lasting attacks on a target."""

    action: Literal["end"]
    at_s: Instant
    target: Names = "*"


class Lasting(Table):
    """In force from the first frame at or after `at_s`."""

    at_s: Instant
    for_s: Span | None = None


class Drawing(Lasting):
    """Its random draws depend on the run's seed and on `draws`, or else on the event's number."""

    draws: int | None = Field(None, ge=1, lt=2**63)


class Impair(Drawing):
    action: Literal["impair"]
    target: Names
    delay_s: float = Field(0.0, ge=0, le=60, allow_inf_nan=False)
    jitter_s: float = Field(0.0, ge=0, le=60, allow_inf_nan=False)
    loss: float = Field(0.0, ge=0, le=1, allow_inf_nan=False)
    bandwidth_bps: float | None = Field(None, ge=1, allow_inf_nan=False)


class Cut(Lasting):
    action: Literal["cut"]
    target: Names


class Spoof(Drawing):
    action: Literal["spoof"]
    target: Names
    signal: Literal["angle", "frequency", "power", "voltage"] = "angle"  # in rad, Hz and pu
    bias: Amount = 0.0
    ramp: Amount = 0.0  # for each second
    noise: float = Field(0.0, ge=0, le=1000, allow_inf_nan=False)
    clock_shift_s: float = Field(0.0, ge=-1, le=1, allow_inf_nan=False)


class Replay(Lasting):
    action: Literal["replay"]
    target: Names
    window_s: float = Field(1.0, gt=0, le=MAX_REPLAY_S, allow_inf_nan=False)


class FalseBreakers(Lasting):
    action: Literal["false-breakers"]
    target: Literal["central"] = "central"
    open: Names = ""  # lines that are shown as open
    hide: bool = False  # real switchings are not shown


class FalsePa(Lasting):
    action: Literal["false-pa"]
    target: Names = "*"  # the agents that are lied to
    bias_pm: Amount = 0.0
    ramp_pm_s: Amount = 0.0


class Poison(Lasting):
    action: Literal["poison"]
    target: Names
    kind: Literal["sign-flip", "scale", "random", "nan", "backdoor"] = "sign-flip"
    scale: float = Field(10.0, gt=0, le=1e6, allow_inf_nan=False)


class LoadStep(Lasting):
    action: Literal["load-step"]
    bus: int
    power_pu: Amount


class StorageOut(Lasting):
    action: Literal["storage-out"]
    target: Names


class Custom(Lasting):
    """The user's own attack."""

    action: Literal["custom"]
    target: Names
    plugin: Annotated[Any, one_of("attack")]
    options: dict[str, Any] = Field({})  # for its constructor


type LinkAttack = Impair | Cut
type LastingEvent = (
    LinkAttack | Spoof | Replay | FalseBreakers | FalsePa | Poison | LoadStep | StorageOut | Custom
)
Event = Annotated[
    FaultEvent
    | Trip
    | ServiceEvent
    | End
    | Impair
    | Cut
    | Spoof
    | Replay
    | FalseBreakers
    | FalsePa
    | Poison
    | LoadStep
    | StorageOut
    | Custom,
    Field(discriminator="action"),
]
KINDS: dict[str, type[Table]] = {
    action: kind
    for kind in get_args(get_args(Event)[0])
    for action in get_args(kind.model_fields["action"].annotation)
}


def target_of(event: Event) -> str:
    if isinstance(event, Trip):
        return f"line {event.line}" if event.line else str(event.generator).upper()
    return f"bus {event.bus}" if isinstance(event, FaultEvent | LoadStep) else event.target
