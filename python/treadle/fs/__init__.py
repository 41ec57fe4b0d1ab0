"""Files on a local disk, HDFS or S3, for any Python program. It needs no TensorFlow."""

from __future__ import annotations

import os
from typing import Any

from treadle._errors import Error
from treadle.fs._files import open

__all__ = ["filesystem", "open"]


def filesystem(url: str | os.PathLike[str]) -> Any:
    """The fsspec file system that `url` is on, for pyarrow and pandas. It claims no scheme."""
    try:
        from treadle.fs import _fsspec
    except ModuleNotFoundError as error:
        if error.name != "fsspec":
            raise
        raise Error("treadle.fs.filesystem needs fsspec", "pip install fsspec") from None
    return _fsspec.filesystem(os.fspath(url))
