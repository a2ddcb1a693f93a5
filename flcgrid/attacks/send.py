"""Hands one order to the plant. As a module it does so from inside the plant's container."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from flcgrid import roster
from flcgrid.errors import RunError
from flcgrid.links.addresses import Addresses
from flcgrid.links.gate import Gate
from flcgrid.links.keys import keys_folder, load_keys
from flcgrid.links.plant import PeerEnd
from flcgrid.wire.grid_pb2 import Receipt, ToPlant

PATIENCE_S = 5.0


def send_order(event: dict[str, Any], address: str, keys: Path) -> dict[str, Any]:
    """The plant's receipt: its `run_id`, and an `error` or else the `id` and the whole `event`."""
    gate = Gate(roster.OPERATOR, load_keys(keys, roster.OPERATOR))
    plant = PeerEnd(address, gate, Receipt, immediate=False)
    plant.send(ToPlant(order=json.dumps(event)))
    for receipt in plant.receive(PATIENCE_S):
        answer = {"run_id": receipt.run_id, "error": receipt.error, "id": receipt.id}
        return answer | {"event": json.loads(receipt.event or "{}")}
    raise RunError(f"the plant at {address} does not answer. Is it frozen, or still loading?")


if __name__ == "__main__":
    os.nice(19)
    try:
        address = Addresses.from_environment().plant
        print(json.dumps(send_order(json.loads(sys.argv[1]), address, keys_folder())))
    except RunError as error:
        sys.exit(str(error))
