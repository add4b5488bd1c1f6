"""Meters, their log beside a run, and the modelled energy that stands in for them."""

from spikeloom.power.log import PowerLog, read_power
from spikeloom.power.meters import check_meter
from spikeloom.power.model import Model, Profile
from spikeloom.power.units import describe

__all__ = ["Model", "PowerLog", "Profile", "check_meter", "describe", "read_power"]
