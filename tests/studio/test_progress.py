import threading

import pytest

from palynology.core.progress import no_progress
from studio import progress


@pytest.fixture
def screen(capsys, monkeypatch):
    """Waits until some text has been shown, and returns all that was."""
    monkeypatch.setattr(progress, "_PATIENCE_S", 0.01)
    monkeypatch.setattr(progress, "_TICK_S", 0.01)

    def wait_for(text, shown=""):
        for _ in range(2000):
            if text in (shown := shown + capsys.readouterr().err):
                break
            threading.Event().wait(0.01)
        return shown

    return wait_for


def test_a_log_gets_lines(screen):
    with progress.Progress(logs=True) as shown:
        shown.report("Counting", 0.5)
        assert screen("\n").startswith("Counting: 50%\n")


def test_a_call_shows_a_bar_in_a_terminal_unless_it_has_a_report(screen, monkeypatch):
    @progress.with_progress
    def work(report=no_progress):
        assert "Working" in screen("Working")
        report("Counting", 0.5)
        return screen("50%")

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "Counting:  50%|" in work()
    assert progress.with_progress(lambda report=no_progress: report)(print) is print
