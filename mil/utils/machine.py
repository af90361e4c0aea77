"""Hardware information that results record."""

import platform
from functools import cache
from pathlib import Path


@cache
def get_processor_name() -> str:
    """Return the CPU model. On Linux, `platform` reports only the architecture."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, None) or platform.processor() or platform.machine()
