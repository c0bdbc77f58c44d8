"""Telling the user what a file is, when it is not a checkpoint."""

from __future__ import annotations

from jitgraph._checkpoint.unpickling import CheckpointError

HEAD_BYTES = 64
_SIGNATURES = {
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint or a .npz file",
    b"jitgraph program ": "it is a saved program; read it with jit.load",
    b"\x93NUMPY": "it is a NumPy .npy file; read it with numpy.load",
    b"\x89HDF": "it is an HDF5 file",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"\x80\x02\x8a\x0al\xfc\x9c": "it is a PyTorch checkpoint",
    b"\xef\xbb\xbf": "it starts with a byte order mark, so it is text or was saved by a text editor",
    bytes(12): "it starts with zeros, as a file that was never filled and Paddle's static-graph weights do",
}


def require_pickle(head: bytes) -> None:
    """Raise unless a file that starts with `head` can be a pickled checkpoint."""
    if not head:
        raise CheckpointError("the file is empty")
    for signature, cause in _SIGNATURES.items():
        if head.startswith(signature):
            raise CheckpointError(cause)
    if not head.startswith(b"\x80"):
        raise CheckpointError(f"it is neither a Paddle checkpoint nor a safetensors file: it starts with {head[:24]!r}")
