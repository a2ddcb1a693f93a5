"""Strangers, and an agent whose keys are in other hands, on a testbed of our own."""

import math
import queue
import signal
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
import zmq
from flwr.app import Message, MetricRecord, RecordDict
from testbed import AGENTS, Up, act, wait_for

from flcgrid.learning import flower_adapter
from flcgrid.live.links import sockets
from flcgrid.live.links.keys import Keys, load_keys, provide_keys
from flcgrid.live.links.stream import ASK, JOIN
from flcgrid.live.links.validator import MessageValidator
from flcgrid.wire.central_pb2 import PaQuery
from flcgrid.wire.grid_pb2 import Command, Hello, PmuFrame, ToPlant
from flcgrid.wire.learning_pb2 import Envelope
from flcgrid.wire.telemetry_pb2 import Telemetry

GARBAGE, HUGE = b"\xff\xff\xff", b"\0" * 100_000


class Insider:
    """Holds agent-3's keys."""

    def __init__(self, run, scratch):
        self.environment = run.service("flcgrid plant").environ()
        self.keys = load_keys(Path(self.environment["FLCGRID_KEYS"]), "agent-3")
        provide_keys(scratch / "other", ["agent-3"])
        self.foreign = load_keys(scratch / "other", "agent-3")

    def address(self, name):
        return self.environment[f"FLCGRID_{name.upper()}_ADDRESS"]

    def dealer(self, claimed, keys):
        route = f"{claimed}/x".encode()
        validator = MessageValidator("agent-3", keys)
        return sockets.connect(
            zmq.DEALER, self.address("plant"), validator, "plant", routing_id=route
        )

    def call(self, server, claimed, keys, messages):
        method = {"central": ASK, "fl_server": JOIN}[server]
        channel = grpc.insecure_channel(self.address(server))
        if keys:
            pems = self.keys.authority, keys.private_key, keys.certificate
            channel = grpc.secure_channel(
                self.address(server),
                grpc.ssl_channel_credentials(*(each.encode() for each in pems)),
                [("grpc.ssl_target_name_override", server.replace("_", "-"))],
            )
        return channel.stream_stream(method)(messages, metadata=[("agent", claimed)], timeout=60)


def command(frame, power_pu):
    return ToPlant(command=Command(frame=frame, power_pu=power_pu)).SerializeToString()


def on_the_plant(insider):
    own = insider.dealer("agent-3", insider.keys)
    own.send(ToPlant(hello=Hello()).SerializeToString())
    assert own.poll(10_000)
    frame = PmuFrame.FromString(own.recv()).frame
    for payload in (
        GARBAGE,
        b"",
        HUGE,
        command(frame, math.nan),
        ToPlant(order="{}").SerializeToString(),
    ):
        own.send(payload)
    publics = insider.keys.curve_public | {"agent-3": insider.foreign.curve_public["agent-3"]}
    stranger = Keys(insider.foreign.curve_secret, publics, {}, "", "", "")
    others = [insider.dealer("agent-4", keys) for keys in (insider.keys, stranger, None)]
    own.send(command(frame + 1, 0.0))
    for _ in range(10):
        frame = PmuFrame.FromString(own.recv()).frame
        for each in others:
            sockets.try_send(each, command(frame, 77.0))
    own.send(command(frame, 33.0))
    assert not any(each.poll(200) for each in others)
    for each in others:
        each.close()


def on_the_flower_server(insider):
    replies = queue.SimpleQueue()
    flower_adapter.app_context(3)

    def vote(instruction, arrays, node=3):
        metrics = MetricRecord({"loss": 0.0, "num-examples": 10**9})
        content = RecordDict({"arrays": flower_adapter.to_record(arrays), "metrics": metrics})
        reply = Message(content, reply_to=instruction)
        vars(reply.metadata)["_src_node_id"] = node
        return flower_adapter.pack(reply).SerializeToString()

    stream = insider.call("fl_server", "agent-3", insider.keys, iter(replies.get, None))
    for make in (
        lambda *_: GARBAGE,
        lambda *_: Envelope(flower_message=GARBAGE).SerializeToString(),
        lambda *_: b"\0" * 3_000_000,
        lambda message, arrays: vote(message, {"hidden": np.zeros(3, np.float32)}),
        lambda message, arrays: vote(message, {k: np.inf + x for k, x in arrays.items()}),
        lambda message, arrays: vote(message, arrays, node=4),
        vote,
    ):
        message = flower_adapter.unpack(Envelope.FromString(next(stream)))
        replies.put(make(message, flower_adapter.from_record(message.content["arrays"])))
    for _ in range(3):
        replies.put(vote(message, flower_adapter.from_record(message.content["arrays"])))
    next(stream)
    stream.cancel()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("security")
    scenario = {"duration_s": math.inf, "rate": 20, "learning": {"round_every_s": 0.2, "steps": 1}}
    with Up(scratch, scenario=scenario | {"events": [act(2, "kill", "agent-3")]}) as run:
        run.until("action")
        insider = Insider(run, scratch)
        on_the_plant(insider)
        on_the_flower_server(insider)
        run.codes = {
            (server, name): insider.call(server, claimed, keys, iter(())).code()
            for server in ("central", "fl_server")
            for name, claimed, keys in (
                ("another's name", "agent-4", insider.keys),
                ("another testbed's keys", "agent-3", insider.foreign),
                ("no keys", "agent-3", None),
            )
        }
        queries = [GARBAGE, HUGE, PaQuery(frame=1, angle_rad=math.inf).SerializeToString()]
        assert list(insider.call("central", "agent-3", insider.keys, iter(queries))) == []
        validator = MessageValidator("agent-3", insider.keys)
        monitor = sockets.connect(zmq.PUSH, insider.address("monitor"), validator, "monitor")
        for payload in (GARBAGE, Telemetry(service="plant").SerializeToString()):
            monitor.send(payload)
        rounds = len(run.events("round"))
        wait_for(lambda: len(run.events("round")) > rounds + 3)
        time.sleep(0.5)
        run.process.send_signal(signal.SIGINT)
        return run.finish()


def test_no_service_crashes_and_each_counts_what_it_drops(run):
    assert (run.summary["status"], run.summary["failure"]) == ("stopped", None)
    assert [each["service"] for each in run.summary["outages"]] == ["agent-3"]
    dropped = {name: each["dropped"] for name, each in run.summary["services"].items()}
    assert dropped["plant"].pop("unauthorised") >= 1 + 10 + 1
    assert dropped["plant"] == {"malformed": 2, "oversized": 1, "non_finite": 1}
    assert dropped["central"] == {
        "malformed": 1,
        "oversized": 1,
        "non_finite": 1,
        "unauthorised": 1,
    }
    assert dropped["fl-server"] == {
        "malformed": 3,
        "oversized": 1,
        "non_finite": 1,
        "unauthorised": 2,
    }
    assert dropped["monitor"] == {"malformed": 1, "unauthorised": 1}


def test_an_agent_commands_only_its_own_storage(run):
    assert not (run.table.command_pu == 77).any()
    assert list(run.table[run.table.command_pu == 33].agent) == ["agent-3"]
    others = run.rows(2, run.summary["duration_s"] - 0.5, set(AGENTS) - {"agent-3"})
    assert others.command_pu.notna().mean() > 0.95


def test_an_agent_votes_once(run):
    clients = [each["clients"] for each in run.events("round", 2.1)]
    assert max(clients) == 10
    assert clients.count(9) >= 6


def test_grpc_needs_the_certificate_of_the_name_that_is_claimed(run):
    for (_, who), code in run.codes.items():
        expected = "PERMISSION_DENIED" if who == "another's name" else "UNAVAILABLE"
        assert code.name == expected
