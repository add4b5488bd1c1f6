"""Puts the meter script on a MicroPython board, by mpremote."""

import re
import subprocess
import sys

from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.extras import need
from spikeloom_fw import ina, meter

MPREMOTE_SECONDS = 60
IMPORT = "from spikeloom_fw.meter import main"
OTHER_MAIN = "another main.py"
LOOK = f"""
import os
if 'main.py' in os.listdir() and {IMPORT!r} not in open('main.py').read():
    print({OTHER_MAIN!r})
"""
MAKE_FOLDERS = """
import os
if 'lib' not in os.listdir():
    os.mkdir('lib')
if 'spikeloom_fw' not in os.listdir('lib'):
    os.mkdir('lib/spikeloom_fw')
"""


def install_meter(port: str, *, sda: int | str = 4, scl: int | str = 5, overwrite: bool = False) -> None:
    """Install the script that reads an INA219, INA226 or INA260 as a MicroPython board's main.py.

    Args:
        port: That board's serial port, such as /dev/ttyACM0 or COM5.
        sda: The GPIO number or name of its pin to the sensor's SDA.
        scl: The same for SCL.
        overwrite: Replace a main.py that is not this script.
    """
    pins = _pin(sda), _pin(scl)
    if pins[0] == pins[1]:
        raise InputError("SDA and SCL need a pin each.")
    need("mpremote", extra="micropython")
    if not overwrite and OTHER_MAIN in _mpremote(port, "exec", LOOK):
        raise InputError(f"The board on {port} has a main.py of its own. Save it, then add --overwrite.")
    main = f"{IMPORT}\n\nmain(sda={pins[0]!r}, scl={pins[1]!r})\n"
    _mpremote(
        port,
        *("exec", MAKE_FOLDERS, "+"),
        *("cp", str(ina.__file__), ":lib/spikeloom_fw/ina.py", "+"),
        *("cp", str(meter.__file__), ":lib/spikeloom_fw/meter.py", "+"),
        *("exec", f"with open('main.py', 'w') as file: file.write({main!r})", "+"),
        "reset",
    )


def _pin(pin: int | str) -> int | str:
    if not re.fullmatch(r"\w{1,16}", str(pin), re.ASCII):
        raise InputError(f"{pin!r} is not a pin. Give its GPIO number, such as 4, or its name, such as B7.")
    return int(pin) if str(pin).isdecimal() else pin


def _mpremote(port: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "mpremote", "connect", f"port:{port}", *arguments]
    hint = "Check the port, that the board runs MicroPython, and that no other program has it open."
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=MPREMOTE_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise SpikeloomError(f"The board on {port} does not answer. {hint}") from error
    if done.returncode:
        last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise SpikeloomError(f"Cannot install on {port}: {last_line}\n{hint}")
    return done.stdout
