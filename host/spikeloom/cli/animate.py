"""spikeloom animate"""

from pathlib import Path

from spikeloom.cli.options import Device, Flag, given


def command(
    run: Path,
    out: Path | None = None,
    *,
    scenario: int | None = None,
    lane: str | None = None,
    track: str | None = None,
    scale: float | None = None,
    device: Device = "twin",
    overwrite: Flag = False,
) -> None:
    """Write a short GIF of a lane run's drive, next to what the camera sees.

    Parameters
    ----------
    run
        A run of the lane task.
    out
        The GIF. Default: drive.gif in the run's folder.
    scenario
        1, 2 or 3. Default: the run's own.
    lane
        outer or inner. Default: the run's first.
    track
        A CSV file with a centre line. Default: the run's own track.
    scale
        Metres per unit of that file. Default: the run's own.
    overwrite
        Replace the GIF if it exists.
    """
    from spikeloom.workflows.animation import animate

    road = given((), scenario=scenario, lane=lane, track=track, scale=scale)
    print(animate(run, out, device=device, overwrite=overwrite, **road))
