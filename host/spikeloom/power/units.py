"""Joules and watts as people read them."""

import math
from collections.abc import Mapping
from typing import Any

PREFIXES = {-5: "f", -4: "p", -3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M"}


def with_prefix(value: float, unit: str, interval: float | None = None) -> str:
    """Three digits and an SI prefix: "12.3 mJ", or "12.3 +/- 0.2 mJ" with the interval's half width."""
    rounded = float(f"{value:.3g}")
    power = math.floor(math.log10(abs(rounded)) / 3) if rounded else 0
    power = min(max(power, min(PREFIXES)), max(PREFIXES))
    scale = 1000.0**power
    spread = "" if interval is None else f" +/- {float(f'{interval / scale:.2g}'):g}"
    return f"{rounded / scale:.3g}{spread} {PREFIXES[power]}{unit}"


def describe(energy: Mapping[str, Any]) -> str:
    """A summary's `energy` with its source: "12.3 J (modelled)"."""
    return f"{with_prefix(energy['joules'], 'J')} ({energy['source']})"
