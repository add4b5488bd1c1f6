from spikeloom.core import progress
from spikeloom.core.progress import Progress, duration, quietly, say


def work():
    with Progress("[b]task", 4, unit="sample") as bar:
        for done in (1, 4):
            bar.update(done, "score 90%  2.50 W")


def test_a_pipe_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PIPE_SECONDS", 0)
    work()
    first, last = capsys.readouterr().err.splitlines()
    assert first.startswith("[b]task: 1/4  score 90%  2.50 W  ")
    assert "samples/s" in first
    assert first.endswith(" left")
    assert last.startswith("[b]task: 4/4")


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    work()
    out, err = capsys.readouterr()
    assert all(part in err for part in ("\x1b[", "━", "[b]task", "4/4  score 90%"))
    assert out == ""


def test_quiet_is_silent(capsys):
    with quietly():
        say("note")
        work()
    assert capsys.readouterr() == ("", "")


def test_durations():
    assert [duration(seconds) for seconds in (0.2, 59.6, 3725)] == ["0:00", "1:00", "1:02:05"]
