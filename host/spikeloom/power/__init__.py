"""Meters, their log beside a run, and the modelled energy that stands in for them."""

from spikeloom.power.log import POWER, PowerLog, read_power
from spikeloom.power.meters import check_meter, has_meter
from spikeloom.power.model import Model, Profile
from spikeloom.power.units import describe

__all__ = ["POWER", "Model", "PowerLog", "Profile", "check_meter", "describe", "has_meter", "read_power"]
