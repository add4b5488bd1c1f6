"""The errors that users see: each message gives the cause and the way out."""


class SpikeloomError(Exception):
    """Something failed that the input did not cause. The command line exits with 1."""


class InputError(SpikeloomError, ValueError):
    """Bad input or usage. The command line exits with 2."""
