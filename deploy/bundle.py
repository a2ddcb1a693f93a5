"""Gathers the bytecode of all that the services import into one file, for `sitecustomize.py`."""

import marshal
import shutil
import sys
import sysconfig
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

# Those of every service come first, so that each reads as little of the file as it can.
MODULES = """
    flcgrid.keeper flcgrid.live.service.entry flcgrid.agents.process flcgrid.compiler
    flcgrid.agents.rounds flcgrid.fl_server.server flcgrid.plant.real_time
    flcgrid.central_controller.real_time flcgrid.cli.compose_init flcgrid.monitor.loop pandas
"""

for name in MODULES.split():
    import_module(name)
import_module("flcgrid.live.service.warm_up").preload()

index, content = {}, bytearray()
for name, module in list(sys.modules.items()):
    loader = getattr(vars(module).get("__spec__"), "loader", None)
    if type(loader) is SourceFileLoader and loader.name == name:
        code = marshal.dumps(loader.get_code(name))
        index[name] = loader.path, len(content), len(code), int(Path(loader.path).stat().st_mtime)
        content += code
Path(sys.prefix, "bytecode.bundle").write_bytes(marshal.dumps(marshal.dumps(index)) + content)
shutil.copy(Path(__file__).with_name("sitecustomize.py"), sysconfig.get_path("purelib"))
