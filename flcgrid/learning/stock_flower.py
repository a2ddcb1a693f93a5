"""Starts Flower's own programs, for a run on SuperLink."""

import os
import subprocess
import sys
from pathlib import Path

from flcgrid.links.keys import Keys


def start(program: str, *arguments: object, home: Path) -> "subprocess.Popen[bytes]":
    """It dies with the calling thread, however that ends."""
    binaries = Path(sys.executable).parent
    environment = os.environ | {
        "FLWR_HOME": str(home),
        "PATH": f"{binaries}:{os.environ.get('PATH', '')}",
        "PYTHONPATH": ":".join(sys.path),  # with the user's plug-ins
        "NO_PROXY": "*",
        "no_proxy": "*",
    }
    command = ["setpriv", "--pdeathsig", "KILL", str(binaries / program), *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, cwd=home)


def write_secrets(keys: Keys, home: Path) -> tuple[Path, Path, Path]:
    """The authority, the certificate and the private key."""
    texts = {"ca.pem": keys.authority, "own.pem": keys.certificate, "own.key": keys.private_key}
    for name, text in texts.items():
        (home / name).touch(mode=0o600)
        (home / name).write_text(text, encoding="ascii")
    return home / "ca.pem", home / "own.pem", home / "own.key"
