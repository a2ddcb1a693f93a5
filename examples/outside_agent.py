"""An agent that knows only protos/. It needs pyzmq, grpcio and grpcio-tools.

python outside_agent.py runs/NAME/agent-2.json
"""

import json
import queue
import secrets
import sys
import threading
import time
from pathlib import Path

import grpc
import zmq

sys.path.append(str(Path(__file__).resolve().parents[1] / "protos"))
grid = grpc.protos("grid.proto")
central, central_services = grpc.protos_and_services("central.proto")

join = json.loads(Path(sys.argv[1]).read_text())
name, machine, keys = join["agent"], join["machine"], join["keys"]

plant = zmq.Context().socket(zmq.DEALER)
plant.routing_id, plant.linger = f"{name}/{secrets.token_hex(8)}".encode(), 0
channel = grpc.insecure_channel(join["central"])
if keys:
    plant.curve_secretkey = keys["curve_secret"].encode()
    plant.curve_publickey = keys["curve_public"][name].encode()
    plant.curve_serverkey = keys["curve_public"]["plant"].encode()
    pems = (keys[each].encode() for each in ("authority", "private_key", "certificate"))
    named = [("grpc.ssl_target_name_override", "central"), ("grpc.max_reconnect_backoff_ms", 250)]
    channel = grpc.secure_channel(join["central"], grpc.ssl_channel_credentials(*pems), named)
plant.connect(f"tcp://{join['plant']}")

QUERIED = central.PaQuery.DESCRIPTOR.fields_by_name
queries, answers = queue.SimpleQueue(), queue.SimpleQueue()


def keep_asking():
    global queries
    ask = central_services.CentralStub(channel).Ask
    while True:
        grpc.channel_ready_future(channel).result()
        queries = queue.SimpleQueue()
        try:
            for answer in ask(iter(queries.get, None), metadata=[("agent", name)]):
                answers.put(answer)
        except grpc.RpcError:  # the centre has died
            queries.put(None)


def accelerating_pu(frame):
    """The centre's answer, or None if it is late."""
    queries.put(central.PaQuery(**{x.name: y for x, y in frame.ListFields() if x.name in QUERIED}))
    deadline = time.monotonic() + join["deadline_s"]
    try:
        while True:
            answer = answers.get(timeout=max(deadline - time.monotonic(), 0))
            if answer.frame == frame.frame:
                return answer.accelerating_pu
    except queue.Empty:
        return None


swing_rad = steady_pu = 0.0


def law(frame, accelerating_pu):
    """Pu = −Pa − α·ω − β·Δδ. Storage at the bus washes it out, as docs/terminal-control.md says."""
    global swing_rad, steady_pu
    power_pu, step_s = -accelerating_pu - machine["alpha"] * frame.speed_pu, 1 / join["rate"]
    if not (washout := join["washout"]):
        return power_pu - machine["beta"] * (frame.angle_rad - machine["rest_angle_rad"])
    swing_rad += machine["angle_rate"] * frame.speed_pu * step_s
    swing_rad *= washout["angle_s"] / (washout["angle_s"] + step_s)
    power_pu -= machine["beta"] * swing_rad
    passing_pu = min(max(power_pu - steady_pu, -washout["rating_pu"]), washout["rating_pu"])
    steady_pu += passing_pu * step_s / (washout["command_s"] + step_s)
    return 0.0 if frame.tripped else power_pu - steady_pu


threading.Thread(target=keep_asking, daemon=True).start()
grpc.channel_ready_future(channel).result()
while not plant.poll(100):
    plant.send(grid.ToPlant(hello=grid.Hello()).SerializeToString())
while plant.poll(3000):
    frame = grid.PmuFrame.FromString(plant.recv())
    if plant.poll(0):
        continue  # only the newest frame counts
    source, power = grid.Command.CENTRAL, accelerating_pu(frame)
    if power is None:
        source, power = grid.Command.LOCAL, machine["mechanical_pu"] - frame.terminal_power_pu
    command = grid.Command(frame=frame.frame, power_pu=law(frame, power), source=source)
    plant.send(grid.ToPlant(command=command).SerializeToString())
