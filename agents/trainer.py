"""An agent's second process: it labels frames and serves Flower rounds, at the lowest priority."""

import os
import signal
import sys
import threading
from pathlib import Path

from flcgrid.learning.labels import Answer, Labeller
from flcgrid.learning.model import INPUTS
from flcgrid.learning.replay import Replay
from flcgrid.links.clock import RealTime
from flcgrid.links.stream import JOIN, ClientStream
from flcgrid.links.traffic import Meter
from flcgrid.service.entry import die_with_any_thread
from flcgrid.service.settings import Settings
from flcgrid.wire.learning_pb2 import Envelope

from .feed import Codec
from .pacer import Pacer
from .state import SAMPLES_FILE


def main(name: str, state: Path) -> None:
    die_with_any_thread()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the agent ends us
    settings = Settings.from_environment()
    scenario, clock = settings.scenario, RealTime()
    inputs = len(INPUTS[scenario.model_kind])
    pacer = Pacer(1 / scenario.rate)
    labeller = Labeller(scenario.model_kind, scenario.rate)
    arguments = (Codec(inputs), labeller, Replay(state / SAMPLES_FILE, inputs), pacer)
    threading.Thread(target=_read_feed, args=arguments, daemon=True).start()

    with pacer.between_frames():  # these imports take seconds
        from flcgrid.learning import flower_adapter

        from .client_app import app

    number = scenario.agent_names.index(name) + 1
    context = flower_adapter.app_context(
        number, node_config={"state": str(state), "number": number}
    )
    server = ClientStream(settings.addresses.fl_server, JOIN, name, Envelope, clock, Meter())
    while True:
        if arrival := server.receive(clock.now_s() + 60):
            with pacer.between_frames():
                reply = app(flower_adapter.unpack(arrival[0]), context)
                server.send(flower_adapter.pack(reply))


def _read_feed(codec: Codec, labeller: Labeller, replay: Replay, pacer: Pacer) -> None:
    while records := os.read(0, 512 * codec.size):
        for item in codec.decode(records):
            if isinstance(item, Answer):
                for sample in labeller.answer(item):
                    replay.add(sample)
            else:
                labeller.ask(item[0])
                pacer.frame_at(item[1])
    os._exit(0)  # the agent is gone


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
