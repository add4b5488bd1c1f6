"""What crosses the engine's two streams: packets of 32-bit little-endian words.

A packet starts with a command word and ends with the word marked `last`. The engine answers every
packet with one reply, whose final word is a status. After any status it is ready for the next packet.
"""

ENGINE_VERSION = 2  # of the instruction set, the packets and the register map
OLDEST_PROGRAM_VERSION = 1  # a program for any version since runs with the same results
LANES = 128

# Command words. The low 16 bits are a program address.
RUN = 1 << 28  # run from the address; the program reads the rest of the packet
PROGRAM = 2 << 28  # store the rest of the packet as instructions, from the address on
COUNTERS = 3 << 28  # reply with each counter as a low and a high word, and clear them
RUN_PAGED = 4 << 28  # as RUN, but the driver stands in for the window: see paging.py

STATUS = 0x5EED0000  # plus one of the codes below
OK = 0
BAD_COMMAND = 1
SHORT_PACKET = 2
LONG_PACKET = 3
BAD_INSTRUCTION = 4
BAD_ADDRESS = 5
BAD_FETCH = 6
OUTSIDE_WINDOW = 7
MEMORY_FAILED = 8
FETCHING = 9
STATUS_MEANINGS = {
    OK: "done",
    BAD_COMMAND: "the packet does not start with a command",
    SHORT_PACKET: "the packet ended before the program had read all that it needs",
    LONG_PACKET: "the program ended before the packet did",
    BAD_INSTRUCTION: "the program ran into a word that is no instruction",
    BAD_ADDRESS: "an event's address is beyond the inputs",
    BAD_FETCH: "the program fetched before the packet's end, or more than 1,023 words ahead",
    OUTSIDE_WINDOW: "the program fetched or stored outside its window of memory",
    MEMORY_FAILED: "the board's memory reported an error inside the window",
    FETCHING: "a paged run is waiting for the words that it fetched",
}

# Where a word that a program writes goes. The window's pointer moves on by each word stored or fetched.
TO_REPLY = 0
TO_WINDOW = 1
TO_POINTER = 2  # the word is the pointer's new value
TO_FETCH = 3  # the word is how many to fetch

COUNTER_MEANINGS = (
    (
        "cycles",
        "cycles spent running programs and awaiting the window, stalls apart; the same on every device",
    ),
    ("stalls", "cycles in which a running program was held by a starved or full stream, or by late memory"),
    ("row_reads", "rows read, each across all lanes"),
    ("row_writes", "rows written"),
    ("multiplies", "lane operations, each one multiply-add in every lane"),
    ("spikes", "events taken from spike planes or AER words, once for each loop that takes them"),
    ("synaptic_rows", "rows that those events addressed; times the lanes, synaptic operations"),
    ("saturated_rows", "row writes in which some lane saturated"),
)
COUNTER_NAMES = tuple(name for name, _ in COUNTER_MEANINGS)

# An AER word: address in bits 0-15, signed value in bits 16-30. Bit 31 makes it the end of a step instead.
AER_VALUE_SHIFT = 16
AER_MARK = 1 << 31


def engine_id(lanes: int = LANES) -> int:
    """The value of the ID register: "SL", the version and the lane count."""
    return 0x534C0000 | ENGINE_VERSION << 8 | lanes
