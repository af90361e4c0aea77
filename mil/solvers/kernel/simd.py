"""A compiler hint for compute-bound loops."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _generate_vector_hint(_: Any) -> Any:
    """Allow 512-bit vectors in the calling function. On Intel processors, LLVM defaults to 256 bits.

    Results are unchanged, provided that the function does not allow reordering sums.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.attributes.update({'"prefer-vector-width"="512"'})
        return context.get_dummy_value()

    return types.none(), generate_code


use_widest_vectors: Any = intrinsic(_generate_vector_hint)
