from flcgrid import roster
from flcgrid.live.service.context import Service
from flcgrid.live.service.entry import run_service
from flcgrid.sim.grids import grid_of

from .lockstep import LockstepCentral
from .real_time import RealTimeCentral


def serve(service: Service) -> None:
    scenario = service.scenario
    grid = grid_of(scenario)
    if service.join_run():
        (LockstepCentral if scenario.lockstep else RealTimeCentral)(service, grid).run()


run_service(roster.CENTRAL, serve)
