"""A testbed for federated learning control of power grids under cyber-attack."""

import os
import time

__version__ = "0.1.0"

IMPORTED_UNIX_S = time.time()  # where a run's start-up time is counted from

# Flower reads these as it loads. A testbed must send nothing out and install nothing.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
