"""A build folder, whose last bitstream is kept until there is a new one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from spikeloom.core import ownership
from spikeloom.core.progress import say

PREVIOUS = "previous"  # a whole build folder itself, so it can be deployed


@contextmanager
def rebuilding(
    folder: Path, files: Mapping[str, str], products: Sequence[str], scratch: Sequence[str]
) -> Iterator[None]:
    """Write a project, for the block to build. If that fails, the last build is put back.

    Args:
        folder: The build folder.
        files: The project's texts, by name.
        products: What the tools make of them, the bitstream first.
        scratch: The other files and folders that the tools write.
    """
    previous, is_built = folder / PREVIOUS, (folder / products[0]).exists()
    ownership.refuse_foreign(folder, files)
    ownership.claim(folder, *products, *scratch, *([PREVIOUS] if is_built else []))
    last = [name for name in (*products, *files) if is_built and (folder / name).exists()]
    for name in last:
        ownership.move(folder / name, previous)
    try:
        for name, text in files.items():
            ownership.write(folder / name, text)
        yield
    except BaseException:
        for name in reversed(last):
            ownership.move(previous / name, folder)
        if last:
            ownership.remove_folder(previous)
        raise
    if previous.is_dir() and not ownership.is_foreign(previous):
        if (folder / products[0]).exists():
            ownership.remove_folder(previous)
        else:
            say(f"Until then, the last build is kept in {previous}")
