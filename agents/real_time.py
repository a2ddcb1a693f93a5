"""Takes a process's agents through each frame as it comes. Each has its own connections."""

import math
import time

from flcgrid.live.links.plant import IDLE_S
from flcgrid.live.links.sockets import with_messages
from flcgrid.live.service.context import Service

from .links import RealTimeLinks
from .loop import AgentLoop

SHORT_TURN_S = 0.0005


class RealTimeAgents:
    def __init__(self, host: Service, loops: dict[AgentLoop, RealTimeLinks]) -> None:
        self._deadline_s = host.scenario.control.deadline_s
        self._by_socket = {links.plant.socket: (loop, links) for loop, links in loops.items()}

    def serve_frame(self) -> None:
        """The centre answers nobody until all have asked, so all begin before any ends."""
        awaited, begun = dict(self._by_socket), list[AgentLoop]()
        if not (arrived := with_messages(awaited, IDLE_S)):
            for _, links in awaited.values():
                links.greet()
        until_s = time.monotonic() + self._deadline_s
        while arrived:
            for loop, links in map(awaited.pop, arrived):
                loop.begin_frame(links.take_frame())
                begun.append(loop)
            # An agent whose frames come late need not wait for those that have had this one.
            behind = any(loop.frame < begun[0].frame for loop, _ in awaited.values())
            arrived = with_messages(awaited, until_s - time.monotonic()) if behind else []
        self._end_frames(sorted(begun, key=lambda loop: loop.commanded))

    def _end_frames(self, loops: list[AgentLoop]) -> None:
        """They wait in turns, so that one whose answer never comes makes no other's late.

        The first turn is long enough for the usual answer, since a wait that runs out is costly.
        """
        turn_s = self._deadline_s / 2
        while loops:
            until_s = time.monotonic() + turn_s if len(loops) > 1 else math.inf
            loops, turn_s = [loop for loop in loops if not loop.end_frame(until_s)], SHORT_TURN_S
