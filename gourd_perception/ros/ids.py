"""Fruit ids that no earlier run of the node has used."""

import fcntl
import logging
import os
from pathlib import Path
from time import time_ns

log = logging.getLogger(__name__)
IDS_PER_RUN = 10**8


def unused_id() -> int:
    """The start of a fresh block. It is the clock's microseconds, unless a file knows of a later one.

    The file covers a robot whose clock starts in the past, and the clock a container that has lost the file.
    """
    first = time_ns() // 10**8 * 10**5 + 1
    path = (
        Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        / "gourd_perception"
        / "next_id"
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            stored = file.read(16)
            first = max(first, int(stored) if stored.isdigit() else 0)
            os.pwrite(file.fileno(), b"%016d" % (first + IDS_PER_RUN), 0)
            os.fsync(file.fileno())
    except OSError as error:
        log.warning("fruit ids rest on the clock alone: %s", error)
    return first
