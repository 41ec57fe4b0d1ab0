"""The verdict on a distributed.fit whose last logged loss is not finite."""

import sys
from pathlib import Path


def test_only_a_ruined_model_fails_the_job(cli):
    program = Path(__file__).parent / "programs/diverging.py"
    done = cli.run([sys.executable, str(program)], tasks={"worker": 2}, max_restarts=2, code=1)
    assert [
        line.partition("| ")[2]
        for line in done.stdout.splitlines()
        if line.endswith(("sound", "ruined"))
    ] == [
        "one overflow: sound",
        "overflows to the end: ruined",
        "restored: sound",
        "terminated: ruined",
    ]
    assert (done.status["cause"]["kind"], done.status["restarts"]) == ("diverged", 0)
    assert (done.status["has_backup"], "--resume" in done.stderr) == (True, False)
    again = cli("rerun", done.status["id"], "--resume").stdout.strip()
    assert cli.finish(again, code=1)["cause"]["kind"] == "diverged"
