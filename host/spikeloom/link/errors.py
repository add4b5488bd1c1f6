"""How a device fails."""

from spikeloom.core.errors import SpikeloomError


class EngineError(SpikeloomError):
    """The firmware or the engine refused a request, or missed its deadline. The device is still usable."""


class LinkError(SpikeloomError):
    """The board cannot be reached."""


class BusyError(LinkError):
    """Another program is using the engine."""


class StateLostError(SpikeloomError):
    """The link is back, but the engine no longer holds this client's program and weights.

    The device and its stored data sets are usable: load the model again and go on.
    """
