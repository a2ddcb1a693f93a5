import sys

from flcgrid.live.service.entry import run_service

from .process import serve
from .trainer_process import fork_trainer

run_service(sys.argv[1], serve, before_threads=fork_trainer)
