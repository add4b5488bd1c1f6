"""Train through `spikeloom serve` for a long time, and check that memory stays flat on both sides.

python -m tools.soak --minutes 60
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SPIKELOOM = [sys.executable, "-m", "spikeloom"]
READINGS = 10
WARM_UP_READINGS = 2
MOST_GROWTH = 0.05


@contextmanager
def process(*arguments: str) -> Iterator["subprocess.Popen[str]"]:
    """A spikeloom command that is stopped when the block ends."""
    with subprocess.Popen([*SPIKELOOM, *arguments], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def twin_server() -> Iterator[tuple["subprocess.Popen[str]", str]]:
    """A server on loopback, in a process of its own, and its URL."""
    with process("serve", "--listen", "tcp://127.0.0.1:0") as server:
        assert server.stdout
        yield server, server.stdout.readline().split()[-1]


def megabytes(child: "subprocess.Popen[str]") -> float:
    if child.poll() is not None:
        sys.exit(f"{child.args} ended early.")
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(child.pid)])) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--data", default="mnist-small")
    options = parser.parse_args()
    readings = []
    with tempfile.TemporaryDirectory() as folder, twin_server() as (server, url):
        run = Path(folder, "run")
        train = ["train", "images", "--data", options.data, "--epochs", "10000000", "--quiet"]
        with process(*train, "--out", str(run), "--device", url) as client:
            print("| minutes | blocks | server, MB | client, MB |\n|---|---|---|---|")
            for count in range(1, READINGS + 1):
                time.sleep(60 * options.minutes / READINGS)
                readings.append((megabytes(server), megabytes(client)))
                blocks = sum(path.read_bytes().count(b"\n") - 1 for path in run.glob("metrics.csv"))
                cells = (
                    options.minutes * count / READINGS,
                    blocks,
                    *(round(size, 1) for size in readings[-1]),
                )
                print("|", " | ".join(f"{cell:g}" for cell in cells), "|", flush=True)
    for side, sizes in zip(("server", "client"), zip(*readings[WARM_UP_READINGS:], strict=True), strict=True):
        if max(sizes) > sizes[0] * (1 + MOST_GROWTH):
            sys.exit(f"The {side} grew from {sizes[0]:.0f} to {max(sizes):.0f} MB.")


if __name__ == "__main__":
    main()
