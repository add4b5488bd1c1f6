"""The figures of docs/events.md, from nmnist/ in the folder SPIKELOOM_DATA. About a CPU-minute."""

import sys
from collections.abc import Sequence

from tools.figures.images import HEADER, data_set, row
from tools.figures.seeded import Bench, print_sections, print_table


def nmnist(bench: Bench) -> None:
    choices: list[dict] = [{}, {"window_ms": 100}]
    print_table(HEADER, [row(bench, "N-MNIST", "events", 5, data_set("nmnist"), **each) for each in choices])


def main(arguments: Sequence[str] = ()) -> None:
    print_sections([nmnist], arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
