"""Runs the control loops of the agents that share this process. By default that is one."""

import math
import time
from contextlib import ExitStack

import zmq

from flcgrid.live.links.plant import IDLE_S
from flcgrid.live.links.sockets import Socket, with_messages
from flcgrid.live.service.context import Service

from .loop import AgentLoop


def serve(host: Service) -> None:
    context, loops = zmq.Context(), dict[Socket, AgentLoop]()
    with ExitStack() as stack:
        for service in (host, *host.guests):
            if not (state := service.join_run()):
                return
            loop = AgentLoop(service, state, context)
            loops[loop.socket] = loop
            stack.callback(loop.close)
        for loop in loops.values():
            loop.announce()
        while not host.stopping.is_set():
            _serve_frame(host, loops)


def _serve_frame(host: Service, loops: dict[Socket, AgentLoop]) -> None:
    """The centre answers nobody until all have asked, so all begin a frame before any ends it."""
    if not (arrived := with_messages(loops, IDLE_S)):
        for loop in loops.values():
            loop.greet()
        return
    lockstep = host.scenario.lockstep
    until_s = math.inf if lockstep else time.monotonic() + host.scenario.control.deadline_s
    awaited, begun = dict(loops), list[AgentLoop]()
    while True:
        for socket in arrived:
            begun.append(loop := awaited.pop(socket))
            loop.begin_frame()
        left_s = until_s - time.monotonic()
        # An agent whose frames come late need not wait for those that have had this one.
        behind = any(lockstep or each.frame < begun[0].frame for each in awaited.values())
        if not behind or left_s <= 0 or host.stopping.is_set():
            break
        arrived = with_messages(awaited, min(left_s, IDLE_S))
    while begun:
        begun = [loop for loop in begun if not loop.end_frame()]
