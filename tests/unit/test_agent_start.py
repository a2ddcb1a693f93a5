"""What services load, and what an agent does when it has fallen behind."""

import subprocess
import sys
from collections import defaultdict
from unittest.mock import Mock

import pytest

from flcgrid.agents import links
from flcgrid.scenario.known import machines_of, packed_dispatch
from flcgrid.sim.shaper import Meter
from flcgrid.wire.grid_pb2 import PmuFrame

SETTINGS = "from flcgrid.live.service.settings import Settings; s = Settings.from_environment()"
AN_AGENT = """
import flcgrid.agents.process
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.local_service import LocalService
AgentGroup([LocalService("agent-1", s.scenario)], sys.stdin.buffer.read()).warm_up()
"""


def loaded(program, given=b""):
    program = f"import sys; {SETTINGS}\n{program}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], input=given).split())


@pytest.mark.parametrize("module", ["monitor.loop", "fl_server.server", "cli.compose_init"])
def test_a_service_that_runs_no_kernel_loads_no_compiler(module):
    assert b"numba" not in loaded(f"import flcgrid.{module}")


def test_an_agent_that_is_given_the_dispatch_loads_no_solver(scenario_from):
    assert b"scipy.sparse" in loaded(AN_AGENT)  # which also fills the kernels' cache
    modules = loaded(AN_AGENT, packed_dispatch(scenario_from("duration_s = 1")))
    assert not modules & {b"scipy.sparse", b"scipy.linalg"}


@pytest.mark.parametrize("preset", ["detailed", "physical", "paper"])
def test_the_plants_dispatch_gives_the_parameters_that_an_agent_would_work_out(
    scenario_from, preset
):
    scenario = scenario_from(f'preset = "{preset}"')
    assert machines_of(scenario, packed_dispatch(scenario)) == machines_of(scenario)


def test_an_agent_takes_the_newest_frame_but_asks_for_the_last_that_it_skips(monkeypatch):
    plant, centre = Mock(), Mock()
    monkeypatch.setattr(links, "PeerEnd", lambda *_, **__: plant)
    monkeypatch.setattr(links, "ClientStream", lambda *_: centre)
    service = Mock(meters=defaultdict(Meter), **{"scenario.rate": 60})
    service.shaper().arrival_s.return_value = 0.0
    plant.take.return_value = [PmuFrame(frame=k, angle_rad=k / 10) for k in range(10)]
    assert links.RealTimeLinks(service, None).take_frame().frame == 9
    asked = [(call.args[0].frame, call.args[0].angle_rad) for call in centre.send.call_args_list]
    assert asked == [(k, k / 10) for k in (5, 6, 7, 8)]
