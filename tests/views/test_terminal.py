"""`run` on a real pseudo-terminal, as a terminal emulator shows it; and a job in a notebook."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import termios
from xml.etree import ElementTree

import pyte
import pytest
import treadle
from support.cli import BIN, wait_for
from support.reporting import UNTIL_GO, report

EVALUATE = report("evaluation", step=40, metrics={"accuracy": 0.875})


class Terminal:
    def __init__(self, *words, **variables):
        self.screen = pyte.HistoryScreen(100, 24, history=10_000)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 100))
        variables = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
        self.process = subprocess.Popen(
            [BIN / "treadle", *words], stdin=slave, stdout=slave, stderr=slave, env=variables
        )
        os.close(slave)

    def text(self):
        """All that has been shown, and not erased."""
        with contextlib.suppress(OSError):  # how a terminal says that its program has gone
            while select.select([self.master], [], [], 0)[0]:
                self.received += (data := os.read(self.master, 1 << 16))
                self.stream.feed(data)
        gone = ["".join(row[x].data for x in range(100)) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in gone + self.screen.display).rstrip()

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self.text(), re.S), pattern)

    def finish(self, code):
        wait_for(lambda: (self.text(), self.process.poll())[1] is not None, "the client's end")
        text = self.text()
        os.close(self.master)
        assert self.process.returncode == code, text
        return text


def test_the_phases_and_tasks_stay_under_the_logs_and_give_way_to_a_summary(cli):
    metrics = {"loss": 0.5, "z\x1b[2J\n" + "z" * 200: 1}
    train = f"""
        [ $RANK = 0 ] && seq -f 'line %.0f' 100
        {report("progress", step=12, metrics=metrics)}; {UNTIL_GO}
    """
    evaluate = f'{EVALUATE}; until [ -e "$SHARED/end" ]; do sleep 0.1; done'
    tasks = {"worker": {"instances": 10, "memory": 500}, "evaluator": {"command": evaluate}}
    terminal = Terminal("run", *cli.arguments(train, tasks=tasks))
    terminal.shows(
        r"line 100\n.*✓ pack.*✓ upload.*✓ queue.*✓ start.*▶ train .*· evaluate\n.*"
        r"TASK +STATE +ATTEMPT +HOST +CPU +MEMORY +STEP\n"
        r"worker:0 +running +0 +\S+ +\d\.\d\d +\d+ .iB / 500 MiB +12 +loss 0.5.*\nand 3 running$"
    )
    cli.touch("go")
    terminal.shows(r"▶ evaluate.*STEP\nevaluator:0 +running")
    cli.touch("end")
    text = terminal.finish(0)
    assert re.findall(r"worker:0 \| line (\d+)", text) == [str(line) for line in range(1, 101)]
    assert ("TASK" in text, "▶" in text, text.count("✓ pack")) == (False, False, 1)
    assert re.search(
        r"✓ evaluate.*\ntreadle: job \S+ succeeded after \S+\n"
        r"  last evaluation +accuracy 0.875 \(step 40\)\n  model_dir +/\S+\s*\S*\n"
        r"  peak memory +evaluator \d+ .iB of 2 GiB \(0%\), worker \d+ .iB of 500 MiB \(\d%\)$",
        text,
    ), text


def test_ctrl_c_leaves_no_table_behind(cli):
    terminal = Terminal("run", *cli.arguments(UNTIL_GO))
    terminal.shows("worker:0 +running")
    terminal.process.send_signal(signal.SIGINT)
    text = terminal.finish(130)
    assert "was killed" in text
    assert "TASK" not in text


@pytest.mark.parametrize("piped", [False, True])
def test_plain_lines_under_no_color_or_in_a_pipe(cli, piped):
    words = ["run", *cli.arguments(f"{EVALUATE}; sleep 0.3")]
    if piped:
        shown = cli(*words).stderr
    else:
        terminal = Terminal(*words, NO_COLOR="1")
        terminal.finish(0)
        shown = terminal.received.decode().replace("\r\n", "\n")
    assert all(re.fullmatch(r"treadle: [ -~]+", line) for line in shown.split("\n")[:-1])
    assert re.search(
        r"succeeded after .*\n.*last evaluation: accuracy 0.875 \(step 40\)\n"
        r".*model_dir: /.*\n.*peak memory: worker \d+ .iB of 2 GiB",
        shown,
    )


def cells(shown):
    rows = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>").iter("tr")
    return {row[0].text: [cell.text for cell in row[1:]] for row in rows}


def test_a_notebook_gets_tables_in_which_text_stays_text(cli):
    markup = "<script>alert('&')</script>"
    evaluate = report("evaluation", step=3, metrics={markup: 0.5, "recall": None})
    job = treadle.Job.attach(cli.submit(evaluate, tasks={"worker": 22}))
    table = cells(job.wait())
    assert table == cells(job)
    assert table["State"][0].startswith("succeeded after")
    assert table["Last evaluation"] == [f"{markup} 0.5, recall nan (step 3)"]
    assert table["worker:0"][:2] == ["succeeded", "0"]
    assert table["and 2 more"] == ["succeeded"]

    failed = cli.run(report("error", message=markup) + "; exit 1", code=1).status["id"]
    assert cells(treadle.Job(failed))["Root cause"] == [f"worker:0: {markup}"]
    cli("rm", failed)
    assert "there is no job" in cells(treadle.Job(failed))["State"][0]
