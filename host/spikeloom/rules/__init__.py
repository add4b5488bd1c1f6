"""Everything that writing a rule takes: the base classes, the layers and the rule language."""
# ruff: noqa: F403 (each of those packages says what it offers)

from spikeloom import lang, layers
from spikeloom.lang import *
from spikeloom.layers import *

from .base import Rule, RuleSettings
from .layered import LayeredRule
from .spike_bp import SpikeBP

__all__ = ["LayeredRule", "Rule", "RuleSettings", "SpikeBP"]
__all__ += layers.__all__
__all__ += lang.__all__
