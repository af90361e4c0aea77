import gc
import os
import weakref
from types import SimpleNamespace

import psutil
import pytest

from mil.exceptions import InputError
from mil.utils import memory

GB = memory.GIGABYTE


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Simulate 64 GB of free memory, and return a function that adds control groups."""
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


def test_ancestor_cgroup_limit_counts_minus_usage(machine):
    job = {"memory.max": 8 * GB, "memory.current": 5 * GB, "memory.stat": f"anon 1\ninactive_file {2 * GB}"}
    machine({"own": "0::/job/step", "job/step/memory.max": "max"} | {f"job/{k}": v for k, v in job.items()})
    assert memory.get_available_memory() == 5 * GB


def test_cgroup_v1_container_reads_limit_at_root(machine):
    files = {"limit_in_bytes": 4 * GB, "usage_in_bytes": 2 * GB, "stat": f"active_file 7\ntotal_active_file {GB}"}
    machine({"own": "5:cpu,cpuacct:/x\n4:memory:/docker/a:b"} | {f"memory/memory.{k}": v for k, v in files.items()})
    assert memory.get_available_memory() == 3 * GB


@pytest.mark.parametrize(
    ("job", "gigabytes"),
    [
        ({}, 64),
        ({"MEM_PER_NODE": 0}, 64),
        ({"MEM_PER_NODE": 2048}, 2),
        ({"MEM_PER_CPU": 1024}, 1),
        ({"MEM_PER_CPU": 1024, "CPUS_PER_TASK": 4}, 4),
        ({"MEM_PER_CPU": 1024, "CPUS_ON_NODE": 128}, 64),
    ],
)
def test_slurm_allocation_bounds_available_memory(machine, monkeypatch, job, gigabytes):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert memory.get_available_memory() == gigabytes * GB


def test_garbage_is_collected_before_work_is_refused(monkeypatch):
    class Cache:
        pass

    cache = Cache()
    cache.itself = cache
    reference = weakref.ref(cache)
    monkeypatch.setattr(memory, "get_available_memory", lambda: GB if reference() else 4 * GB)
    gc.collect()  # promotes it to the oldest generation, which automatic collections skip
    del cache
    memory.check_available_memory(2 * GB, "The fit", "use less")
    with pytest.raises(InputError, match=r"4\.0 GB is available"):
        memory.check_available_memory(5 * GB, "The fit", "use less")


@pytest.mark.parametrize("limit_gb", [None, 100])
def test_address_space_limit_bounds_available_memory(limit_gb):
    process = psutil.Process()
    original = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + GB // 2, original[1]))
    try:
        memory.check_available_memory(GB / 4, "The fit", "use less", limit_gb)
        with pytest.raises(InputError, match=r"0\.5 GB is available"):
            memory.check_available_memory(GB, "The fit", "use less", limit_gb)
    finally:
        process.rlimit(psutil.RLIMIT_AS, original)
