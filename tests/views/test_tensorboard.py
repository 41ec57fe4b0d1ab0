"""The tensorboard task, and its linger."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import treadle
from playwright.sync_api import expect
from support.browser import chromium, dashboard
from support.cli import BIN, wait_for
from support.listeners import listening_hosts

NO_CLOUD = {"NO_GCE_CHECK": "true", "GCE_METADATA_IP": "127.0.0.1"}
VARS = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", **NO_CLOUD}
WRITE_SUMMARIES = """
import os, tensorflow as tf
with tf.summary.create_file_writer(os.environ["TREADLE_MODEL_DIR"] + "/train").as_default():
    for step in range(3):
        tf.summary.scalar("loss", 1 / 2**step, step)
"""


def losses(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(
            f"{address}data/plugin/scalars/scalars?run=train&tag=loss", timeout=60
        ) as answer:
            return [value for _, _, value in json.load(answer)]
    except OSError:
        return []


def ask(link, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(link).netloc, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, f"{answer.headers}{answer.read()}"
    except ConnectionRefusedError:
        return None, ""
    finally:
        connection.close()


def check_guard(link):
    """Returns the token."""
    token = urlsplit(link).path.strip("/")
    wait_for(lambda: ask(link, "/")[0], "TensorBoard", seconds=240)
    near = [f"/{token[:-1]}/", f"/{token}0/", f"/data/{token}/", f"/?{token}", "/%ff%00/"]
    for path in ["/", "/data/logdir", "/index.js", "/experiment/1/data/runs", "*", *near]:
        for method in ("GET", "HEAD", "POST", "OPTIONS"):
            code, answer = ask(link, path, method)
            assert (code, token in answer) == (403, False), (method, path)
    assert ask(link, f"/{token}/data/logdir")[0] == 200
    assert ask(link, "/data/logdir", Referer=link)[0] == 200
    assert ask(link, "/data/logdir", Referer=link.replace(token, token[1:]))[0] == 403
    assert ask(link, f"/{token}/nothing")[0] == 404
    assert re.search(rf"Location: \S*/{token}/\n", ask(link, f"/{token}")[1])
    return token


def read_until(stream, pattern):
    for line in stream:
        if found := re.search(pattern, line):
            return found
    raise AssertionError(f"the client never said {pattern}")


@pytest.mark.parametrize("backend", [pytest.param("local", marks=pytest.mark.full), "yarn"])
def test_the_real_tensorboard_serves_the_model_after_the_job(request, backend):
    cli = request.getfixturevalue(f"on_{backend}")
    job = cli.submit(
        [sys.executable, "-c", WRITE_SUMMARIES],
        tasks={"worker": {"memory": 2048}, "tensorboard": {"memory": 2048, "linger": "1h"}},
        vars=VARS,
    )
    words = [BIN / "treadle", "wait", job]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as client:
        try:
            address = read_until(client.stderr, r"TensorBoard is at (\S+)")[1]
            read_until(client.stderr, "the job has succeeded; TensorBoard stays up for 1h")
            wait_for(lambda: losses(address) == [1, 0.5, 0.25], "the summaries", seconds=240)
            status = cli.status(job)
            assert (status["phase"], status["tensorboard_url"]) == ("linger", address)
            assert check_guard(address) not in cli("logs", job).stdout
            assert status["model_dir"].startswith("hdfs://" if backend == "yarn" else "/")
        finally:
            killed = cli("kill", job)
        assert "succeeded after" in client.stderr.read()
    assert client.returncode == 0
    assert "had already succeeded" in killed.stderr
    assert losses(address) == []


def test_the_token_guards_a_command_of_ones_own_and_only_the_owner_is_told_it(cli):
    own = f'echo $$ > "$SHARED/pid"; exec tensorboard --logdir {cli.shared} --bind_all --port 0'
    job = cli.submit(
        "true", tasks={"worker": 1, "tensorboard": {"command": own, "linger": "1h"}}, vars=VARS
    )
    try:
        link = wait_for(lambda: cli.status(job)["tensorboard_url"])
        token = check_guard(link)
        pid = int(cli.read("pid"))
        assert listening_hosts(pid) == ["127.0.0.1"]
        assert Path(f"/proc/{pid}/task/{pid}/children").read_text() == ""  # no data server
        assert token not in Path(f"/proc/{pid}/cmdline").read_text()
        assert link in cli("status", job).stdout
        assert f'href="{link}"' in treadle.Job.attach(job)._repr_html_()
    finally:
        cli("kill", job)
    assert cli.status(job)["tensorboard_url"] is None
    stored = [file for file in Path(os.environ["TREADLE_HOME"]).rglob("*") if file.is_file()]
    assert any(file.name == "job.json" for file in stored)
    assert [file for file in stored if token.encode() in file.read_bytes()] == []


@pytest.mark.full
def test_the_dashboards_link_draws_the_charts_in_a_browser(cli):
    tasks = {"worker": 1, "tensorboard": {"linger": "1h"}}
    job = cli.submit([sys.executable, "-c", WRITE_SUMMARIES], tasks=tasks, vars=VARS)
    try:
        link = wait_for(lambda: cli.status(job)["tensorboard_url"])
        wait_for(lambda: losses(link), "the summaries", seconds=240)
        with chromium() as browser, dashboard(job) as address:
            context = browser.new_context()
            answers = []
            context.on("response", lambda answer: answers.append((answer.url, answer.status)))
            page = context.new_page()
            page.goto(address)
            with page.expect_popup() as opened:
                page.get_by_role("link", name=urlsplit(link).netloc).click()
            expect(opened.value.locator("scalar-card")).to_contain_text("0.25")
        assert [url for url, code in answers if code == 403] == []
    finally:
        cli("kill", job)


@pytest.mark.full
def test_a_rendered_tensorboard_prints_a_token_of_its_own(cli):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = {
        "name": "a",
        "command": "true",
        "model_dir": str(cli.shared),
        "tasks": {"worker": 1, "tensorboard": 1},
    }
    text = cli("render", "-", "--as", "marathon", input=json.dumps(job)).stdout
    app = json.loads(text)["apps"][-1]
    variables = {**app["env"], **VARS, "TREADLE_TENSORBOARD_ADDRESS": f"127.0.0.1:{port}"}
    options = {"env": variables, "cwd": cli.shared, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sh", "-c", app["cmd"]], **options) as board:
        try:
            path = read_until(board.stderr, rf"port {port}, only under (\S+)")[1]
            assert check_guard(f"http://127.0.0.1:{port}{path}") not in text
        finally:
            board.terminate()


def test_a_linger_ends_by_itself_or_by_ctrl_c_and_keeps_the_verdict(cli):
    def tasks(linger):
        return {"worker": 1, "tensorboard": {"command": "sleep 600", "linger": linger}}

    done = cli.run("true", tasks=tasks("1s"))
    assert done.status["ended"] - done.status["submitted"] >= 1
    assert done.status["tasks"]["tensorboard:0"]["state"] == "stopped"

    words = [BIN / "treadle", "run", *cli.arguments("exit 3", tasks=tasks("1h"))]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as client:
        read_until(client.stderr, r"the job has failed \(worker:0 .*code 3\); TensorBoard stays")
        client.send_signal(signal.SIGINT)
        assert "failed after" in client.stderr.read()
    assert client.returncode == 1

    refusal = cli.run("true", tasks={"worker": {"linger": "1m"}}, code=2).stderr
    assert "tasks.worker.linger: only TensorBoard" in refusal
