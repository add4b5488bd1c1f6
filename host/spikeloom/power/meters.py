"""What `--meter` names: the board's own sensor, an INA module on a serial port, or a user's class."""

import math
import queue
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.power.instruments import Instrument, instrument_opener
from spikeloom_fw.power import LEAST_WATTS, MOST_WATTS

if TYPE_CHECKING:
    from spikeloom.link import Device

Clock = Callable[[], float]

WITHOUT_INSTRUMENT = ("auto", "none", "hwmon")
READ_EVERY_SECONDS = 0.1
LAG_SECONDS = 0.2  # three conversions to a reading, and up to two more since the first of them began
CLOSE_SECONDS = 2.0


class Reading(NamedTuple):
    """Watts at a time, or None and the reason."""

    seconds: float
    watts: float | None
    problem: str = ""


class Meter(Protocol):
    rail: str
    resolution: float  # watts
    lag: float  # seconds until a change of power shows in full

    def drain(self) -> list[Reading]:
        """The readings since the last call, oldest first. Never raises."""

    def close(self) -> None: ...


class BoardMeter:
    """The board's hwmon sensor, which the firmware samples."""

    resolution = 0.0125  # the ZCU104's; the KV260's steps are 10 mW
    lag = LAG_SECONDS

    def __init__(self, device: "Device", rail: str, clock: Clock) -> None:
        self.rail = rail
        self._device = device
        self._clock = clock
        device.power()  # starts the sampling, and drops what an earlier client left

    def drain(self) -> list[Reading]:
        # Ages count from when the request arrived. It is short, while the reply may be slow to cross.
        asked = self._clock()
        try:
            entries = self._device.power()
        except SpikeloomError as error:
            return [Reading(asked, None, str(error))]
        return [
            Reading(asked - age / 1000, milliwatts / 1000)
            if milliwatts
            else Reading(asked - age / 1000, None, "the sensor gave no believable reading")
            for age, milliwatts in entries
        ]

    def close(self) -> None:
        """The firmware stops sampling by itself."""


class InstrumentMeter:
    """An instrument on the PC, read in a thread, so that a slow or stuck one holds nothing up."""

    def __init__(self, instrument: Instrument, clock: Clock) -> None:
        self.rail = str(getattr(instrument, "rail", type(instrument).__name__))
        self.resolution = float(getattr(instrument, "resolution", 0.0))
        self.lag = float(getattr(instrument, "lag", LAG_SECONDS))
        self._instrument = instrument
        self._clock = clock
        self._readings: queue.SimpleQueue[Reading] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._sample, name="power meter", daemon=True)
        self._thread.start()

    def drain(self) -> list[Reading]:
        return [self._readings.get() for _ in range(self._readings.qsize())]

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_SECONDS)

    def _sample(self) -> None:
        while not self._closing.is_set():
            started = self._clock()
            self._readings.put(self._read())
            self._closing.wait(max(0.0, started + READ_EVERY_SECONDS - self._clock()))
        if hasattr(self._instrument, "close"):
            self._instrument.close()

    def _read(self) -> Reading:
        try:
            value = self._instrument.read()
            watts = math.nan if value is None else float(value)
        except Exception as error:  # a user's driver may raise anything, and training must go on
            return Reading(self._clock(), None, str(error) or type(error).__name__)
        if not LEAST_WATTS <= watts <= MOST_WATTS:
            return Reading(self._clock(), None, f"the meter gave {value}, which is no running board's watts")
        return Reading(self._clock(), watts)


def check_meter(spec: str, device: "Device | None" = None) -> None:
    """Refuse a `--meter` that names nothing, or a sensor that the device lacks. No instrument is opened."""
    if spec.lower() not in WITHOUT_INSTRUMENT:
        instrument_opener(spec)
    elif spec.lower() == "hwmon" and device and not device.rail:
        what = "This board has no power sensor" if device.backend == "board" else "A simulator has no sensor"
        raise InputError(
            f"{what} for --meter hwmon. Use --meter none for a modelled energy, "
            "or put an INA module in a board's supply: --meter ina226:PORT?shunt=OHMS."
        )


def has_meter(spec: str, device: "Device") -> bool:
    """Whether there is a meter to read."""
    return spec.lower() not in WITHOUT_INSTRUMENT or (bool(device.rail) and spec.lower() != "none")


def open_meter(spec: str, device: "Device", clock: Clock) -> Meter | None:
    """Start the meter, with its readings timed by `clock`. None if there is none to read."""
    check_meter(spec, device)
    if spec.lower() not in WITHOUT_INSTRUMENT:
        return InstrumentMeter(instrument_opener(spec)(), clock)
    return BoardMeter(device, str(device.rail), clock) if has_meter(spec, device) else None
