"""power.csv, written beside a run's metrics and on their time base, and the energy that it adds up to."""

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from spikeloom.core import ownership
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike, csv_text, write_atomically
from spikeloom.core.progress import say
from spikeloom.core.unrecorded import bears_mark
from spikeloom.data.table import Table
from spikeloom.power.meters import Clock, Meter, Reading, has_meter, open_meter
from spikeloom.power.model import Counters, Model

if TYPE_CHECKING:
    from spikeloom.link import Device

POWER = "power.csv"
POLL_SECONDS = 1.0  # a board's readings cost a round trip
SILENCE_SECONDS = 5.0  # a longer time with no reading is a gap
LEAST_COVERED = 0.5  # with more of a run in gaps than this, its energy is not called measured

MEASURED = "measured"
SIMULATOR = "not the engine's power: it is simulated"
GAP = "gap: "
STATUSES = (MEASURED, SIMULATOR, GAP)


class Row(NamedTuple):
    seconds: float
    watts: float | None
    rail: str
    status: str


class PowerLog:
    """Logs the meter while a run learns. A meter that fails leaves a gap and never stops the run."""

    def __init__(
        self,
        spec: str,
        device: "Device",
        folder: PathLike,
        clock: Clock,
        profile: PathLike | None = None,
        *,
        resumed: bool = False,
    ) -> None:
        self.watts: float | None = None  # the latest reading
        self._spec, self._device, self._clock, self._resumed = spec, device, clock, resumed
        self._path = Path(folder, POWER)
        self._model = Model(device.lanes, device.clock_mhz, profile)
        self._meter: Meter | None = None
        self._problem = ""

    def __enter__(self) -> Self:
        # What was logged after the checkpoint belongs to work that will be done again.
        checkpoint = self._clock()
        is_ours = self._path.exists() and not ownership.is_foreign(self._path)
        logged = _rows(self._path) if is_ours else []
        self._log = rows = [row for row in logged if row.seconds <= checkpoint]
        if has_meter(self._spec, self._device):
            ownership.refuse_foreign(self._path.parent, [POWER])
        self._meter = open_meter(self._spec, self._device, self._clock)
        self._polled = self._heard = self._ended = self._clock()
        self._began = 0.0 if self._resumed else self._polled
        if rows:
            self._began = rows[0].seconds
            rows.append(Row(checkpoint, None, rows[-1].rail, GAP + "the run was resumed"))
        elif self._meter and self._resumed:
            rows.append(Row(0.0, None, self._meter.rail, GAP + "the run began without a meter"))
        if self._meter or is_ours:
            ownership.claim(self._path.parent, POWER)
            write_atomically(self._path, csv_text([Row._fields, *rows]))
        if self._meter and self._device.backend != "board":
            say(f"The engine is simulated, so {self._meter.rail} is logged but the energy stays modelled.")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._ended = self._clock()
        if self._meter:
            try:
                if not failure:  # the link may be what failed
                    self._collect(self._meter)
                    with suppress(PermissionError):  # a spreadsheet has it open, or else may have saved it
                        write_atomically(self._path, csv_text([Row._fields, *self._log]))
            finally:
                self._meter.close()

    def poll(self) -> None:
        """Log the new readings, if it is time to."""
        if self._meter and self._clock() >= self._polled + POLL_SECONDS:
            self._collect(self._meter)

    def summary(self, counters: Counters) -> dict[str, Any]:
        """The run's energy, once the log is closed. `counters` are the sums over all its learning."""
        rows = [row for row in self._log if row.seconds <= self._ended]
        seconds = self._ended - self._began
        joules, covered = _integrate(rows, self._began, self._ended)
        if self._device.backend == "board" and covered > LEAST_COVERED * seconds:
            gaps = round(seconds - covered, 3)
            filled = f"; {gaps:g} s of gaps are counted at the mean" if gaps else ""
            return {
                "source": MEASURED,
                "joules": joules / covered * seconds,
                "mean_watts": joules / covered,
                "seconds": seconds,
                "basis": f"{rows[-1].rail} while learning, waits for the host included{filled}",
                "rail": rows[-1].rail,
                "gap_seconds": gaps,
            }
        if self._meter and self._device.backend == "board":
            say(f"The meter read {covered:.1f} s of the run's {seconds:.1f} s, so the energy is modelled.")
        joules, seconds = self._model.joules(counters), self._model.seconds(counters)
        return {
            "source": "modelled",
            "joules": joules,
            "mean_watts": joules / seconds if seconds else None,
            "seconds": seconds,
            "basis": self._model.basis,
        }

    def _collect(self, meter: Meter) -> None:
        readings = meter.drain()
        self._polled = self._clock()
        rows = []
        for reading in readings:
            rows += self._silence(meter, reading.seconds) + self._rows_of(meter, reading)
        rows += self._silence(meter, self._polled)
        self._log += rows
        with self._path.open("a", encoding="utf-8", newline="") as stream:
            stream.write(csv_text(rows))

    def _silence(self, meter: Meter, until: float) -> list[Row]:
        if self._problem or until - self._heard <= SILENCE_SECONDS:
            return []
        return self._rows_of(meter, Reading(self._heard, None, "the meter is silent"))

    def _rows_of(self, meter: Meter, reading: Reading) -> list[Row]:
        """Its row, or none if it only prolongs a gap."""
        self._heard = max(self._heard, reading.seconds)
        self.watts = reading.watts
        problem, before = " ".join(reading.problem.split()), self._problem
        self._problem = problem
        if reading.watts is not None:
            status = MEASURED if self._device.backend == "board" else SIMULATOR
            return [Row(round(self._heard, 3), round(reading.watts, 4), meter.rail, status)]
        if not before:
            say(f"No power reading ({problem}). Learning goes on, with a gap in {POWER}.")
        return [] if before else [Row(round(self._heard, 3), None, meter.rail, GAP + problem)]


def read_power(folder: PathLike) -> tuple[np.ndarray, np.ndarray] | None:
    """A run's seconds and watts, with NaN where a gap begins. None if no meter was read."""
    path = Path(folder, POWER)
    if not path.exists() or (ownership.is_foreign(path) and not bears_mark(path)):
        return None
    rows = _rows(path)
    if not any(row.watts for row in rows):
        return None
    return np.array([row.seconds for row in rows]), np.array([row.watts for row in rows], float)


def _rows(path: Path) -> list[Row]:
    """The log, as the run or a spreadsheet saved it."""
    content = path.read_bytes()
    if not any(digit in content for digit in b"0123456789"):  # no reading yet
        return []
    try:
        table = Table(path, known=Row._fields)
        places = [table.find(name) for name in Row._fields]
        columns = [column for column in places if column is not None]
        if columns != places:
            raise InputError(f"It needs the columns {', '.join(Row._fields)}.")
        words = [[cells[column].strip() for column in columns[2:]] for _, cells in table.rows()]
        if content[-1] not in b"\r\n" and any(whole[:-1].startswith(words[-1][1]) for whole in STATUSES):
            words.pop()  # the half line of a run that was killed
        seconds = table.numbers(columns[:1])[:, 0].tolist()
        watts = table.columns(columns[1:2])[0].values(is_category=False).tolist()
    except InputError as error:
        raise InputError(
            f"{path} is no longer as the run wrote it. {error} "
            "Restore it, or move it away to go on without the power."
        ) from error
    rows = (
        Row(time, None if math.isnan(power) else power, *rest)
        for time, power, rest in zip(seconds, watts, words, strict=False)
    )
    return sorted(rows, key=lambda row: row.seconds)


def _integrate(rows: list[Row], began: float, ended: float) -> tuple[float, float]:
    """The joules outside gaps, and the seconds that they cover."""
    if not rows:
        return 0.0, 0.0
    seconds = [began, *(row.seconds for row in rows), ended]
    watts = np.array(
        [row.watts if row.status == MEASURED else None for row in (rows[0], *rows, rows[-1])], float
    )
    spans = np.diff(seconds)
    means = (watts[:-1] + watts[1:]) / 2
    covered = np.isfinite(means) & (spans <= SILENCE_SECONDS)
    return float(means[covered] @ spans[covered]), float(spans[covered].sum())
