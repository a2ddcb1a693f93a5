"""Writing results so that none is torn or overwritten."""

import os
import secrets
from datetime import datetime
from pathlib import Path

from flcgrid.errors import InputError

LEAST_FREE_FILES = 1000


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


def lack_of_room(folder: Path, keep_free_mb: float) -> str | None:
    nearest = next(
        each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()
    )
    disk = os.statvfs(nearest)
    free_mb = disk.f_bavail * disk.f_frsize / 1e6
    if disk.f_files and disk.f_favail < LEAST_FREE_FILES:
        return f"the disk of {folder} has room for only {disk.f_favail} more files"
    if free_mb < keep_free_mb:
        limit = f"keep_free_mb is {keep_free_mb:,.0f}"
        return f"the disk of {folder} has {free_mb:,.0f} MB free, and {limit}"
    return None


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
