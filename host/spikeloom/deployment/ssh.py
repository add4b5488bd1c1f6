"""Running a script on a board by the system's own ssh, so that the user's keys and settings apply."""

import io
import re
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Sequence

from spikeloom.core.errors import InputError, SpikeloomError

SSH_FAILED = 255
_PROGRAMS = ("python", "micropython")
# mktemp's folder is private, which keeps the token so.
_UNPACK = 'umask 022; folder=$(mktemp -d) && tar -xmpf - --no-same-owner -C "$folder" && echo "$folder"'


class SshHost:
    """A machine that ssh reaches as `[USER@]HOST`. `arguments` go to ssh before that."""

    def __init__(self, destination: str, arguments: Sequence[str] = ()) -> None:
        if not re.fullmatch(r"(\w[\w.-]*@)?[\w:][\w.:%-]*", destination) or destination.count(":") == 1:
            raise InputError(
                f"{destination!r} is no board. Give [USER@]HOST, such as xilinx@192.168.2.99; "
                "for another ssh port add --ssh-option Port=N."
            )
        self.destination = destination
        self._arguments = [*arguments, "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15"]

    def names(self) -> list[str]:
        """The host's name as ssh's settings resolve it, and as it was typed."""
        typed = self.destination.rpartition("@")[2]
        found = re.search(rb"^hostname (\S+)", self._ssh("-TG", self.destination).stdout, re.MULTILINE)
        return list(dict.fromkeys([found[1].decode() if found else typed, typed]))

    def run(self, script: str, files: dict[str, bytes], *, as_root: bool) -> None:
        """Copy files to a private folder, run the script in it, and remove the folder."""
        unpacked = self._ssh(self.destination, _UNPACK, data=_archive(files | {"steps.sh": script.encode()}))
        if unpacked.returncode:
            raise SpikeloomError(f"Could not copy the files to {self.destination}. Is its card full?")
        folder = unpacked.stdout.split()[-1].decode()
        sudo = '$([ "$(id -u)" = 0 ] || echo sudo) ' if as_root else ""
        command = (
            f"cd '{folder}' || exit; {sudo}sh steps.sh >&2; status=$?; cd /; rm -rf '{folder}'; exit $status"
        )
        terminal = ["-t"] if sys.stdin and sys.stdin.isatty() else []  # for sudo to ask for its password
        if self._ssh(*terminal, self.destination, command, capture=False).returncode:
            raise SpikeloomError(
                f"The step shown last failed on {self.destination}. Mend the cause and run the command again."
            )

    def _ssh(
        self, *words: str, data: bytes | None = None, capture: bool = True
    ) -> subprocess.CompletedProcess:
        program = shutil.which("ssh")
        if not program:
            raise SpikeloomError("There is no ssh on PATH. Install OpenSSH's client.")
        output = subprocess.PIPE if capture else None
        result = subprocess.run([program, *self._arguments, *words], input=data, stdout=output, check=False)
        if result.returncode == SSH_FAILED:
            raise SpikeloomError(
                f"ssh could not log in to {self.destination}. Check the address, the cable and the user: "
                "xilinx@ on a PYNQ image, ubuntu@ on a KV260."
            )
        return result


def _archive(files: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), int(time.time())
            entry.mode = 0o755 if name.rpartition("/")[2] in _PROGRAMS else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()
