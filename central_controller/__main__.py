from flcgrid import roster
from flcgrid.service.entry import run_service

from .server import serve

run_service(roster.CENTRAL, serve)
