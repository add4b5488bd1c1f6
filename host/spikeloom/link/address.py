"""Device URLs: `twin`, `rtl`, `tcp://HOST[:PORT]`, `serial://PORT`, `ulx3s://PORT`; options follow a `?`."""

import math
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from spikeloom.core.errors import InputError
from spikeloom_fw.packets import LANES
from spikeloom_fw.ports.uart import RETRY_SECONDS, TRIES
from spikeloom_fw.protocol import DEFAULT_BAUD, DEFAULT_PORT

SIMULATORS = ("twin", "rtl")
LANE_COUNTS = (8, 16, 32, 64, 128)
_OPTIONS = {
    "twin": ("lanes",),
    "rtl": ("lanes",),
    "tcp": ("reconnect", "retry"),
    "serial": ("baud", "reconnect", "retry"),
    "ulx3s": ("reconnect", "retry"),
}
_DEFAULTS: dict[str, dict] = {"ulx3s": {"reconnect": TRIES * RETRY_SECONDS, "retry": RETRY_SECONDS}}


@dataclass(frozen=True)
class Address:
    """A parsed device URL."""

    scheme: str
    place: str = ""  # a host, or a serial port's name
    port: int = DEFAULT_PORT
    lanes: int = LANES
    baud: int = DEFAULT_BAUD
    reconnect: float = 30.0  # seconds for which a lost link is tried again
    retry: float = 1.0  # seconds of silence after which a request is first sent again

    def __str__(self) -> str:
        if self.scheme == "tcp":
            host = f"[{self.place}]" if ":" in self.place else self.place
            return f"tcp://{host}:{self.port}"
        if self.scheme == "serial":
            return f"serial://{self.place}" + (f"?baud={self.baud}" if self.baud != DEFAULT_BAUD else "")
        return f"{self.scheme}://{self.place}" if self.place else self.scheme


def parse_address(url: str) -> Address:
    """Parse a device URL, or raise an InputError that shows the forms."""
    base, _, query = url.strip().partition("?")
    scheme, _, place = base.partition("://")
    scheme = scheme.lower()
    if scheme not in _OPTIONS or bool(place) == (scheme in SIMULATORS):
        raise InputError(
            f"{base!r} is no device. Use twin, rtl, tcp://HOST[:PORT], serial://PORT[?baud=N] or ulx3s://PORT."
        )
    options: dict = {name: _option(scheme, name, text) for name, text in parse_qsl(query, True)}
    if options.get("lanes", LANES) not in LANE_COUNTS:
        raise InputError(f"An engine has 8, 16, 32, 64 or 128 lanes, not {options['lanes']}.")
    if scheme == "tcp":
        place, options["port"] = _host_and_port(base)
    return Address(scheme, place, **_DEFAULTS.get(scheme, {}) | options)


def _option(scheme: str, name: str, text: str) -> float:
    if name not in _OPTIONS[scheme]:
        raise InputError(
            f"A {scheme} device has no option {name!r}. It takes: {', '.join(_OPTIONS[scheme])}."
        )
    try:
        value = type(getattr(Address, name))(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e9:
        raise InputError(f"The device option {name} must be a positive number, not {text!r}.")
    return value


def _host_and_port(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.username is None and parts.path in ("", "/"):
            parts.hostname.encode("idna")  # as the socket module will
            return parts.hostname, DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        pass
    raise InputError(
        "A TCP device is tcp://HOST or tcp://HOST:PORT, with a port up to 65535 and no user name."
    )
