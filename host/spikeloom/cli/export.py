"""spikeloom export"""

from pathlib import Path

from spikeloom.cli.options import Flag, print_values


def command(
    run: Path, file: Path, /, *, data: str | None = None, lanes: int = 128, overwrite: Flag = False
) -> None:
    """Write a classifier as .nir for other tools, or as .loom for a board on its own.

    Parameters
    ----------
    run
        A run folder, a saved classifier, or a .loom or .nir file.
    file
        The file to write. Its ending chooses the format.
    data
        What to score a .nir conversion on. Default: the run's own test data.
    lanes
        Of the engine that will run a .loom file.
    overwrite
        Replace the file if it exists.
    """
    from spikeloom.workflows.exporting import export

    print_values({**export(run, file, data=data, lanes=lanes, overwrite=overwrite), "file": str(file)})
