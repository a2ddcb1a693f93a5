"""Controllers that know their machine, and talk to its neighbours."""

from collections import defaultdict

import networkx as nx
import numpy as np
import pytest
from testbed import AGENTS, EXAMPLES, NO_LEARNING, TRIANGLE, act, fault

import flcgrid
from flcgrid.errors import InputError, PluginError

MACHINES, HEARD = {}, defaultdict(list)


class Listener:
    """Sends its bus and the time, and notes whatever it is handed."""

    def __init__(self, machine):
        self.machine = MACHINES[machine.name] = machine

    def command(self, reading, estimate):
        self.machine.send([self.machine.bus, reading.t_s])
        for message in self.machine.inbox:
            HEARD[message.sender, self.machine.name].append((reading.t_s, *message[1:]))
        return 0.0


@pytest.fixture
def talk(tmp_path):
    """A second on three machines. The controller is not copied, so its notes can be read."""
    MACHINES.clear()
    HEARD.clear()

    def run(*events, **keys):
        scenario = {"duration_s": 1, "learning": NO_LEARNING, "events": list(events), **TRIANGLE}
        return flcgrid.run(scenario, tmp_path / "run", report=False, controller=Listener, **keys)

    return run


def ages_in_frames(link):
    return {round(60 * (read_s - sent_s)) for read_s, sent_s, _ in HEARD[link]}


def test_a_controller_knows_its_machine_and_the_neighbours_span_the_grid(talk):
    flcgrid.simulate(controller=Listener, duration=0.1)
    assert [each.agent for each in MACHINES.values()] == AGENTS
    assert [each.bus for each in MACHINES.values()] == [39, *range(31, 39), 30]
    graph = nx.DiGraph({name: list(each.neighbours) for name, each in MACHINES.items()})
    assert nx.reciprocity(graph) == 1
    assert nx.is_strongly_connected(graph)
    assert MACHINES["G5"].neighbours == ("G4",)  # bus 34 reaches the grid only through bus 19


@pytest.mark.parametrize("offline", [False, True])
def test_a_message_arrives_whole_in_the_next_frame(talk, offline):
    flcgrid.simulate(controller=Listener, duration=1, **TRIANGLE) if offline else talk()
    assert len(HEARD) == 6
    for link, heard in HEARD.items():
        assert ages_in_frames(link) == {1}
        assert [values for *_, values in heard[:59]] == [
            (MACHINES[link[0]].bus, pytest.approx(k / 60)) for k in range(59)
        ]


def test_messages_are_counted_as_a_link_of_their_own(talk, tmp_path):
    links = talk().summary["links"]
    # Each has a number of 2 bytes, 18 for the values and, but in frame 0, 2 for the frame.
    assert links.pop("neighbours") == {
        "messages": 6 * 60,
        "bytes": 6 * (60 * 22 - 2),
        "lost": 0,
        "wire_bytes": None,
    }
    silent = {"duration_s": 1, "learning": NO_LEARNING, **TRIANGLE}
    assert flcgrid.run(silent, tmp_path / "silent", controller="none").summary["links"] == links


def test_an_attack_strikes_one_direction_of_one_link(talk):
    run = talk(
        act(0.5, "cut", "agent-1>agent-2"), act(0, "impair", "agent-2/agent-3") | {"delay_s": 0.1}
    )
    assert len(HEARD["North", "East"]) == run.summary["links"]["neighbours"]["lost"] == 30
    assert len(HEARD["East", "North"]) == 59
    assert ages_in_frames(("East", "West")) == ages_in_frames(("West", "East")) == {6}
    assert ages_in_frames(("North", "West")) == {1}
    assert all(each["confirmed"] for each in run.summary["events"])


def test_an_agent_that_is_cut_off_loses_its_neighbours_too(talk):
    talk(act(0, "cut", "agent-1"))
    assert {link for link, heard in HEARD.items() if heard} == {("East", "West"), ("West", "East")}


def test_an_attack_of_the_users_changes_or_loses_messages(talk):
    class Forge:
        def messages(self, t_s, sender, receiver, values):
            return [-1.0] if receiver == "agent-2" else None

    run = talk(act(0, "custom", "agent-1") | {"plugin": Forge})
    assert {values for *_, values in HEARD["North", "East"]} == {(-1.0,)}
    assert not HEARD["North", "West"]
    assert len(HEARD["East", "West"]) == 59
    assert run.summary["links"]["neighbours"]["lost"] == 60


def test_neighbours_can_be_named(talk):
    talk(agents={"agent-1": {"neighbours": ["west"]}})
    assert {name: each.neighbours for name, each in MACHINES.items()} == {
        "North": ("West",),
        "East": ("West",),
        "West": ("North", "East"),
    }


def test_a_link_that_does_not_exist_cannot_be_named_or_attacked(talk):
    with pytest.raises(InputError, match="there is no neighbour 'south'"):
        talk(neighbours="south")
    with pytest.raises(InputError, match="there is no link agent-1/agent-2"):
        talk(act(0, "cut", "agent-1/agent-2"), neighbours="West")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(([1.0], "G9"), "G9 is no neighbour"), (([np.nan],), "finite"), (([0] * 65,), "at most 64")],
)
def test_a_message_that_cannot_be_sent_is_the_controllers_failure(arguments, cause):
    class Sender(Listener):
        def command(self, reading, estimate):
            self.machine.send(*arguments)
            return 0.0

    with pytest.raises(PluginError, match=cause):
        flcgrid.simulate(controller=Sender, duration=0.1, **TRIANGLE)


def test_the_example_agrees_offline_and_in_a_run_and_gains_from_its_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    events = [fault(0.5, bus=17, trip="17-18")]
    run = flcgrid.run(
        "own_neighbours.toml", tmp_path / "run", report=False, events=events, preset="physical"
    )
    talking, deaf = (
        flcgrid.simulate(
            controller="own_neighbours:Consensus",
            options={"neighbour_gain": gain},
            preset="physical",
            duration=8,
            every=1 / 60,
        )
        for gain in (8, 0)
    )
    angles = run.table.delta_rad.to_numpy().reshape(-1, 10)
    np.testing.assert_allclose(angles, talking.delta_rad[:-1], atol=1e-9, rtol=0)
    assert talking.settling_s < deaf.settling_s
