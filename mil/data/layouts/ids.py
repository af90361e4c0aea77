"""Match the ids of a table to those of the bags, across spellings."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from mil.data.source import Source
from mil.data.tables.cells import is_number
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_id

_SUFFIXES = re.compile(
    r"(\.(svs|tiff?|ndpi|mrxs|scn|vms|vsi|bif|czi|isyntax|ome|dcm|nii|nrrd|mh[ad]|png|jpe?g|bmp|wav|mp[34]|fcs|txt"
    r"|h5|hdf5|h5ad|zarr|pth?|np[yz]|[ct]sv|parquet|mat|gz)|[_.-](features?|feats?|embeddings?|patches))+$",
    re.IGNORECASE,
)
_SMILES = re.compile(r"(Cl|Br|[BCNOPSFIbcnops]|\[[^\]]+\]|[-=#/\\().%\d])*+")
_DIRECTORIES = re.compile(r".*[/\\]")

IdMatches = dict[str, list[str]]
"""The ids that each cell text refers to."""


def strip_id(text: str) -> str:
    """Remove a file name's directories and suffixes. Only known suffixes are removed, since ids contain dots too."""
    return _SUFFIXES.sub("", _DIRECTORIES.sub("", text)) if _SUFFIXES.search(text) else text


def unify_id_spellings(ids: np.ndarray) -> np.ndarray:
    """Replace each id by its first spelling, ignoring leading zeros and, except in SMILES, letter case."""
    if all(map(_SMILES.fullmatch, ids)) and re.search(r"[=#(\[]", "".join(ids)):
        return np.array(ids, dtype=object)
    first: dict[str, str] = {}
    keys = (re.sub(r"^([a-z]+)[-_ ]?0*(\d+)$", r"\1\2", normalize_id(text)) for text in ids)  # P-01 is P1
    return np.array(list(map(first.setdefault, keys, ids, strict=True)), dtype=object)


# From the strictest to the loosest.
_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, strip_id, lambda text: normalize_id(strip_id(text)))


class IdIndex:
    """An index of bag or group ids. A looser spelling matches only a unique id that no stricter one has matched."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = [text for text in dict.fromkeys(ids) if text]
        self._lookups = []
        for normalize in _NORMALIZERS:
            keys = list(map(normalize, self.ids))
            counts = Counter(keys)
            self._lookups.append({key: text for key, text in zip(keys, self.ids, strict=True) if counts[key] == 1})

    def match(self, cells: Iterable[str]) -> IdMatches:
        """Return the cells that refer to any id. A cell may list several ids."""
        lists = {cell: [cell] if cell in self._lookups[0] else _split_id_list(cell) for cell in set(cells) if cell}
        matched = self._match_texts({text for texts in lists.values() for text in texts})
        unsplit = {cell for cell, texts in lists.items() if texts != [cell] and matched.keys().isdisjoint(texts)}
        matched |= self._match_texts(unsplit)
        lists |= {cell: [cell] for cell in unsplit}
        matches = {cell: [matched[text] for text in texts if text in matched] for cell, texts in lists.items()}
        return {cell: ids for cell, ids in matches.items() if ids}

    def _match_texts(self, texts: set[str]) -> dict[str, str]:
        matched: dict[str, str] = {}
        for normalize, lookup in zip(_NORMALIZERS, self._lookups, strict=True):
            taken = set(matched.values())
            for text in texts - matched.keys():
                match = lookup.get(normalize(text)) or lookup.get(normalize(_DIRECTORIES.sub("", text)))
                if match is not None and match not in taken:
                    matched[text] = match
        return matched


def _split_id_list(cell: str) -> list[str]:
    """Split `a;b`, `a, b` or `['a', 'b']`."""
    if is_number(cell):
        return [cell]
    return list(filter(None, (text.strip(" '\"") for text in re.split(r"[;,|\n]", cell.strip("[]")))))


def report_inexact_matches(matches: IdMatches, source: Source) -> None:
    pairs = [
        (cell, ids[0]) for cell, ids in sorted(matches.items()) if cell != ids[0] and len(_split_id_list(cell)) == 1
    ]
    loose = [f"{a} = {b}" for a, b in pairs if strip_id(b) not in (strip_id(a), strip_id(_DIRECTORIES.sub("", a)))]
    if loose:
        source.warn(f"Ids are matched ignoring letter case or leading zeros: {format_values(loose, width=120)}.")
    elif pairs:
        source.notes.append(f"Ids are matched without their directories and suffixes, as in {' = '.join(pairs[0])}.")
