"""How much memory this process can still take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

GROUPS = Path("/proc/self/cgroup")
GROUP_FOLDER = Path("/sys/fs/cgroup")
# By the controller that /proc names, for versions 2 and 1: the file of the limit, and the count of what is
# used other than as file cache.
_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_memory() -> int:
    """The bytes that the machine has available, or that a container's limit leaves if those are fewer."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_room_in_groups()])


def _room_in_groups() -> Iterator[int]:
    """What each control group that holds this process has left."""
    for line in GROUPS.read_text().splitlines() if GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for each in (group, *group.parents) if controller in _NAMES else ():
            folder, (limit, used) = GROUP_FOLDER / controller / each, _NAMES[controller]
            with contextlib.suppress(OSError, ValueError, KeyError):  # no such group, or it has no limit
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(0, int((folder / limit).read_text()) - int(counts[used]))
