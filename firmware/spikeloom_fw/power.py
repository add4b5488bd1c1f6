"""The board's own power sensor, read through Linux hwmon and sampled in the background."""

import _thread
import os
import time

from .clock import now

# Sensors on a board's whole supply: the KV260's, then the ZCU104's or one that a user has added.
SUPPLY_SENSORS = ("ina260_u14", "ina260", "ina226", "ina219")
LEAST_WATTS = 0.001  # a running board draws more, so anything less is a failed reading
MOST_WATTS = 500.0

CONVERSION_SECONDS = 0.035  # the kernel has these sensors average over about this long
SHORT_CONVERSIONS = {"ina260_u14": 4}  # but the KV260's over 8.8 ms, so it is read this much more often
CONVERSIONS_PER_READING = 3  # fewer readings to send, which matters on a serial link
MOST_READINGS = 3000  # five minutes; by then the host has gone


def _text(path: str) -> str:
    with open(path, "rb", 0) as file:  # cheaper than a text file, and this runs 60 times a second
        return file.read().decode().strip()


def _folders_by_name(sysfs: str) -> "dict[str, list[str]]":
    hwmon = sysfs + "/class/hwmon"
    folders: dict[str, list[str]] = {}
    for entry in os.listdir(hwmon):
        try:
            folders.setdefault(_text(hwmon + "/" + entry + "/name"), []).append(hwmon + "/" + entry)
        except OSError:
            continue
    return folders


class Sensor:
    """A hwmon sensor, known by its name, because its number changes when drivers load."""

    def __init__(self, sysfs: str, name: str, folder: str) -> None:
        self.name = name
        self._sysfs = sysfs
        self._folder = folder

    def watts(self) -> "float | None":
        """The latest conversion, or None if there is no believable one."""
        for read in (self._power, self._volts_times_amps):
            try:
                self._follow()
                watts = read()
            except (OSError, ValueError, KeyError):
                continue
            if LEAST_WATTS <= watts <= MOST_WATTS:
                return watts
        return None

    def _follow(self) -> None:
        try:
            if _text(self._folder + "/name") == self.name:
                return
        except OSError:
            pass
        self._folder = _folders_by_name(self._sysfs)[self.name][0]

    def _power(self) -> float:
        return int(_text(self._folder + "/power1_input")) / 1e6

    def _volts_times_amps(self) -> float:
        return int(_text(self._folder + "/in1_input")) * int(_text(self._folder + "/curr1_input")) / 1e6


class Sampler:
    """Reads a sensor in a thread, so that readings go on while the server waits for the engine."""

    def __init__(self, sensor: Sensor) -> None:
        self.rail = sensor.name
        self._sensor = sensor
        self._lock = _thread.allocate_lock()
        self._readings: list[tuple[float, int | None]] = []
        self._running = False

    def drain(self) -> "list[list[int | None]]":
        """[age in ms, milliwatts or None] of each reading since the last call, which starts the sampling."""
        with self._lock:
            readings, self._readings = self._readings, []
            if not self._running:
                self._running = True
                _thread.start_new_thread(self._sample, ())
        present = now()
        return [[round((present - taken) * 1000), milliwatts] for taken, milliwatts in readings]

    def _sample(self) -> None:
        while True:
            milliwatts = self._mean_milliwatts()
            with self._lock:
                if len(self._readings) == MOST_READINGS:
                    self._readings = []
                    self._running = False
                    return
                self._readings.append((now(), milliwatts))

    def _mean_milliwatts(self) -> "int | None":
        total, parts = 0.0, SHORT_CONVERSIONS.get(self.rail, 1)
        for _ in range(CONVERSIONS_PER_READING * parts):
            time.sleep(CONVERSION_SECONDS / parts)
            watts = self._sensor.watts()
            if watts is None:
                return None
            total += watts
        return round(1000 * total / CONVERSIONS_PER_READING / parts)


def find_sensor(sysfs: str = "/sys") -> "Sensor | None":
    """The sensor on this board's supply. None if it has none, or if this is not a Zynq at all."""
    try:
        if "xlnx,zynq" not in _text(sysfs + "/firmware/devicetree/base/compatible"):
            return None
        folders = _folders_by_name(sysfs)
    except OSError:
        return None
    for name in SUPPLY_SENSORS:
        # Several of one name each watch a single rail, and none of them says which.
        if len(folders.get(name, ())) == 1:
            return Sensor(sysfs, name, folders[name][0])
    return None


def board_sampler(sysfs: str = "/sys") -> "Sampler | None":
    """A sampler of the sensor on this board's supply, if it has one."""
    sensor = find_sensor(sysfs)
    return Sampler(sensor) if sensor else None


def board_model(sysfs: str = "/sys") -> "str | None":
    """What the device tree calls this board, for the energy table."""
    try:
        return _text(sysfs + "/firmware/devicetree/base/model").rstrip("\0")
    except OSError:
        return None
