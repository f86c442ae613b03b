import pytest

from beam_correl.cli.main import main


@pytest.fixture
def command(capsys):
    """Runs `beam-correl` in this process, checks its exit status, and returns what it printed."""

    def run(*words, status=0):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run
