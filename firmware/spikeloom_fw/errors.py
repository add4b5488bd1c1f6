"""What the firmware raises. Each message gives the cause and, where there is one, the way out."""


class FirmwareError(Exception):
    """The engine, its buses or a request failed."""


class DeadlineError(FirmwareError):
    """The engine did not answer within its allowance of cycles."""


class ReplyOverflowError(FirmwareError):
    """The reply was longer than the room given for it."""


class BridgeError(FirmwareError):
    """The UART bridge is silent, or serves another."""


class EngineBusyError(FirmwareError):
    """Another program holds the engine."""


class ModelFileError(FirmwareError):
    """A .loom file is damaged, or is for another engine."""
