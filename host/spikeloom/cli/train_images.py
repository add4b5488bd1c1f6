"""spikeloom train images"""

from typing import Any

from spikeloom.cli.options import DEFAULTS, Flag, TrainOptions


def command(
    *,
    data: str | None = None,
    test_data: str | None = None,
    net: str | None = None,
    time_steps: int | None = None,
    epochs: int | None = None,
    limit: int | None = None,
    size: str | None = None,
    label: str | None = None,
    dry_run: Flag = False,
    options: TrainOptions = DEFAULTS,
) -> None:
    """Learn to classify pictures or sensor features, by Spike-BP.

    Parameters
    ----------
    data
        mnist, fashion-mnist, mnist-small, a folder of IDX files or of class folders, a .npz or a .csv file.
    test_data
        Other data to score on. Default: the test split of --data, or a fifth held out.
    net
        The hidden layers, such as 256, 192-128 or 32c5s2-64c3s2. Default: one that fits.
    time_steps
        Steps for each sample, 1 to 32. Default: 4.
    epochs
        Default: 30, or 100 for fewer than 5,000 samples.
    limit
        Use only the first N training and the first N test samples.
    size
        Resize pictures to WxH, or read a table's rows as pictures of that size.
    label
        The name or number of a table's column of classes. Default: found by itself.
    dry_run
        Print the engine's rows that each layer would use, and do not train.
    """
    common = {"data": data, "test_data": test_data, "net": net, "time_steps": time_steps, "epochs": epochs}
    train_or_plan("images", options, dry_run, **common, limit=limit, size=size, label=label)


def train_or_plan(task: str, options: TrainOptions, dry_run: bool, **flags: Any) -> None:
    if not dry_run:
        options.train(task, **flags)
        return
    from spikeloom.link import connect
    from spikeloom.tasks.classifying.task import ClassifyingTask
    from spikeloom.workflows.plan import make_plan

    plan = make_plan(task, options.settings(task, **flags).model_dump())
    assert issubclass(plan.task, ClassifyingTask)
    with connect(options.device) as device:
        for text in plan.task(plan.settings, device, plan.origin).dry_run():
            print(text)
