"""Detection of padding rows in an array of shape (bags, rows, features)."""

import numpy as np

from mil.data.source import Source

type NamedArray = tuple[str, np.ndarray]


def find_instance_rows(
    padded: np.ndarray, sizes: NamedArray | None, mask: NamedArray | None, source: Source
) -> np.ndarray:
    """Return a (bags, rows) mask of the instances: from `mask`, from `sizes`, or else from the values."""
    bag_count, row_count, width = padded.shape
    is_instance = None
    if sizes:
        name, counts = sizes[0], sizes[1].ravel()
        if len(counts) != bag_count or not np.isin(counts, np.arange(1, row_count + 1)).all():
            raise source.make_error(
                f"{name} must have one integer from 1 to {row_count} for each of the {bag_count} bags."
            )
        is_instance = np.arange(row_count) < counts[:, None]
        if not _is_constant(padded[~is_instance]) and _is_constant(padded[~is_instance[:, ::-1]]):
            is_instance = is_instance[:, ::-1]  # Keras pads at the start
    if mask:
        name = mask[0]
        is_unmasked = _parse_mask(padded, *mask, source)
        if is_instance is not None and (is_unmasked.sum(axis=1) != is_instance.sum(axis=1)).any():
            raise source.make_error(f"{name} and the bag sizes disagree. Save only one of them.")
        is_instance = is_unmasked
        if not is_instance.any(axis=1).all():
            raise source.make_error(f"{name} leaves bag {is_instance.any(axis=1).argmin() + 1} empty. Remove the bag.")
    if is_instance is not None:
        source.notes.append(f"Padding: {(~is_instance).sum():,} rows are excluded, as {name} specifies.")
        return is_instance
    for fill_value in (0, -1, np.nan) if width > 1 else (np.nan,):
        is_filled = (np.isnan(padded) if np.isnan(fill_value) else padded == fill_value).all(axis=2)
        if is_padding(is_filled):
            source.warn(
                f"{is_filled.sum():,} rows at the ends of the bags contain only {fill_value}, and are excluded as "
                "padding. To specify which rows are instances, save an array named lengths or mask."
            )
            return ~is_filled
    return np.ones((bag_count, row_count), dtype=bool)


def is_padding(is_filled: np.ndarray) -> bool:
    """Whether the marked rows of a (bags, rows) mask are all leading or all trailing, and cover no whole bag."""
    steps = np.diff(is_filled.astype(np.int8), axis=1)
    return bool(is_filled.any() and not is_filled.all(axis=1).any() and ((steps >= 0).all() or (steps <= 0).all()))


def _parse_mask(padded: np.ndarray, name: str, mask: np.ndarray, source: Source) -> np.ndarray:
    """Return the instance mask. PyTorch masks mark the padding, and most others mark the instances."""
    bag_count, row_count, _ = padded.shape
    if mask.shape[:2] != (bag_count, row_count) or not np.isin(mask, (0, 1)).all():
        raise source.make_error(f"{name} must be 0 or 1 for each of the {bag_count} x {row_count} rows.")
    mask = mask.reshape(bag_count, row_count, -1).max(axis=2) > 0
    may_mark_padding = "pad" in name.lower() or _is_constant(padded[mask])
    marks_padding = not mask.any() or (may_mark_padding and not mask.all() and not _is_constant(padded[~mask]))
    return ~mask if marks_padding else mask


def _is_constant(values: np.ndarray) -> bool:
    return values.size > 0 and bool(np.isnan(values).all() or values.min() == values.max())
