"""The overlay's register map: 32-bit registers at byte offsets in one AXI-Lite window.

The gateware, the drivers and the manual's table are all made from these definitions.
An offset that is not listed reads as 0 and ignores writes.
"""

WINDOW_BYTES = 0x1000

# The two DMA channels have the layout of Xilinx's AXI DMA in direct mode: a channel plus a register.
DMA_SEND = 0x00
DMA_RECEIVE = 0x30
DMA_CONTROL = 0x00
DMA_STATUS = 0x04
DMA_ADDRESS = 0x18
DMA_ADDRESS_HIGH = 0x1C
DMA_LENGTH = 0x28

DMA_RUN = 1 << 0
DMA_RESET = 1 << 2

DMA_HALTED = 1 << 0
DMA_IDLE = 1 << 1
DMA_INTERNAL_ERROR = 1 << 4
DMA_SLAVE_ERROR = 1 << 5
DMA_DECODE_ERROR = 1 << 6
DMA_ERRORS = DMA_INTERNAL_ERROR | DMA_SLAVE_ERROR | DMA_DECODE_ERROR

DMA_ALIGNMENT = 8  # bytes
DMA_ADDRESS_BITS = 40
DMA_LENGTH_BITS = 26
DMA_MAX_BYTES = (1 << DMA_LENGTH_BITS) - 4

ID = 0x80
RESET = 0x84
CLOCK_COUNT = 0x88
CLOCK_KHZ = 0x8C
ROUTE = 0x90
FIFO_STATUS = 0x94
FIFO_SEND = 0x98
FIFO_SEND_LAST = 0x9C
FIFO_RECEIVE = 0xA0
MEMORY_ADDRESS = 0xA4
MEMORY_ADDRESS_HIGH = 0xA8
MEMORY_WORDS = 0xAC

MEMORY_ALIGNMENT = 64  # bytes, of the window that programs may read and write
MEMORY_WORDS_BITS = 26

ROUTE_FIFO = 0
ROUTE_DMA = 1

FIFO_WORDS = 1024  # each way
FIFO_COUNT_MASK = 0xFFF
FIFO_ROOM_SHIFT = 0
FIFO_WAITING_SHIFT = 12
FIFO_ENDED = 1 << 24
FIFO_OVERRUN = 1 << 25
FIFO_UNDERRUN = 1 << 26

# Each register: name, access, meaning.
DMA_REGISTER_MEANINGS = (
    ("DMA_CONTROL", "rw", "starts and stops the channel; 0 after a reset"),
    ("DMA_STATUS", "r", "the channel's state; an error halts it until a reset"),
    ("DMA_ADDRESS", "rw", "the buffer's address, a multiple of 8"),
    ("DMA_ADDRESS_HIGH", "rw", "bits 32-39 of the address"),
    ("DMA_LENGTH", "rw", "bytes, a multiple of 4; a write starts the transfer; then, the bytes moved"),
)
REGISTER_MEANINGS = (
    ("ID", "r", '"SL", the engine version and the lane count'),
    ("RESET", "rw", "write 1 to reset the engine, FIFOs, route, window and DMA; reads 1 until that is done"),
    ("CLOCK_COUNT", "r", "clock cycles since loading; wraps, and runs through a soft reset"),
    ("CLOCK_KHZ", "r", "the clock that this overlay was built for"),
    ("ROUTE", "rw", "what feeds and drains the engine: 0 the FIFO, 1 the DMA; change it between packets"),
    ("FIFO_STATUS", "r", "how much can be sent and received now"),
    ("FIFO_SEND", "w", "a word of a packet"),
    ("FIFO_SEND_LAST", "w", "the last word of a packet"),
    ("FIFO_RECEIVE", "r", "takes a word of the reply"),
    ("MEMORY_ADDRESS", "rw", "where the programs' window of memory starts, a multiple of 64"),
    ("MEMORY_ADDRESS_HIGH", "rw", "bits 32-39 of that address"),
    ("MEMORY_WORDS", "rw", "the window's size, under 2^26 words; 0 after a reset. Change it between packets"),
)

# Each field: register, mask, name, meaning.
FIELD_MEANINGS = (
    ("DMA_CONTROL", DMA_RUN, "run", "transfers may start; cleared, the channel halts after the present one"),
    ("DMA_CONTROL", DMA_RESET, "reset", "the same as RESET"),
    ("DMA_STATUS", DMA_HALTED, "halted", "the channel is stopped"),
    ("DMA_STATUS", DMA_IDLE, "idle", "the last transfer is complete; 0 before the first"),
    ("DMA_STATUS", DMA_INTERNAL_ERROR, "internal error", "a bad address or length, or the reply did not fit"),
    ("DMA_STATUS", DMA_SLAVE_ERROR, "slave error", "the memory reported an error"),
    ("DMA_STATUS", DMA_DECODE_ERROR, "decode error", "there is no memory at the address"),
    ("FIFO_STATUS", FIFO_COUNT_MASK << FIFO_ROOM_SHIFT, "room", "words that can be sent"),
    ("FIFO_STATUS", FIFO_COUNT_MASK << FIFO_WAITING_SHIFT, "waiting", "words that can be received"),
    ("FIFO_STATUS", FIFO_ENDED, "ended", "the last waiting word ends the reply"),
    ("FIFO_STATUS", FIFO_OVERRUN, "overrun", "a word was sent with no room, and lost; until a reset"),
    ("FIFO_STATUS", FIFO_UNDERRUN, "underrun", "a word was received with none waiting; until a reset"),
)
