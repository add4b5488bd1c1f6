import ast
import json
import os
import re
import subprocess
import sys

import pytest

from spikeloom.deployment.plan import firmware_files
from tests.firmware.arm import arm_command, arm_environment
from tests.firmware.micropython import FIRMWARE, HERE, run_micropython
from tests.firmware.repl import micropython_repl

SCRIPT = HERE / "conformance.py"
CHECKS = re.findall(r"^def (check_\w+)", SCRIPT.read_text(encoding="utf-8"), re.MULTILINE)
PORTABLE = [name for name in firmware_files() if "ports/pynq" not in name]


@pytest.mark.parametrize("check", CHECKS)
def test_cpython_with_no_packages(check, tmp_path):
    command = [sys.executable, "-S", SCRIPT, check, tmp_path]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(FIRMWARE)}, capture_output=True, text=True
    )
    assert result.stdout == "passed\n", result.stderr


@pytest.mark.parametrize("check", CHECKS)
def test_micropython(check, tmp_path):
    assert run_micropython(SCRIPT, check, tmp_path) == "passed\n"


@pytest.mark.full
@pytest.mark.parametrize("interpreter", ["python3", "micropython"])
@pytest.mark.parametrize("check", CHECKS)
def test_on_a_32_bit_arm(check, interpreter, tmp_path):
    command = [*arm_command(interpreter), SCRIPT, check, tmp_path]
    result = subprocess.run(command, env=arm_environment(), capture_output=True, text=True)
    assert result.stdout == "passed\n", result.stdout + result.stderr


@pytest.mark.full
@pytest.mark.parametrize("interpreter", ["python3", "micropython"])
def test_those_interpreters_have_32_bits(interpreter):
    command = [*arm_command(interpreter), "-c", "import sys; print(sys.maxsize)"]
    assert int(subprocess.check_output(command, env=arm_environment())) == 2**31 - 1


def test_the_sources_are_python_3_10():
    for path in firmware_files().values():
        assert ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 10)).body


def test_the_mip_package_lists_every_file():
    package = json.loads((FIRMWARE / "package.json").read_text(encoding="utf-8"))
    assert package["urls"] == [[name, name] for name in PORTABLE]


def test_mpremote_installs_firmware_that_imports(tmp_path):
    modules = [name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in PORTABLE]
    modules.remove("spikeloom_fw.ports.esp32")  # which test_esp32.py gives a UART
    program = f"import {', '.join(modules)}; print(spikeloom_fw.__file__)"
    with micropython_repl(tmp_path) as port:
        for arguments in (["mip", "install", FIRMWARE / "package.json"], ["exec", program]):
            command = [sys.executable, "-m", "mpremote", "connect", port, *arguments]
            result = subprocess.run(command, capture_output=True, text=True, timeout=120)
            assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.strip() == f"{tmp_path}/lib/spikeloom_fw/__init__.py"


def test_mapped_registers_are_the_words_of_the_file(tmp_path):
    memory = tmp_path / "memory"
    memory.write_bytes(bytes(4096 + 0x80) + b"\x01\x02\x03\xf4" + bytes(4096 - 0x84))
    program = """
import sys
from spikeloom_fw.ports.mapped import Registers
registers = Registers(sys.argv[1], 4096)
print(hex(registers.words[0x80 // 4]))
registers.words[0xFFC // 4] = 0x80000001
registers.close()
"""
    assert run_micropython(program, memory) == "0xf4030201\n"
    assert memory.read_bytes()[-4:] == b"\x01\x00\x00\x80"


@pytest.mark.parametrize(
    ("state", "expected"), [("operating\n", "fine"), ("unknown\n", "No bitstream"), (None, "no FPGA")]
)
def test_an_empty_fabric_is_never_read(tmp_path, state, expected):
    if state:
        (tmp_path / "state").write_text(state)
    program = """
import sys
from spikeloom_fw.ports.mapped import FirmwareError, check_fabric
try:
    check_fabric(sys.argv[1])
    print("fine")
except FirmwareError as error:
    print(error)
"""
    assert expected in run_micropython(program, tmp_path / "state")
