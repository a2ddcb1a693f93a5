"""Writes that a kill cannot tear."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    # The leading dot keeps Parquet readers from opening a draft.
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
