"""Memory limits, and configuration of the allocator."""

import ctypes
import gc
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from mil.exceptions import InputError

GIGABYTE = 2**30
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for cgroups v2 and v1: the files of the limit and the usage, and the prefix of the statistics.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def get_available_memory() -> float:
    """Return the free bytes, within the limits of the container, the SLURM job and `ulimit -v`."""
    import psutil  # reports the whole machine, without limits

    return min(
        [
            psutil.virtual_memory().available,
            *_get_cgroup_headroom(),
            *_get_slurm_allocation(),
            _get_address_space_headroom(),
        ]
    )


def _get_address_space_headroom() -> float:
    """Return the bytes left under `ulimit -v`."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if limit == psutil.RLIM_INFINITY else max(limit - process.memory_info().vms, 0)


def _get_cgroup_headroom() -> Iterator[int]:
    """Yield the unused bytes of this process's control group and of each ancestor."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.is_file() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controller]
        group_path = Path(group.lstrip("/"))
        for directory in (_CGROUP_ROOT / controller / part for part in (group_path, *group_path.parents)):
            limit, usage, statistics = (
                _read_text(directory / name) for name in (limit_file, usage_file, "memory.stat")
            )
            if limit.isdigit():
                counts = dict(map(str.split, statistics.splitlines()))
                # The page cache counts as usage, but is reclaimable.
                cached = sum(int(counts.get(prefix + kind, 0)) for kind in ("active_file", "inactive_file"))
                yield max(int(limit) - max(int(usage or 0) - cached, 0), 0)


def _read_text(path: Path) -> str:
    return path.read_text().strip() if os.access(path, os.R_OK) else ""


def _get_slurm_allocation() -> list[int]:
    """Not every cluster enforces the allocation with a control group. A request of 0 means the whole node."""

    def read_variable(name: str) -> int:
        return int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0

    cores = read_variable("CPUS_ON_NODE") or read_variable("CPUS_PER_TASK") or 1
    megabytes = read_variable("MEM_PER_NODE") or read_variable("MEM_PER_CPU") * cores
    return [megabytes * 2**20] if megabytes else []


def check_available_memory(needed: float, work: str, advice: str, limit_gb: float | None = None) -> None:
    """Raise InputError if `needed` bytes exceed `limit_gb`, which defaults to the available memory."""
    if limit_gb is None and needed < GIGABYTE / 8:  # avoids system calls in small fits
        return
    limit = get_available_memory() if limit_gb is None else min(limit_gb * GIGABYTE, _get_address_space_headroom())
    if needed > limit and limit_gb is None:
        _release_freed_memory()
        limit = get_available_memory()
    if needed > limit:
        raise InputError(
            f"{work} needs about {needed / GIGABYTE:.1f} GB of memory, and {limit / GIGABYTE:.1f} GB is "
            f"available. To make it fit, {advice}."
        )


def _release_freed_memory() -> None:
    """Return freed memory to the system, which counts it as used while glibc retains it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def configure_allocator() -> None:
    """Make glibc retain and reuse large blocks. The effect is permanent, so call it only in milbench's own processes.

    Each fold allocates a new kernel cache, and page faults are slow in virtual machines: this saves a quarter of SVR-
    SVM's CPU time on Musk2. glibc reads the equivalent environment variables only at process start.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * GIGABYTE - 1)
