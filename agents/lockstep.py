"""Takes a process's agents through the plant's turns. Their messages travel together."""

import time

from flcgrid.live.links.plant import IDLE_S, PeerEnd
from flcgrid.live.links.stream import ASK, ClientStream
from flcgrid.live.links.turns import joined, parts_of
from flcgrid.live.links.validator import BREAKERS_BYTES
from flcgrid.live.service.context import Service
from flcgrid.wire.grid_pb2 import ToPlant, Turn

from .links import LockstepLinks
from .loop import AgentLoop


class LockstepAgents:
    def __init__(self, host: Service, loops: dict[AgentLoop, LockstepLinks]) -> None:
        self._host, self._loops, addresses = host, loops, host.settings.addresses
        self._plant = PeerEnd(addresses.plant, host.validator, Turn, most=BREAKERS_BYTES)
        self._centre = ClientStream(addresses.central, ASK, host.validator, Turn)

    def serve_frame(self) -> None:
        loops = self._loops
        if not (turns := self._plant.receive(IDLE_S)):
            self._plant.hello(self._host.run_id, not any(each.loading for each in loops))
        for turn in turns:
            for (loop, links), own in zip(loops.items(), parts_of(turn), strict=True):
                loop.begin_frame(links.take_frame(turn, own))
            if turn.centre == Turn.RUNNING:
                self._exchange(joined(turn.frame, [x.to_centre for x in loops.values()]))
            for loop in loops:
                loop.end_frame()
                loop.between(turn)
            reply = joined(turn.frame, [x.to_plant for x in loops.values()])
            self._plant.send(ToPlant(turn=reply))

    def _exchange(self, turn: Turn) -> None:
        sent = False
        while not self._host.stopping.is_set():
            sent = sent or self._centre.send(turn)
            arrival = self._centre.receive(time.monotonic() + (1.0 if sent else 0.01))
            if arrival is None:
                sent = False  # the stream may have broken, and the centre answers again if asked
            elif (reply := arrival[0]).frame == turn.frame:
                for links, own in zip(self._loops.values(), parts_of(reply), strict=True):
                    links.take_reply(own)
                return
