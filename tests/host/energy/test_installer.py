"""The meter script: installed by the real mpremote, run by real MicroPython, read by the host."""

import os
import shutil
import subprocess
import tty

import pytest

from spikeloom.cli import main
from spikeloom.power.instruments import instrument_opener
from tests.firmware import fake_ina
from tests.firmware.micropython import micropython_command
from tests.firmware.repl import micropython_repl


def test_the_installed_script_gives_the_host_the_sensors_watts(tmp_path, capsys):
    (tmp_path / "main.py").write_text("print('mine')\n")
    with micropython_repl(tmp_path) as port:
        assert main(["energy", "install-meter", port]) == 2
        assert "has a main.py of its own" in capsys.readouterr().err
        assert (tmp_path / "main.py").read_text() == "print('mine')\n"
        assert main(["energy", "install-meter", port, "--overwrite"]) == 0
        assert main(["energy", "install-meter", port, "--sda", "6", "--scl", "7"]) == 0

    # The unix port runs no main.py at start, so the restart is made by hand.
    shutil.copy(fake_ina.__file__, tmp_path / "lib/machine.py")
    usb, port = os.openpty()
    tty.setraw(port)
    command = micropython_command(tmp_path / "main.py")
    with subprocess.Popen(command, stdout=usb, env={"MICROPYPATH": str(tmp_path / "lib")}) as script:
        try:
            board = instrument_opener(f"ina226:{os.ttyname(port)}?shunt=0.1")()
            assert (board.read(), board.resolution) == pytest.approx((2.4, 0.0003))
            board.close()
        finally:
            script.kill()
            os.close(usb)
            os.close(port)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [([], 1, "Check the port"), (["--sda", "4);x("], 2, "is not a pin"), (["--sda", "5"], 2, "a pin each")],
)
def test_a_missing_board_or_a_bad_pin_is_named(tmp_path, capsys, options, status, cause):
    assert main(["energy", "install-meter", str(tmp_path / "absent"), *options]) == status
    assert cause in capsys.readouterr().err
