"""What a deployment puts on a board, and the commands that install and remove it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

import spikeloom_fw
from spikeloom.board.manifest import BITSTREAM, HANDOFF
from spikeloom.core.files import PathLike
from spikeloom_fw.board import SETTINGS_FORMAT, SETTINGS_PATH
from spikeloom_overlay.boards import Board

UNIT = "spikeloom.service"
HOME = "/opt/spikeloom"
MICROPYTHON_SPARE_BYTES = 32 << 20  # the heap beside the store
BUFFER_BYTES = 8 << 20  # of contiguous memory beside the store, for packets and replies
_FORGET = "from pynq.pl_server.global_state import clear_global_state as clear; clear()"

# The PYNQ images set XILINX_XRT, BOARD and their own Python only for login shells.
_PYTHON = """\
#!/bin/bash
for profile in xrt_setup boardname pynq_venv; do
    [ -r {root}/etc/profile.d/$profile.sh ] && . {root}/etc/profile.d/$profile.sh
done
export XILINX_XRT=${{XILINX_XRT:-/usr}} SPIKELOOM_SETTINGS={settings}
export PYTHONPATH={home}/lib${{PYTHONPATH:+:$PYTHONPATH}}
exec python3 "$@"
"""
_MICROPYTHON = """\
#!/bin/sh
export SPIKELOOM_SETTINGS={settings} MICROPYPATH=.frozen:{home}/lib PATH={home}/bin:$PATH
exec micropython "$@"
"""
# It comes after the image's own overlay is loaded. pynq 3.1 writes a file into the working folder.
_UNIT = """\
[Unit]
Description=Spikeloom engine server
After=network.target {after}
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
TimeoutStartSec=300
RuntimeDirectory=spikeloom
WorkingDirectory=/run/spikeloom
{commands}
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""


class Step(NamedTuple):
    """Shell lines that run as root in the unpacked folder."""

    what: str
    commands: str


def firmware_files() -> dict[str, Path]:
    """The firmware's sources, by their paths under a library folder."""
    package = Path(spikeloom_fw.__file__).parent
    return {path.relative_to(package.parent).as_posix(): path for path in sorted(package.rglob("*.py"))}


@dataclass
class Target:
    """Where things go on the board. `root` prefixes every path; unless `live`, nothing is started."""

    root: str = ""
    live: bool = True

    def __post_init__(self) -> None:
        self.home, self.settings = self.root + HOME, self.root + SETTINGS_PATH
        self.etc = self.settings.rpartition("/")[0]
        self.unit = f"{self.root}/etc/systemd/system/{UNIT}"
        self.systemctl = f"systemctl --root={self.root}" if self.root else "systemctl"

    def when_live(self, command: str) -> str:
        return command if self.live else ":"

    def removal(self) -> list[Step]:
        """Steps that remove our files and none beside them. They do no harm if nothing is installed."""
        home, record = self.home, f"{self.etc}/masked-login"
        return [
            Step(
                "Stop any installed service",
                f"if [ -e {self.unit} ]; then\n"
                f"    {self.when_live(f'systemctl stop {UNIT}')}\n"
                f"    {self.systemctl} --quiet disable {UNIT}\nfi",
            ),
            Step(
                "Give back a serial port that was taken from its login shell",
                f"if [ -e {record} ]; then\n    login=$(cat {record})\n"
                f'    {self.systemctl} --quiet unmask "$login"\n'
                f"""    {self.when_live('systemctl start "$login" || true')}\nfi""",
            ),
            Step(
                "Have pynq forget the bitstream, or it could load no other once that is gone",
                self.when_live(f"[ ! -x {home}/python ] || {home}/python -c {quote(_FORGET)} || true"),
            ),
            Step(
                "Remove any installed files",
                f"rm -rf {home}/lib/spikeloom_fw {home}/overlay/spikeloom.*\n"
                f"rm -f {home}/python {home}/micropython {home}/bin/micropython {self.unit}\n"
                f"rm -f {self.settings} {self.etc}/token {record}\n"
                f"rmdir {home}/lib {home}/bin {home}/overlay {home} {self.etc} 2>/dev/null || true\n"
                + self.when_live("systemctl daemon-reload"),
            ),
        ]


@dataclass(frozen=True)
class Installation:
    """The files and steps that set a board up to serve."""

    target: Target
    build: Path
    board: Board
    runtime: str
    interpreter: PathLike | None  # a MicroPython executable to copy
    server: Mapping[str, Any]  # the entries of board.json that say how to serve

    @property
    def serial(self) -> str | None:
        return self.server["serial"]

    def sources(self) -> dict[str, Path]:
        """The PC's files that are copied, by their paths in the unpacked folder."""
        sources = {f"home/lib/{name}": path for name, path in firmware_files().items()}
        sources |= {f"home/overlay/{name}": self.build / name for name in (BITSTREAM, HANDOFF)}
        return sources | ({"home/bin/micropython": Path(self.interpreter)} if self.interpreter else {})

    def written(self, token: bytes) -> dict[str, bytes]:
        """The files that are made for this installation."""
        target = self.target
        places = {"root": target.root, "home": target.home, "settings": target.settings}
        paths = {"bitstream": f"{target.home}/overlay/{BITSTREAM}", "token": f"{target.etc}/token"}
        return {
            "home/python": _PYTHON.format(**places).encode(),
            "home/micropython": _MICROPYTHON.format(**places).encode(),
            "board.json": json.dumps({"format": SETTINGS_FORMAT, **paths, **self.server}, indent=2).encode(),
            "token": token + b"\n",
            UNIT: self.unit_text().encode(),
        }

    def unit_text(self) -> str:
        """The systemd unit."""
        home = self.target.home
        commands = []
        if release := self.board.release_fabric:  # it fails while its daemon starts, or with nothing loaded
            commands.append(
                f"ExecStartPre=-/bin/sh -c 'for try in 1 2 3 4; do {release} && break; sleep 2; done'"
            )
        if self.serial:  # kernel messages would land in the middle of frames
            commands += ["ExecStartPre=-/bin/dmesg --console-off", "ExecStopPost=-/bin/dmesg --console-on"]
        if self.runtime == "micropython":
            heap = (self.server["memory_bytes"] + MICROPYTHON_SPARE_BYTES) >> 20
            commands += [
                f"ExecStartPre={home}/python -m spikeloom_fw.service load",
                f"ExecStart={home}/micropython -X heapsize={heap}M -m spikeloom_fw.service",
            ]
        else:
            commands.append(f"ExecStart={home}/python -m spikeloom_fw.service")
        return _UNIT.format(after=self.board.boot_loaders, commands="\n".join(commands))

    def steps(self) -> list[Step]:
        """The checks come first, so that a failed one leaves an earlier installation running."""
        target, home, etc = self.target, self.target.home, self.target.etc
        copy = Step(
            f"Install the firmware and the overlay in {home}, and the settings and the token in {etc}",
            f"mkdir -p {home} {etc} $(dirname {target.unit})\ncp -R home/. {home}\n"
            f"install -m 644 board.json {etc}\ninstall -m 600 token {etc}\n"
            f"install -m 644 {UNIT} {target.unit}",
        )
        start = Step(
            "Enable the service" + (", and start it: it loads the bitstream" if target.live else ""),
            f"{target.systemctl} --quiet enable {UNIT}\n"
            + target.when_live(
                f"systemctl daemon-reload\nsystemctl restart {UNIT} || "
                f"{{ journalctl --no-pager --output=cat --lines=15 --unit={UNIT}; exit 1; }}"
            ),
        )
        return [*self._checks(), *target.removal(), copy, *self._free_serial_port(), start]

    def _checks(self) -> list[Step]:
        def need(what: str, test: str, way_out: str) -> Step:
            return Step(f"Check for {what}", f"{test} || {{ echo {quote(way_out)} >&2; exit 1; }}")

        if not self.target.live:
            return []
        has_pynq = "home/python -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(\"pynq\"))'"
        checks = [need("the pynq package", has_pynq, "The board has no pynq package. Flash a PYNQ image.")]
        if self.runtime == "micropython":
            way_out = "The board has no working MicroPython with ffi. Give one built for it by --micropython."
            modules = "'import ffi, uctypes, _thread; bytes.hex'"
            checks.append(need("MicroPython", f"PATH=$PWD/home/bin:$PATH micropython -c {modules}", way_out))
        if size := self.server["memory_bytes"]:
            is_contiguous = self.runtime == "cpython" and self.server["dma"]
            field, kind = ("CmaTotal", "contiguous memory") if is_contiguous else ("MemTotal", "memory")
            short = f"/^{field}:/ && $2 < {size + BUFFER_BYTES >> 10}"
            test = f"awk '{short} {{exit 1}}' {self.target.root}/proc/meminfo"
            way_out = f"The board has too little {kind} for a store of {size >> 20} MB. Lower --memory-mb."
            checks.append(need(kind, test, way_out))
        if self.serial:
            way_out = f"The board has no {self.serial}. Name its port by --serial-port."
            checks.append(need(self.serial, f"[ -c {self.serial} ]", way_out))
        return checks

    def _free_serial_port(self) -> list[Step]:
        if not self.serial:
            return []
        target = self.target
        login = f"serial-getty@{self.serial.removeprefix('/dev/').replace('/', '-')}.service"
        # Masked, not just stopped: whenever the server is down, a shell would run what the PC sends.
        commands = (
            f'if [ "$({target.systemctl} is-enabled {login} 2>/dev/null)" != masked ]; then\n'
            f"    echo {login} > {target.etc}/masked-login\n    {target.systemctl} --quiet mask {login}\nfi\n"
            + target.when_live(f"systemctl stop {login} || true")
        )
        return [Step(f"Take {self.serial} from its login shell", commands)]


def script(steps: list[Step]) -> str:
    """The steps as one shell script, which stops at the first failure."""
    body = "".join(f"\necho {quote(step.what + '.')} >&2\n{step.commands}\n" for step in steps)
    return f"set -e\numask 022\n{body}"
