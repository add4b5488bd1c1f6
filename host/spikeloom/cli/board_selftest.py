"""`spikeloom board selftest`"""

from .options import Device


def command(*, device: Device = "twin") -> None:
    """Check a device's ID, FIFO, DMA, clock, every lane, and a short learning run against the twin."""
    from spikeloom.board.selftest import run_checks
    from spikeloom.core.errors import SpikeloomError

    failed = []
    for check in run_checks(device):
        print(check, flush=True)
        if check.passed is False:
            failed.append(check.name)
    if failed:
        raise SpikeloomError(
            f"The self-test failed: {', '.join(failed)}. The first of them is the likely cause."
        )
