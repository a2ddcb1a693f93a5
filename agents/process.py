"""Sets up the control loops of the agents that share this process. By default that is one."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import zmq

from flcgrid.live.service.context import Service

from .links import Links, LockstepLinks, RealTimeLinks
from .lockstep import LockstepAgents
from .loop import AgentLoop
from .real_time import RealTimeAgents


def serve(host: Service) -> None:
    if host.scenario.lockstep:
        _serve(host, LockstepLinks, LockstepAgents)
    else:
        _serve(host, partial(RealTimeLinks, context=zmq.Context()), RealTimeAgents)


def _serve[L: Links](
    host: Service,
    links_of: Callable[[Service], L],
    together: Callable[[Service, dict[AgentLoop, L]], LockstepAgents | RealTimeAgents],
) -> None:
    services, loops = (host, *host.guests), dict[AgentLoop, L]()
    with ExitStack() as stack:
        for service in services:
            if not (state := service.join_run()):
                return
            links = links_of(service)
            loops[loop := AgentLoop(service, state, links)] = links
            stack.callback(loop.close)
        agents = together(host, loops)
        for loop in loops:
            loop.announce()
        while not host.stopping.is_set():
            agents.serve_frame()
            for service in services:
                service.healthy()
