"""For a service that has no other business with the plant."""

from flcgrid.links.plant import PeerEnd
from flcgrid.service.context import Service
from flcgrid.wire.grid_pb2 import Hello


def greet_plant(service: Service) -> None:
    """Tell the plant that we are ready, until frames begin."""
    plant = PeerEnd(service.settings.addresses.plant, service.name, Hello)
    service.chores.append(lambda: None if service.running.is_set() else plant.hello(service.run_id))
