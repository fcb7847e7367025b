"""Refusing a job that cannot fit in memory before it starts."""

from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take, within any limit of its container or cluster job."""
    room = [psutil.virtual_memory().available]
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, used = (
            ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        )
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = CGROUP / controllers / level
            try:
                # Cached files count as use but are given back on demand, so they are left out.
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                room.append(int((folder / limit).read_text()) - int(stat[used]))
            except (OSError, ValueError, KeyError):  # no such level, or a limit of 'max'
                continue
    return max(min(room), 0)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise ValueError if `what` needs more memory than is available."""
    available = available_memory()
    if n_bytes > available:
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.2f} GB of memory, but only "
            f"{available / 1e9:,.2f} GB is available. {remedy}"
        )
