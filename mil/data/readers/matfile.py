"""Safe loading of MAT-files.

SciPy allocates whatever a header declares, and an invalid type code or deep nesting crashes the interpreter. `whosmat`
checks only the outermost arrays. All tags are therefore validated first, in SciPy's order.
"""

import io
import math
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from scipy.io import loadmat

from mil.data.readers.matfile73 import load_variables_73
from mil.data.source import Source
from mil.data.tables.limits import check_depth, check_value_count

# Element types and array classes of the Level 5 MAT-file format.
INT8 = 1
INT32 = 5
UINT32 = 6
MATRIX = 14
COMPRESSED = 15
UTF8 = 16
NUMBER_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 9: 8, 12: 8, 13: 8}
TEXT_TYPES = (1, 2, 4, 16, 17, 18)
CELL = 1
STRUCT = 2
OBJECT = 3
CHAR = 4
SPARSE = 5
FUNCTION = 16
OPAQUE = 17
NUMERIC = range(6, 16)
COMPLEX_FLAG = 0x800

MAX_FIELDS = 4096
MAX_SLOTS = 5_000_000  # cells, fields and empty sparse rows take memory but almost no space on disk


class MatlabVariables(NamedTuple):
    """The readable variables of a file by name, and whether it also contains objects that SciPy cannot read."""

    values: dict[str, Any]
    has_opaque_objects: bool


def load_variables(path: Path, source: Source | None = None) -> MatlabVariables:
    source = source or Source(str(path))
    with path.open("rb") as file:
        header = file.read(128)
        if header.startswith((b"MATLAB 7.3", b"\x89HDF")) or header[124:] == b"\x00\x02IM":
            return MatlabVariables(*load_variables_73(path, source))
        validator = _TagValidator(source, _get_byte_order(header, source))
        names = validator.list_variables(file, path.stat().st_size)
        source.check_memory(2 * 8 * validator.value_count)  # as stored, and as float64 bags
        values = loadmat(file, variable_names=names, spmatrix=False) if names else {}
    return MatlabVariables({name: values[name] for name in names if name in values}, validator.has_opaque_objects)


def _get_byte_order(header: bytes, source: Source) -> str:
    byte_order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(header[124:])
    if byte_order and 0 not in header[:4]:  # SciPy interprets a zero there as the Level 4 format
        return byte_order
    if b"MATLAB".startswith(header[:6]):
        raise source.make_error("is truncated or has a corrupt header. Copy or save it again.")
    raise source.make_error("is not a Level 5 MAT-file. In MATLAB or Octave, save it with save(filename, '-v7').")


class _TagValidator:
    """Checks that the declared type and size of every array agree with its stored data."""

    def __init__(self, source: Source, byte_order: str) -> None:
        self.source = source
        self.byte_order = byte_order
        self.value_count = self.slot_count = 0
        self.has_opaque_objects = False

    def list_variables(self, file: BinaryIO, file_size: int) -> list[str]:
        names = []
        while tag := file.read(8):
            type_code, size = struct.unpack(self.byte_order + "II", tag)
            if file.tell() + size > file_size:
                raise ValueError(f"it has {file_size:,} bytes but declares at least {file.tell() + size:,}")
            self.source.check_memory(3 * size)
            data = file.read(size)
            self.stream = io.BytesIO(self._decompress(data) if type_code == COMPRESSED else tag + data)
            self._count_declared(slots=1)
            if name := self._validate_array(0):
                names.append(name)
        self.stream = io.BytesIO()  # releases the last variable
        if len(set(names)) < len(names):
            raise ValueError("two variables have the same name")
        return names

    def _decompress(self, data: bytes) -> bytes:
        """Unpack at most the size that the leading tag declares. zlib verifies the checksum at the end."""
        _, size = struct.unpack(self.byte_order + "II", zlib.decompressobj().decompress(data, 8))
        self.source.check_memory(2 * size)
        decompressor = zlib.decompressobj()
        content = decompressor.decompress(data, size + 16)
        if not decompressor.eof:
            raise ValueError("a compressed variable is incomplete or too long")
        return content

    def _read_uint32_pair(self) -> tuple[int, int]:
        return struct.unpack(self.byte_order + "II", self.stream.read(8))

    def _count_declared(self, values: int = 0, slots: int = 0) -> None:
        self.value_count += values
        self.slot_count += slots
        check_value_count(self.source.name, self.value_count)
        if self.slot_count > MAX_SLOTS:
            raise self.source.make_error(f"declares more cells or empty rows than the limit of {MAX_SLOTS:,}.")

    def _read_element(self, type_codes: Any, max_bytes: int) -> tuple[int, bytes]:
        (word,) = struct.unpack(self.byte_order + "I", self.stream.read(4))
        inline_size, type_code = divmod(word, 2**16)  # up to four bytes are stored inside the tag
        size = inline_size or struct.unpack(self.byte_order + "I", self.stream.read(4))[0]
        data = self.stream.read(4 if inline_size else size + -size % 8)
        if type_code not in type_codes or size > min(max_bytes, len(data)):
            raise ValueError("an element has the wrong type or size")
        return type_code, data[:size]

    def _read_text(self) -> str:
        return self._read_element((INT8, UTF8), 64 * MAX_FIELDS)[1].decode("latin-1")

    def _read_integers(self, min_count: int, max_count: int) -> tuple[int, ...]:
        _, data = self._read_element((INT32, UINT32), 4 * max_count)
        numbers = struct.unpack(f"{self.byte_order}{len(data) // 4}i", data)
        if len(numbers) < min_count or min(numbers) < 0:
            raise ValueError("an array has invalid dimensions")
        return numbers

    def _validate_children(self, count: int, depth: int) -> None:
        check_depth(self.source.name, depth + 1)
        self._count_declared(slots=count)
        for _ in range(count):
            self._validate_array(depth + 1)

    def _validate_array(self, depth: int) -> str:
        """Consume one array and return its name, which is empty for an opaque or nested array."""
        type_code, size = self._read_uint32_pair()
        if type_code != MATRIX or not (size or depth):
            raise ValueError("a variable, cell or field is not an array")
        if not size:
            return ""
        self._read_uint32_pair()
        flags, capacity = self._read_uint32_pair()
        array_class = flags & 0xFF
        component_count = 2 if flags & COMPLEX_FLAG else 1
        if array_class == OPAQUE:
            self.has_opaque_objects = True
            for _ in ("name", "type system", "class"):
                self._read_text()
            self._validate_children(1, depth)
            return ""
        shape = self._read_integers(2, 32)
        name = self._read_text()
        count = math.prod(shape)
        self._count_declared(values=math.prod(max(length, 1) for length in shape))
        if array_class in NUMERIC:
            for _ in range(component_count):
                type_code, data = self._read_element(NUMBER_BYTES, 8 * count)
                if len(data) != count * NUMBER_BYTES[type_code]:
                    raise ValueError(f"an array of {count:,} numbers has {len(data):,} bytes")
        elif array_class == CHAR:
            _, text = self._read_element(TEXT_TYPES, 4 * count)
            self._count_declared(slots=max(count - len(text), 0))  # SciPy pads the text with spaces
        elif array_class == SPARSE and len(shape) == 2:
            self._count_declared(values=max(capacity - count, 0))
            _, row_indices = self._read_element((INT32, UINT32), 4 * max(capacity, 1))
            self._count_declared(slots=max(shape[0] - len(row_indices) // 4, 0))
            self._read_integers(shape[1] + 1, shape[1] + 1)  # column pointers
            for _ in range(component_count):
                self._read_element(NUMBER_BYTES, 8 * max(capacity, 1))
        elif array_class in (CELL, FUNCTION):
            self._validate_children(count if array_class == CELL else 1, depth)
        elif array_class in (STRUCT, OBJECT):
            if array_class == OBJECT:
                self._read_text()
            (width,) = self._read_integers(1, 1)
            names = self._read_text()
            if width == 0 or len(names) // width > MAX_FIELDS:
                raise ValueError("a struct has invalid field names")
            self._count_declared(slots=count)
            self._validate_children(count * (len(names) // width), depth)
        else:
            raise ValueError("an array has an unknown class")
        return name
