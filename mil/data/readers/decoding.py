"""Conversion of a text file to UTF-8."""

import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
import numpy as np

from mil.data.readers.archives import read_unpacked_bytes
from mil.data.source import Source

R_ADVICE = (
    "is R data, which is not supported. In R, load it with load() or readRDS(), and export the data frame with "
    'write.csv(frame, "bags.csv", row.names = FALSE).'
)
_R_SIGNATURES = (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n", b"X\n\0\0")
_ERASED_FLASH = "\xff".encode() * 4
_BINARY_BYTES = re.compile(b"[\0-\x08\x1a]|" + _ERASED_FLASH)
# Western text has isolated accented letters. Another script decoded as Windows-1252 gives runs of them, and symbols.
_WESTERN = r"\0-~À-ÿŒœŠšŽžµ°²³±·£€§©®ªº«»…\xa0\u2013-\u201e"
_MOJIBAKE = re.compile(rf"[^{_WESTERN}]|[^\0-~]{{3}}|(?<![A-Za-z])[À-ÿ]{{2}}(?![A-Za-z])")


def read_utf8(path: Path, source: Source) -> bytes:
    """Return the decompressed text as UTF-8 with LF line ends, which is what the pandas parser takes."""
    data = read_unpacked_bytes(path, source)
    if data.startswith(_R_SIGNATURES):
        raise source.make_error(R_ADVICE)
    text = _transcode(data, source)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x1a" in text[-4:]:  # The DOS end-of-file marker.
        text = text.rstrip(b"\x1a\n") + b"\n"
    if not text or text.isspace():
        raise source.make_error("is empty.")
    # These scans are ten times faster than the regular expression.
    is_suspect = np.frombuffer(text, np.uint8).min() <= 8 or b"\x1a" in text or _ERASED_FLASH[:1] in text
    if is_suspect and (match := _BINARY_BYTES.search(text)):
        raise source.make_error(
            f"contains {'zero' if match[0] == b'\0' else 'binary'} bytes, so it is damaged, or is not a text file. "
            "Copy or export it again. If it is intact, unpack it, or set dataset.format or dataset.encoding.",
            text.count(b"\n", 0, match.start()) + 1,
        )
    # Text that was copied from Markdown may include its code fences.
    return re.sub(rb"(?m)^```.*", b"", text) if b"`" in text else text


def iter_lines(text: bytes, offset: int = 0) -> Iterator[str]:
    """Decode the lines from the byte `offset` lazily, without line ends."""
    stream = io.BytesIO(text)
    stream.seek(offset)
    return (line.decode().removesuffix("\n") for line in stream)


def _transcode(data: bytes, source: Source) -> bytes:
    if source.options.encoding is not None:
        try:
            return data.decode(str(source.options.encoding)).replace("\ufeff", "").encode()
        except (LookupError, UnicodeError) as error:
            message = f"cannot be read with dataset.encoding={source.options.encoding} ({error})."
            raise source.make_error(message) from error
    # Candidates in order of priority. With more of them, or ranked by the library, a table with a few accented
    # letters is mostly decoded as Big5 or UTF-16.
    encodings = [json.detect_encoding(data).removesuffix("-sig").replace("-", "_"), "cp1252", "latin_1"]
    if encodings[0] == "utf_8" and data.isascii():
        return data
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: min(map(encodings.index, match.could_be_from_charset)))
    text = str(match).replace("\ufeff", "")
    if encodings[0] not in match.could_be_from_charset:
        _report_legacy_encoding(text, source)
    return text.encode()


def _report_legacy_encoding(text: str, source: Source) -> None:
    mojibake = _MOJIBAKE.search(text)
    if mojibake is None:
        source.notes.append("Not UTF-8, so decoded as Windows-1252. For another encoding, set dataset.encoding.")
    elif not _BINARY_BYTES.search(text.encode()):
        source.warn(
            f"Not UTF-8, and decoding as Windows-1252 gives implausible text: {text[mojibake.start() :][:12]!r}. "
            "Set dataset.encoding, such as shift_jis, gbk, cp1251 or cp1250."
        )
