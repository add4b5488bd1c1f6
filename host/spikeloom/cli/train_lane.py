"""spikeloom train lane"""

from pathlib import Path

from spikeloom.cli.options import DEFAULTS, Flag, TrainOptions


def command(
    *,
    scenario: int | None = None,
    steps: int | None = None,
    track: Path | None = None,
    scale: float | None = None,
    animate: Flag = False,
    options: TrainOptions = DEFAULTS,
) -> None:
    """Learn to keep a lane from an event camera, by R-STDP. `--recipe braitenberg` drives the baseline.

    Parameters
    ----------
    scenario
        1: solid lines and dashes. 2: dashes only. 3: each in turn. Default: 1.
    steps
        Steps of 50 ms to learn from. Default: 30,000.
    track
        A CSV file with the x and y of a closed centre line. Default: the paper's track.
    scale
        Metres per unit of that file. Default: 1.
    animate
        Also write drive.gif: the scoring lap, next to what the camera sees.
    """
    run = options.train("lane", scenario=scenario, steps=steps, track=track, scale=scale)
    if animate:
        from spikeloom.workflows import animation

        animation.animate(run.path, device=options.device, overwrite=True, quiet=True)
