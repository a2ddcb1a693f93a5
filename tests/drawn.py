"""Draws whole scenarios and orders for the three-machine grid, with values at their extremes."""

from hypothesis import strategies as st
from testbed import TRIANGLE

AGENTS = ["agent-1", "agent-2", "agent-3"]
DURATION_S = 2.0


def some(*values):
    return st.sampled_from(values)


def table(required, **optional):
    fixed = {k: x if isinstance(x, st.SearchStrategy) else st.just(x) for k, x in required.items()}
    return st.fixed_dictionaries(fixed, optional=optional)


INSTANTS = some(0, 1e-13, 0.3, 0.5, 0.5000001, 1, 1.5, 1.999999) | st.floats(0, 1.99)
SPANS = some(1e-6, 0.01, 0.15, 0.4, 1e9)
AMOUNTS = some(-1000, -1, 1e-300, 0.2, 1000)
BUSES, LINES = some(1, 4, 5, 6), some("4-5", "5-6", "4-6", "1-4")
VICTIMS = some(*AGENTS, "*", "agent-1, agent-3")
LINKS = some("central", "plant", "fl-server", "*", "agent-1/plant", "central>agent-2")
SERVICES = some(*AGENTS, "central", "fl-server", "monitor")


def lasting(action, required, **optional):
    return table({"action": action, "at_s": INSTANTS} | required, for_s=SPANS, **optional)


ON_THE_GRID = st.one_of(
    table(
        {"action": "fault", "at_s": INSTANTS, "bus": BUSES},
        clear_after_s=SPANS,
        reactance_pu=some(1e-9, 1e300),
    ),
    table(
        {"action": "fault", "at_s": INSTANTS, "bus": BUSES, "trip": LINES},
        reclose_after_s=some(0.150001, 0.4, 1e9),
    ),
    table({"action": "trip", "at_s": INSTANTS, "line": LINES}),
    table({"action": "trip", "at_s": INSTANTS, "generator": some("north", "west")}),
    lasting("load-step", {"bus": BUSES, "power_pu": AMOUNTS}),
    lasting("storage-out", {"target": VICTIMS}),
    lasting(
        "spoof",
        {"target": VICTIMS, "bias": AMOUNTS},
        signal=some("angle", "frequency", "power", "voltage"),
        ramp=AMOUNTS,
        noise=some(1000),
        clock_shift_s=some(-1, 5e-4),
    ),
    lasting("replay", {"target": VICTIMS}, window_s=some(1e-300, 0.3, 60)),
    lasting("false-breakers", {"open": some("4-5", "1-4,2-5,3-6")}, hide=st.booleans()),
    lasting("false-pa", {"target": VICTIMS, "bias_pm": AMOUNTS}, ramp_pm_s=AMOUNTS),
    lasting("cut", {"target": LINKS}),
    lasting(
        "impair",
        {"target": LINKS, "delay_s": some(0, 0.02, 60)},
        jitter_s=some(0.02, 60),
        loss=some(0.5, 1),
        bandwidth_bps=some(1, 1e4, 1e300),
    ),
    table({"action": "end", "at_s": INSTANTS}),
)
EVENTS = st.one_of(
    ON_THE_GRID,
    lasting(some("kill", "freeze"), {"target": SERVICES}),
    table({"action": "restart", "at_s": INSTANTS, "target": SERVICES}),
    lasting(
        "poison",
        {"target": VICTIMS},
        kind=some("sign-flip", "random", "nan", "backdoor"),
        scale=some(1e-300, 1e6),
    ),
)
LOCAL = ("none", "dpfl", "observer", "terminal", "flc")
SETTINGS = {
    "seed": some(0, 2**63 - 1),
    "preset": some("detailed", "physical", "paper"),
    "rate": some(5, 29.97, 60, 240),
    "control": table(
        {},
        controller=some("cpfl", *LOCAL),
        fallback=some("zero", "hold", "late", *LOCAL),
        deadline_s=some(1e-300, 0.003),
        misses=some(1, 2**62),
        silence_s=some(1e-300, 1e9),
        miss_share=some(1e-300, 1),
        recovery_share=some(1e-300, 1),
        recovery_frames=some(1, 2**62),
        watchdog_s=some(0.4, 10),
        bandwidth_rad_s=some(0, 3, 1000),
        penetration=some(0, 50),
    ),
    "realism": table(
        {},
        delay_s=some(0.02, 5),
        noise_hz=some(0.001, 1),
        angle_noise_rad=some(1),
        pmu_filter=st.booleans(),
        storage_lag_s=some(1e-300, 0.001, 10),
        centre_lag_s=some(0.1, 1e6),
        centre_error=some(-0.9, 9),
        droop=some(0.005, 1),
        load=some(0.5, 1.3),
        inertia_error=some(-0.9, 9),
    ),
    "recurring": table(
        {"every_s": 1, "reclose_after_s": some(0.3, 0.999)},
        on_failover=table({"bus": BUSES}, trip=LINES),
    ),
    "plant": table(
        {},
        damping_pu=some(0, 1000),
        storage_power_pm=some(0, 0.1, 10, float("inf")),
        storage_energy_pm_s=some(0.1, float("inf")),
        charge=some(0, 1),
    ),
    "agents": table(
        {},
        **{
            "agent-2": table(
                {},
                controller=some("cpfl", *LOCAL),
                bandwidth_rad_s=some(0, 1000),
                storage_power_pm=some(0, 10, 1e9),
                charge=some(0, 1),
                noise_hz=some(1),
                inertia_error=some(-0.9, 9),
                trains=st.booleans(),
                steps=some(2),
            )
        },
    ),
    "guards": table({}, finite=st.booleans(), error=st.booleans(), limit=st.booleans()),
}
LEARNING = table(
    {"enabled": st.booleans(), "round_every_s": some(0.5, 1e9), "steps": 1},
    learning_rate=some(1),
    half_life_rounds=some(1e-300, float("inf")),
    round_timeout_s=some(1e-300),
    strategy=some("median", "trimmed-mean", "krum", "multi-krum", "fedprox"),
)


def scenarios(events=EVENTS, learning=LEARNING):
    keys = {"duration_s": DURATION_S, "learning": learning}
    return table(TRIANGLE | keys | {"events": st.lists(events, min_size=1, max_size=7)}, **SETTINGS)
