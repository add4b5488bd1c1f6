"""spikeloom predict"""

import sys
from pathlib import Path

from spikeloom.cli.options import Device


def command(run: Path, /, *inputs: Path, device: Device = "twin") -> None:
    """Print the class of each sample, as CSV.

    Parameters
    ----------
    run
        A run folder, a saved classifier, or a .loom or .nir file.
    inputs
        Pictures, recordings, folders of either, or IDX, NumPy or CSV files of samples.
    """
    from spikeloom.core.files import csv_writer
    from spikeloom.workflows.predicting import predict

    csv_writer(sys.stdout).writerows([("input", "label"), *predict(run, *inputs, device=device)])
