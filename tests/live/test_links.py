"""One agent's link to the centre fails one way, in a relay built on grpcio's public API.

The services are started by hand here, from their environment alone, as on separate hosts.
Security is off, or the relay could not stand between them.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
from testbed import AGENTS, Results, assert_fails_over, assert_hands_back

from flcgrid import roster
from flcgrid.live.launch import ports
from flcgrid.live.service.environment import QUIET_ENVIRONMENT
from flcgrid.wire.central_pb2_grpc import (
    CentralServicer,
    CentralStub,
    add_CentralServicer_to_server,
)

RATE = 20
SCENARIO = f"duration_s = 9\nsecurity = false\nrate = {RATE}\n[learning]\nenabled = false"


class Relay(CentralServicer):
    """Drops the queries from 1 to 2.5 s, and the answers from 5 to 6.5 s."""

    def __init__(self, channel):
        self.centre = CentralStub(channel)

    def Ask(self, queries, context):
        answers = self.centre.Ask(
            (query for query in queries if not 1 <= query.frame / RATE < 2.5),
            metadata=[("agent", "agent-3")],
            wait_for_ready=True,
        )
        context.send_initial_metadata(answers.initial_metadata())
        return (answer for answer in answers if not 5 <= answer.frame / RATE < 6.5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("links")
    (scratch / "scenario.toml").write_text(SCENARIO)
    with ExitStack() as stack:
        addresses = stack.enter_context(ports.reserved(None))
        options = [("grpc.max_reconnect_backoff_ms", 200)]
        channel = stack.enter_context(grpc.insecure_channel(addresses.central, options))
        relay = grpc.server(ThreadPoolExecutor(4))
        add_CentralServicer_to_server(Relay(channel), relay)
        detour = {"FLCGRID_CENTRAL_ADDRESS": f"127.0.0.1:{relay.add_insecure_port('127.0.0.1:0')}"}
        relay.start()
        stack.callback(relay.stop, None)

        environment = os.environ | QUIET_ENVIRONMENT | addresses.to_environment()
        environment |= {"FLCGRID_SCENARIO": "scenario.toml", "FLCGRID_STATE": "state"}
        services = []
        for name in roster.service_names(roster.agent_names(10)):
            command = [sys.executable, "-m", roster.module_of(name), name]
            own = environment | (detour if name == "agent-3" else {})
            services.append(stack.enter_context(subprocess.Popen(command, env=own, cwd=scratch)))
            stack.callback(services[-1].kill)

        stranger = CentralStub(channel).Ask(
            iter(()), metadata=[("agent", "x")], wait_for_ready=True
        )
        refusal = stranger.code()
        assert [service.wait(90) for service in services] == [0] * 14
    (folder,) = (scratch / "runs").iterdir()
    run = Results(folder)
    run.refusal = refusal
    return run


def test_without_one_agents_queries_every_agent_switches(run):
    assert_fails_over(run, 1, AGENTS)
    assert_hands_back(run, 2.5, AGENTS)


def test_without_one_agents_answers_that_agent_alone_switches(run):
    assert_fails_over(run, 5, ["agent-3"])
    assert_hands_back(run, 6.5, ["agent-3"])


def test_the_centre_refuses_a_caller_that_is_no_agent(run):
    assert run.refusal == grpc.StatusCode.PERMISSION_DENIED


def test_the_monitor_finishes_the_record_by_itself(run):
    assert (run.summary["status"], run.summary["verdict"]) == ("finished", "stable")
    assert len(run.table) == 9 * RATE * 10
    assert (run.folder / "report.html").exists()
