"""In the image, Python reads the services' bytecode from one file, which `bundle.py` wrote.

Each container would otherwise open about a thousand files through the storage driver. `zipimport`
cannot serve, since most of these packages have extension modules and data beside their sources.
"""

import marshal
import mmap
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path

BUNDLE = Path(sys.prefix, "bytecode.bundle")

# Mapped, since a forked service closes every descriptor that it inherits.
with BUNDLE.open("rb") as _file:
    _index = marshal.loads(marshal.load(_file))
    _content = memoryview(mmap.mmap(_file.fileno(), 0, prot=mmap.PROT_READ))[_file.tell() :]


class BundledLoader(SourceFileLoader):
    def get_code(self, fullname):
        _, offset, size, _ = _index[fullname]
        return marshal.loads(_content[offset : offset + size])


class BundleFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _index:
            return None
        source, _, _, changed_s = _index[name]
        if "." in name:  # it goes by its package
            fresh = isinstance(
                getattr(sys.modules.get(name.partition(".")[0]), "__loader__", None), BundledLoader
            )
        else:  # an image that is built on this one may have another release of it
            fresh = Path(source).exists() and int(Path(source).stat().st_mtime) == changed_s
        return (
            spec_from_file_location(name, source, loader=BundledLoader(name, source))
            if fresh
            else None
        )


sys.meta_path.insert(sys.meta_path.index(PathFinder), BundleFinder)
