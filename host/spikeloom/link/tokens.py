"""The tokens that boards ask for: one file for each host, readable only by its owner."""

import os
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_config_path

from spikeloom.core.errors import InputError

TOKEN_VARIABLE = "SPIKELOOM_TOKEN"


def token_path(host: str) -> Path:
    """Where the token for a host is kept."""
    return user_config_path("spikeloom") / "tokens" / f"{quote(host.lower(), safe='')}.token"


def read_token(path: Path) -> bytes:
    """The token in a file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(4096).strip().encode()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the token in {path}: {error}") from None


def environment_token() -> bytes | None:
    """The token that the environment holds."""
    return os.environ.get(TOKEN_VARIABLE, "").strip().encode() or None


def find_token(host: str) -> bytes | None:
    """The token from the environment, or else the one that was saved for this host."""
    path = token_path(host)
    return environment_token() or (read_token(path) if path.exists() else None)


def save_token(host: str, token: bytes) -> Path:
    """Keep a host's token."""
    path = token_path(host)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.chmod(0o600)
    path.write_bytes(token + b"\n")
    return path
