"""Instruments on the PC: the meter board on a serial port, and users' own."""

import importlib
import math
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl

import serial

from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom_fw.ina import CHIPS
from spikeloom_fw.meter import PREFIX

FORMS = "auto, none, hwmon, ina219:PORT?shunt=OHMS, ina226:PORT?shunt=OHMS, ina260:PORT or module:Class"
INA260_OHMS = 0.002
MOST_OHMS = 1.0
CONVERSIONS_PER_READING = 3
SILENCE_SECONDS = 3.0  # long enough for a board that restarts when its port is opened
LINE = re.compile(rf"{PREFIX} (?:error (?P<error>.+)|(?P<chip>\w+) (?P<bus>\d+) (?P<shunt>-?\d+))")


class Instrument(Protocol):
    """A user's meter. It may also have `rail`, `resolution` (watts), `lag` (seconds) and `close()`."""

    def read(self) -> float | None:
        """Watts now. It may wait for the instrument. None or any exception marks a gap."""


class InaBoard:
    """A MicroPython board that runs the meter script. A port that goes away is opened again."""

    def __init__(self, chip: str, port: str, ohms: float) -> None:
        self.rail = f"{chip} on {port}"
        self._chip = chip
        self._ohms = ohms
        self._serial = serial.Serial(baudrate=115_200, timeout=0.2, exclusive=True)
        self._serial.port = port
        try:
            volts, _ = self._conversion()
        except OSError as error:
            self.close()
            raise SpikeloomError(f"Cannot read the meter on {port}: {error}") from error
        self.resolution = volts * CHIPS[chip][1] * 1e-9 / ohms

    def read(self) -> float:
        conversions = [self._conversion() for _ in range(CONVERSIONS_PER_READING)]
        return sum(volts * amps for volts, amps in conversions) / len(conversions)

    def close(self) -> None:
        self._serial.close()

    def _conversion(self) -> tuple[float, float]:
        line = self._next_line()
        if line["error"]:
            raise OSError(line["error"])
        if line["chip"] != self._chip:
            raise OSError(f"its sensor is an {line['chip']}, not an {self._chip}: change --meter")
        volts, amps = int(line["bus"]) * 1e-6, int(line["shunt"]) * 1e-9 / self._ohms
        if volts < 1:
            raise OSError(f"it sees {volts:.2f} V: turn the supply on, join the grounds, and VBUS to IN-")
        if amps <= 0:
            raise OSError("no current flows from IN+ to IN-: IN+ goes to the supply, IN- to the board")
        return volts, amps

    def _next_line(self) -> re.Match[str]:
        deadline = time.monotonic() + SILENCE_SECONDS
        try:
            if not self._serial.is_open:
                self._serial.open()
            if self._serial.in_waiting > 200:  # old lines would be given the wrong time
                self._serial.reset_input_buffer()
            while time.monotonic() < deadline:
                text = self._serial.readline(200).decode("ascii", "replace")
                if text.endswith("\n") and (line := LINE.fullmatch(text.strip())):
                    return line
        except OSError:
            self.close()
            raise
        raise OSError("no readings come: install the script with `spikeloom energy install-meter`")


def instrument_opener(spec: str) -> Callable[[], Instrument]:
    """Check a `--meter` that names an instrument, and return the call that opens it."""
    kind, _, rest = spec.partition(":")
    if kind.lower() in CHIPS:
        return _ina_opener(kind.lower(), rest)
    return _class_opener(spec)


def _class_opener(spec: str) -> Callable[[], Instrument]:
    module, _, name = spec.rpartition(":")
    if not module or not name.isidentifier():
        raise InputError(f"--meter {spec} is not a meter. Use {FORMS}.")
    path = Path(module.removesuffix(".py")).absolute()
    if str(path.parent) not in sys.path:  # a command, unlike `python`, does not look in the current folder
        sys.path.append(str(path.parent))
    try:
        instrument_type = getattr(importlib.import_module(path.name), name)
    except Exception as error:
        raise InputError(f"Cannot import --meter {spec}: {error}. Use {FORMS}.") from error
    if not isinstance(instrument_type, type) or not hasattr(instrument_type, "read"):
        raise InputError(f"--meter {spec} is not a class with a method read() that returns watts.")

    def open_instrument() -> Instrument:
        try:
            return instrument_type()
        except Exception as error:
            raise SpikeloomError(f"The meter {spec} did not open: {type(error).__name__}: {error}") from error

    return open_instrument


def _ina_opener(chip: str, address: str) -> Callable[[], Instrument]:
    port, _, query = address.partition("?")
    options = dict(parse_qsl(query.lower(), keep_blank_values=True))
    if chip == "ina260":
        if options or not port:
            raise InputError("An INA260 has its own shunt and needs only a port: --meter ina260:PORT.")
        return lambda: InaBoard(chip, port, INA260_OHMS)
    try:
        ohms = float(options.pop("shunt"))
    except (KeyError, ValueError):
        ohms = math.nan
    if options or not port or not 0 < ohms <= MOST_OHMS:
        raise InputError(
            f"Write --meter {chip}:PORT?shunt=OHMS, with the shunt's resistance, at most {MOST_OHMS:g} ohm. "
            "A shunt marked R100 is 0.1, and R010 is 0.01."
        )
    return lambda: InaBoard(chip, port, ohms)
