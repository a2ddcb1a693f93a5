"""Writing results so that none is torn or overwritten."""

import os
import secrets
from datetime import datetime
from pathlib import Path

from flcgrid.errors import InputError


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    # The leading dot keeps Parquet readers from opening a draft.
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def refuse_if_taken(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty, and an earlier run is never overwritten. "
            "Choose another folder with --out."
        )


def results_folder(out: Path | str | None, command: str) -> Path:
    """An empty folder for a command's results."""
    folder = Path(out or Path("runs", f"{command}-{new_run_id()}"))
    refuse_if_taken(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from None
    return folder
