"""A NIfTI-2 header as NIfTI-1, the only kind that ITK reads. The voxels that follow are the same in both."""

import numpy as np

from ConformalSegLib.errors import InputError

NIFTI2_BYTES = 540
# Each field's count, and its type and offset in NIfTI-1 and then in NIfTI-2, as in nifti1.h and nifti2.h.
FIELDS = {
    "dim": (8, "i2", 40, "i8", 16),
    "intent_code": (1, "i2", 68, "i4", 504),
    "datatype, bitpix": (2, "i2", 70, "i2", 12),
    "pixdim": (8, "f4", 76, "f8", 104),
    "scl_slope, scl_inter": (2, "f4", 112, "f8", 176),
    "xyzt_units": (1, "u1", 123, "i4", 500),
    "qform_code, sform_code": (2, "i2", 252, "i4", 344),
    "quatern, qoffset, srow": (18, "f4", 256, "f8", 352),
}


def is_nifti2(header: bytes) -> bool:
    return header[4:8] == b"n+2\0"


def as_nifti1(header: bytes, source: str) -> tuple[bytes, int]:
    """A header of 352 bytes with no extensions, and where the voxels begin in the NIfTI-2 file."""
    if len(header) < NIFTI2_BYTES:
        raise EOFError("it ends within its header")
    order = "<" if int.from_bytes(header[:4], "little") == NIFTI2_BYTES else ">"
    if np.frombuffer(header, order + "i8", 8, 16).max() > np.iinfo(np.int16).max:
        raise InputError(f"{source} is NIfTI-2 with an axis too long for a scan. Give an MR volume.")
    old = bytearray(352)

    def put(offset: int, values: np.ndarray, kind: str) -> None:
        content = values.astype(order + kind).tobytes()
        old[offset : offset + len(content)] = content

    for count, old_kind, old_offset, kind, offset in FIELDS.values():
        put(old_offset, np.frombuffer(header, order + kind, count, offset), old_kind)
    put(0, np.array(348), "i4")  # sizeof_hdr
    put(108, np.array(len(old)), "f4")  # vox_offset
    old[344:348] = b"n+1\0"
    return bytes(old), int(np.frombuffer(header, order + "i8", 1, 168)[0])
