"""The parameter `route`: an exact fit, or an approximation whose cost is linear in the number of instances."""

import numpy as np

from mil.bags import Bags, Pool
from mil.utils.parameters import one_of

ROUTE = one_of("auto", "exact", "linear")
LINEAR_ROUTE_THRESHOLD = 15_000  # training instances; above it, the kernel matrix exceeds the default cache


def select_route(route: str | None, bags: Bags) -> str:
    """Resolve `route` to "exact" or "linear"."""
    is_linear = route == "linear" or (route == "auto" and bags.n_instances > LINEAR_ROUTE_THRESHOLD)
    return "linear" if is_linear else "exact"


def convert_for_route(route: str, bags: Bags) -> Bags:
    """Load the bags as float64 for the exact route. On the linear route, such a copy may not fit in memory."""
    if select_route(route, bags) == "linear":
        return bags
    bags = bags.in_memory()
    if bags.dtype == np.float64:
        return bags
    return Bags(Pool(bags.X.astype(np.float64), bags.offsets, names=bags.pool.names))
