import hashlib
from pathlib import Path

import pytest

from spikeloom_fw.packets import ENGINE_VERSION
from spikeloom_overlay import isa
from tools.datasheet import tables

PAGE = (Path(__file__).parents[2] / "docs" / "datasheet.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", tables())
def test_the_datasheet_is_current(name):
    assert tables()[name] in PAGE, "paste it from `python -m tools.datasheet`"


def test_a_new_instruction_set_gets_a_new_version():
    """Bitstreams and .loom files are matched to software by this number alone."""
    numbers = {name: value for name, value in vars(isa).items() if isinstance(value, int)}
    widths = {name: about["bits"] for name, about in isa.FIELDS.items()}
    text = repr((numbers, widths, list(isa.Op), tables()["codes"], tables()["latencies"]))
    assert (ENGINE_VERSION, hashlib.sha256(text.encode()).hexdigest()[:12]) == (2, "d2d73c5c2250")
