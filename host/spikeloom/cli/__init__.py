"""The command line. A command's module is imported only when it is used, so that --help is quick."""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from cyclopts import App, CycloptsError, UnknownCommandError

from spikeloom.core.errors import InputError, SpikeloomError

COMMANDS = {
    "demo": ("demo:command", "Learn pictures, a maze and a lane on the twin, offline."),
    "train images": ("train_images:command", "Classify pictures or sensor features, by Spike-BP."),
    "train events": ("train_events:command", "Classify event recordings, by Spike-BP."),
    "train maze": ("train_maze:command", "Find the goal of a maze, by actor-critic STDP."),
    "train value": ("train_value:command", "Learn the value of a 1-D track, with the critic alone."),
    "train lane": ("train_lane:command", "Keep a lane from an event camera, by R-STDP."),
    "train gym": ("train_gym:command", "Act in a Gymnasium environment, by actor-critic STDP."),
    "train custom": ("runs:train_custom", "Train a task of your own, from a Python file."),
    "resume": ("runs:resume", "Continue an interrupted run."),
    "eval": ("runs:evaluate", "Score a saved network, with learning off."),
    "predict": ("predict:command", "Print a label for each input."),
    "report": ("runs:report", "Write a run's report, or compare several runs."),
    "animate": ("animate:command", "Make a GIF of a lane run's drive, beside what its camera sees."),
    "energy": ("energy:app", "Measure energy per sample or step."),
    "export": ("export:command", "Write a network as NIR, or as .loom for a board on its own."),
    "sweep": ("sweep:command", "Train over many seeds and settings."),
    "serve": ("serve:command", "Run the firmware's server over a simulator."),
    "board build": ("board_build:command", "Build the bitstream."),
    "board deploy": ("board_deploy:command", "Install the overlay and the firmware on a board."),
    "board selftest": ("board_selftest:command", "Check a device against known answers."),
    "setup": ("setup:command", "Install the simulator toolchain for --device rtl."),
}
GROUPS = {"train": "Learn a task on the chip.", "board": "Build for, install on and test a board."}


def build_app() -> App:
    app = App(
        name="spikeloom",
        help="A spiking neural network accelerator that learns on the chip.",
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
    )
    for order, (words, (target, summary)) in enumerate(COMMANDS.items()):
        group, _, name = words.rpartition(" ")
        if group and group not in app:
            app.command(App(name=group, help=GROUPS[group], sort_key=order))
        (app[group] if group else app).command(
            f"spikeloom.cli.{target}", name=name, help=summary, sort_key=order
        )
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0 done, 2 bad input or usage, 1 anything else."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe would get a code page
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        build_app()(arguments, print_error=False, exit_on_error=False, result_action="return_value")
        sys.stdout.flush()
    except SystemExit as stop:
        if stop.code:
            raise
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("SPIKELOOM_DEBUG"):
            raise
        print(_describe(error), *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        bad_path = FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError
        return 2 if isinstance(error, InputError | CycloptsError | bad_path) else 1
    return 0


def _describe(error: BaseException) -> str:
    from spikeloom.core.settings import nearest

    match error:
        case KeyboardInterrupt():
            return "Interrupted."
        case UnknownCommandError(unused_tokens=[word, *_]):  # its own message imports every command
            known = [name for name in error.app or () if not name.startswith("-")]
            return f"error: Unknown command {word}. {nearest(word, known)}"
        case CycloptsError():
            error.verbose = False
            return f"error: {error}\nSee: {' '.join(['spikeloom', *(error.command_chain or ())])} --help"
        case InputError() | SpikeloomError():
            return f"error: {error}"
        case OSError(strerror=str(reason)):
            return f"error: {error.filename}: {reason}." if error.filename else f"error: {reason}."
        case MemoryError():
            return "error: Out of memory. Use less data, as with --limit, or a larger machine."
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<")
    place = ([frame for frame in frames if not frame.filename.startswith(libraries)] or frames)[-1]
    return (
        f"error: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error} "
        "(SPIKELOOM_DEBUG=1 shows the traceback)"
    )
