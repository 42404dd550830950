"""A pydicom decoder plugin for classic JPEG, of which the lossless kind is common in hospital archives.

Of pydicom's own two, one is under the GPL and the other, GDCM, aborts the process on a damaged file.
"""

from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)


def jpeg_decoder(syntax: uid.UID) -> Decoder:
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def is_available(syntax: str) -> bool:
    """pydicom asks every plugin."""
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    from imagecodecs import jpeg8_decode

    return jpeg8_decode(frame).astype(f"<u{runner.bits_allocated // 8}").tobytes()
