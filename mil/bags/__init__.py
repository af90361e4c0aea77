"""Containers for bags of instances, in memory or in files, and their validation."""

from mil.bags.centring import subtract_bag_medians
from mil.bags.container import Bags, Pool
from mil.bags.feature_names import NamedBags, check_feature_names, record_features
from mil.bags.files import BagFile, FileBag
from mil.bags.matrices import Matrix, compute_offsets, is_cheap_as_dense, to_dense
from mil.bags.statistics import Summary
from mil.bags.storage import is_large
from mil.bags.streaming import check_memory_to_load, estimate_bag_memory, supports_streaming
from mil.bags.validation import are_streamed, as_bags, check_fitted_bags, compute_digests, get_bag_sizes, open_bags

__all__ = [
    "BagFile",
    "Bags",
    "FileBag",
    "Matrix",
    "NamedBags",
    "Pool",
    "Summary",
    "are_streamed",
    "as_bags",
    "check_feature_names",
    "check_fitted_bags",
    "check_memory_to_load",
    "compute_digests",
    "compute_offsets",
    "estimate_bag_memory",
    "get_bag_sizes",
    "is_cheap_as_dense",
    "is_large",
    "open_bags",
    "record_features",
    "subtract_bag_medians",
    "supports_streaming",
    "to_dense",
]
