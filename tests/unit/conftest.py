import shlex
import sys

import pytest

from flcgrid import cli


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        monkeypatch.setattr(sys, "argv", ["flcgrid", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        printed = capsys.readouterr()
        assert ending.value.code == status, printed.err
        return printed

    return command
