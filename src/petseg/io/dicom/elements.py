"""A DICOM file cut into its elements, with every value left as bytes.

pydicom builds objects for every sequence of every slice, which takes longer than decoding the pixels and adds
up to minutes over a cohort. So it is left the dictionary, the decoders and the writing.
"""

import zlib
from dataclasses import dataclass
from struct import Struct

from pydicom import uid
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

Elements = dict[int, bytes]

PIXEL_DATA = 0x7FE0_0010
_LAST_META_TAG, _TRANSFER_SYNTAX = 0x0002_FFFF, 0x0002_0010
_ITEM_GROUP, _DELIMITERS, _UNDEFINED = 0xFFFE, (0xFFFE_E00D, 0xFFFE_E0DD), 0xFFFF_FFFF
_SHORT_VRS, _LONG_VRS = (
    {vr.encode() for vr in vrs} for vrs in (EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32)
)
_LAYOUTS = {order: (Struct(f"{order}HH2sH"), Struct(f"{order}I")) for order in "<>"}
_MOST_INFLATED_BYTES = 2**31


@dataclass(frozen=True)
class Encoding:
    syntax: str = uid.ExplicitVRLittleEndian
    explicit: bool = True

    @property
    def byte_order(self) -> str:
        return ">" if self.syntax == uid.ExplicitVRBigEndian else "<"

    def items(self, sequence: bytes) -> list[Elements]:
        if not sequence.startswith((b"\xfe\xff\x00\xe0", b"\xff\xfe\xe0\x00")):
            return []
        return [dict(self.cut(item)[0]) for _, item in self.cut(sequence)[0]]

    def cut(self, data: bytes, at: int = 0, last: int = _UNDEFINED) -> tuple[list[tuple[int, bytes]], int]:
        """The outermost elements up to the tag `last`, and where the rest begins."""
        head, long_length = _LAYOUTS[self.byte_order]
        found, depth, outer, begin = [], 0, 0, 0
        while at + 8 <= len(data) and (depth or outer < last):
            group, number, vr, length = head.unpack_from(data, at)
            tag = group << 16 | number
            if tag > last and not depth:
                break
            at += 8
            # Within an unknown sequence, even an explicit file leaves the VR out.
            named = self.explicit and group != _ITEM_GROUP
            if not (named and vr in _SHORT_VRS):
                at += 4 * (named and vr in _LONG_VRS)
                (length,) = long_length.unpack_from(data, at - 4)
            if not depth:
                outer, begin = tag, at
            if length == _UNDEFINED:
                depth += 1
            elif depth and tag in _DELIMITERS:
                depth -= 1
            else:
                at += length
            if not depth:
                found.append((outer, data[begin : at - 8 * (tag in _DELIMITERS)]))
        if depth or at > len(data):
            raise EOFError
        return found, at


def cut_file(data: bytes, last: int = PIXEL_DATA) -> tuple[Elements, Encoding]:
    meta, start = Encoding().cut(data, 132 if data[128:132] == b"DICM" else 0, _LAST_META_TAG)
    syntax = dict(meta).get(_TRANSFER_SYNTAX, b"").decode("latin-1").strip(" \0")
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        data, start = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[start:], _MOST_INFLATED_BYTES), 0
    explicit = data[start + 4 : start + 6] in _SHORT_VRS | _LONG_VRS  # whatever the syntax claims
    encoding = Encoding(syntax or uid.ImplicitVRLittleEndian, explicit)
    return dict(encoding.cut(data, start, last)[0]), encoding
