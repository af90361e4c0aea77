"""Resolution of the kernel parameter `gamma` on training bags."""

from mil.bags import Bags
from mil.kernels import compute_gamma, parse_gamma
from mil.utils.cache import CacheSlot

_GAMMA: CacheSlot[float] = CacheSlot("gamma by rule")


def resolve_gamma(gamma: float | str, bags: Bags) -> float:
    """Return the numeric value of `gamma`, such as "scale/4", on these bags."""
    rule, factor = parse_gamma(gamma)
    if rule is None:
        return factor
    return factor * bags.pool.shared.fetch(_GAMMA, lambda: compute_gamma(rule, bags.X), (rule, bags.members.tobytes()))
