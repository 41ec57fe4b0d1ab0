"""A script saves and loads as it would on one machine, whoever of its workers is lost."""

import json
import os
import uuid

import pytest
from support.training import NEWEST, NO_METADATA, OLDEST, PROGRAMS
from treadle import fs


def run_saver(cli, *folders, python=NEWEST, blows=None):
    done = cli.run(
        [python, "saver.py", *map(str, folders)],
        files=[str(PROGRAMS / name) for name in ("saver.py", "blows.py")],
        tasks={"worker": 2},
        vars={"BLOWS": json.dumps(blows or {}), **NO_METADATA},
        max_restarts=4,
    )
    assert done.stdout.count("all is as on one machine") == 2
    assert "Traceback" not in done.stdout
    assert ".draft-" not in done.stdout or python == OLDEST  # which logs where its assets go
    return [task["attempt"] for task in done.status["tasks"].values()]


@pytest.mark.parametrize(
    "python", [NEWEST, pytest.param(OLDEST, marks=pytest.mark.full)], ids=["newest", "oldest"]
)
def test_all_save_to_one_path_and_the_chief_is_lost(cli, python):
    folder = cli.shared / "models"
    assert run_saver(cli, folder, ".", python=python, blows={"epoch 2": ["worker:0"]}) == [1, 0]
    assert sorted(os.listdir(folder)) == ["exported", "latest.weights.h5", "model.keras"]
    assert (folder / "exported/saved_model.pb").is_file()
    assert (cli.shared / "by the chief.keras").is_file()
    diary = (cli.shared / "diary").read_text().splitlines()
    assert diary == [*(f"epoch {epoch}" for epoch in range(6)), "end"]


@pytest.mark.full
def test_private_checkpoints_outlast_all_workers(cli):
    assert 0 not in run_saver(cli, blows={"epoch 5": ["any"]})


@pytest.mark.full
@pytest.mark.usefixtures("yarn")
def test_all_save_to_one_url(cli, s3_folder):
    folders = [f"hdfs:///tmp/saving-{uuid.uuid4().hex}", s3_folder]
    assert run_saver(cli, *folders) == [0, 0]
    for folder in folders:
        found = fs.filesystem(folder).find(folder)
        assert {f"{folder}/model.keras", f"{folder}/exported/saved_model.pb"} <= set(found)
        assert not [path for path in found if ".draft-" in path]
