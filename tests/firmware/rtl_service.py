"""The board's service under MicroPython, with the compiled RTL where /dev/mem would be.

Arguments: the compiled overlay, and optionally a script to run in place of the service.
"""

import sys

import ffi

from spikeloom_fw import fifo, registers, service
from spikeloom_fw.ports import mapped

POLL_CYCLES = 64  # the port only polls, so time has to pass inside its reads
library = ffi.open(sys.argv.pop(1))
board = library.func("p", "board_open", "qis")(-1, 40, "")
read, write = library.func("I", "board_read", "pI"), library.func("v", "board_write", "pII")
run = library.func("v", "board_run", "pQ")


class RtlRegisters:
    def __init__(self, path, offset):
        self.words = self

    def __getitem__(self, index):
        if 4 * index == registers.FIFO_STATUS:
            run(board, POLL_CYCLES)
        return read(board, 4 * index)

    def __setitem__(self, index, value):
        write(board, 4 * index, value)

    def close(self):
        pass


mapped.Registers, mapped.check_fabric = RtlRegisters, lambda: None
mapped.MappedPort.backend = "rtl"
fifo.SLACK_SECONDS = 600  # the simulation is a thousand times slower than the clock in its register

if len(sys.argv) > 1:
    del sys.argv[0]
    with open(sys.argv[0]) as script:  # noqa: PTH123
        exec(script.read(), {"__name__": "__main__"})
else:
    service.main()
