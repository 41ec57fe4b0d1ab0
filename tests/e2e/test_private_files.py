"""Credentials, and what Git ignores, stay on the client unless the job names them."""

import json
import subprocess
import sys
from pathlib import Path

from support.cli import ROOT

LIST = ["sh", "-c", "echo got $(find . -type f ! -name '*.json' | LC_ALL=C sort)"]


def put(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("made up\n")


def test_a_named_folder_goes_without_its_credentials(cli):
    put("job/.env", "job/train.py", "job/conf/dev.env", "job/conf/prod.env")
    Path("job/job.json").write_text(json.dumps({"command": LIST, "files": [".", "conf/prod.env"]}))
    done = cli("run", "job/job.json")
    assert "got ./conf/prod.env ./train.py\n" in done.stdout
    assert done.stderr.count("not sent: .env, conf/dev.env (may hold credentials; ") == 1


def test_a_functions_package_goes_without_its_private_or_ignored_data(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    put("mine/words.txt", "mine/prod.env", "mine/last.ckpt")
    Path("mine/__init__.py").write_text(
        "import os\n"
        "def show(): print('got', *sorted(n for n in os.listdir(__path__[0]) if n[0] != '_'))\n"
    )
    Path(".git").mkdir()
    Path(".gitignore").write_text("*.ckpt\n")
    script = "import mine, treadle as t; "
    script += "t.LocalCluster({'worker': t.TaskSpec()}).run(mine.show, files=[])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "got words.txt\n" in done.stdout, done.stderr
    assert "mine/prod.env (may hold credentials; " in done.stderr
    assert "mine/last.ckpt (ignored by Git; " in done.stderr


def test_a_dockerfile_copies_no_folder_that_holds_credentials(cli):
    put(".env", "lib/a.py", "lib/me.keytab", "lib/deep/b.py", "whole/c.py")
    Path("job.json").write_text('{"command": "true", "environment": "none"}')
    done = cli("render", "job.json", "--as", "dockerfile")
    assert [line for line in done.stdout.splitlines() if line.startswith("COPY [")] == [
        'COPY ["job.json", "/work/"]',
        'COPY ["lib/a.py", "/work/lib/"]',
        'COPY ["lib/deep", "/work/lib/deep/"]',
        'COPY ["whole", "/work/whole/"]',
    ]
    assert "not sent: .env, lib/me.keytab" in done.stderr
