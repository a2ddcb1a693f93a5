"""For a service that has no other business with the plant."""

from flcgrid.links.plant import PeerEnd
from flcgrid.service.context import Service
from flcgrid.wire.grid_pb2 import Hello


def greet_plant(service: Service) -> None:
    """Tell the plant that we are ready, until frames begin."""
    plant = PeerEnd(service.settings.addresses.plant, service.gate, Hello)
    # In lockstep the plant also waits for a service that has been restarted.
    always = service.scenario.lockstep
    service.chores.append(
        lambda: plant.hello(service.run_id) if always or not service.running.is_set() else None
    )
