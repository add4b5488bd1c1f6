"""Opening users' files, gzipped or not, with errors that name the file."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from spikeloom.core.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 22


@contextmanager
def opened(path: Path, may_be_gzipped: bool = True) -> Iterator[BufferedIOBase]:
    """The file's bytes as a stream, decompressed if it is gzipped, whatever its name."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if may_be_gzipped and file.peek(2)[:2] == GZIP_MAGIC else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_up_to(stream: BufferedIOBase, size: int) -> bytearray:
    """Memory follows what the stream really holds, not what its header claims."""
    content = bytearray()
    while chunk := stream.read(min(CHUNK_BYTES, size - len(content))):
        content += chunk
    return content


def read_bytes(path: Path, limit: int, may_be_gzipped: bool = True) -> bytearray:
    with opened(path, may_be_gzipped) as stream:
        is_packed = isinstance(stream, gzip.GzipFile)  # then seeking measures it, and keeps nothing
        if (stream.seek(limit + 1) if is_packed else path.stat().st_size) <= limit:
            if is_packed:
                stream.seek(0)
            return read_up_to(stream, limit)
    raise InputError(f"{path} holds more than the limit of {limit:,} bytes. Split it, or use a part.")


def cache_folder(name: str) -> Path:
    from spikeloom_overlay.sim import toolchain

    return toolchain.cache_folder() / "data" / name
