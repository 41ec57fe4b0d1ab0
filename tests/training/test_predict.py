"""distributed.predict gives one process's result, and writes each row once whoever is killed."""

import json
import os
import pickle
import random
import subprocess
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import ROOT, wait_for
from support.training import NEWEST, NO_METADATA, OLDEST, PROGRAMS
from treadle import BadRequest, fs
from treadle.distributed._scoring.folder import FIRST_BATCH, Marker, ScoreFolder
from treadle.distributed._scoring.ledger import Ledger

ROWS, PARTS = 400, 40
KERAS_2 = {"TF_USE_LEGACY_KERAS": "1"}
full = pytest.mark.full


def assert_all_passed(folder, *names):
    for name in names:
        results = pickle.loads((folder / f"{name}.pickle").read_bytes())["results"]
        failures = [f"{case}: {error}" for case, error in results.items() if error]
        assert results
        assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    ("program", "python", "variables"),
    [
        pytest.param("predict_cases.py", OLDEST, {}, id="tf-2.15", marks=full),  # has no pyarrow
        pytest.param("score_cases.py", NEWEST, {}, id="keras-3"),
        pytest.param("score_cases.py", NEWEST, KERAS_2, id="keras-2", marks=full),
    ],
)
def test_the_result_is_that_of_the_chiefs_model_alone(cli, program, python, variables):
    command = [python, str(PROGRAMS / program), str(cli.shared)]
    cli.run(command, tasks={"worker": 2}, vars=NO_METADATA | variables)
    assert_all_passed(cli.shared, "2-0", "2-1")


@pytest.mark.parametrize("takes_all", [False, pytest.param(True, marks=full)])
def test_outside_a_cluster(tmp_path, takes_all):
    some = [
        "a_program_that_cannot_resume_leaves_nothing_when_it_fails",
        "only_the_models_columns_are_read",
    ]
    command = [NEWEST, PROGRAMS / "score_cases.py", tmp_path, *([] if takes_all else some)]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "python")}, check=True)
    assert_all_passed(tmp_path, "0-0")


class ScorerJob:
    """A job of scorer.py, which is slow until the test makes the file "go"."""

    def __init__(self, cli, blows, to=None, variables=None, resumes=None, **job):
        self.cli, self.to = cli, to or str(cli.shared / "scores")
        if not resumes:
            self.add_file("first", np.arange(ROWS, dtype="int32"))  # later files have wider keys
        arguments = cli.arguments(
            [NEWEST, str(PROGRAMS / "scorer.py"), self.to],
            vars={"BLOWS": json.dumps(blows), **NO_METADATA, **(variables or {})},
            **{"tasks": {"worker": 2}, "max_restarts": 9, **job},
        )
        self.id = cli(
            "submit", *arguments, *(["--resume", resumes] if resumes else [])
        ).stdout.strip()

    def add_file(self, name, keys):
        (self.cli.shared / "table").mkdir(exist_ok=True)
        table = pa.table({"key": keys, "x": np.array(keys, "float32")})
        path = self.cli.shared / f"table/{name}.parquet"
        pq.write_table(table, path, ROWS // PARTS, use_dictionary=False, compression="none")

    def scored(self):
        """The task, its attempt and the part, each time that one was begun."""
        path = self.cli.shared / "scored"
        return (
            [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []
        )

    def finish(self, slope):
        """The attempts of its tasks, once its scores have been found right."""
        self.cli.touch("go")
        status = self.cli.finish(self.id)
        files = fs.filesystem(self.to)
        names = sorted(os.path.basename(each) for each in files.ls(self.to, detail=False))
        assert names == ["_SUCCESS", *(f"part-{part:06}.parquet" for part in range(PARTS))]
        schemas = (pq.read_schema(f"{self.to}/{name}", filesystem=files) for name in names[1:])
        assert {each.field("key").type for each in schemas} == {pa.int32()}
        scores = pq.read_table(self.to, filesystem=files)
        assert scores["key"].to_pylist() == [*range(ROWS)]
        np.testing.assert_allclose(scores["prediction"], slope * np.arange(ROWS), 1e-5)
        return [task["attempt"] for task in status["tasks"].values()]

    def log(self, task, attempt):
        return self.cli("logs", self.id, task, "--attempt", str(attempt)).stdout


@pytest.mark.parametrize("variables", [{}, pytest.param(KERAS_2, marks=full)])
def test_the_chief_dies_as_it_writes_and_returns_with_other_weights(cli, variables):
    variables = {"PREDICTS": "1", "DRIFTS": "1", "SLOW_STEP": "2", **variables}
    job = ScorerJob(cli, {"writing": ["worker:0"]}, variables=variables)
    cli.read("struck writing worker:0")
    job.add_file("arrived", [ROWS])
    wait_for(lambda: ("worker:0", "1") in [each[:2] for each in job.scored()], "its return")
    progress = cli.status(job.id)["tasks"]["worker:1"]["progress"]
    assert 0 < progress["metrics"]["percent_scored"] < 100
    assert job.finish(slope=2) == [1, 0]

    def results(log):
        return [line for line in log.splitlines() if line.startswith(("earlier", "next", "rows"))]

    assert results(job.log("worker:0", 1)) == results(job.log("worker:1", 0))
    assert f"rows {ROWS}" in job.log("worker:0", 1)


def test_a_resumed_job_scores_only_what_is_left(cli):
    """Without `to`, it gives no result that it has kept for other rows or another order."""
    job = {"tasks": {"worker": 1}, "variables": {"PREDICTS_ALL": "1"}}
    first = ScorerJob(cli, {"part 20": ["any"]}, max_restarts=0, **job)
    cli.finish(first.id, code=1)
    done = {str(int(path.stem[5:])) for path in (cli.shared / "scores").glob("part-*")}
    assert len(done) > 10
    first.add_file("arrived", [ROWS])
    (cli.shared / "scored").unlink()
    second = ScorerJob(cli, {}, resumes=first.id, max_restarts=0, **job)
    assert second.finish(slope=2) == [0]
    assert {part for *_, part in second.scored()} == {*map(str, range(PARTS))} - done


@full
def test_a_restart_of_all_never_mixes_two_models(cli):
    variables = {"DRIFTS": "1", "PREDICTS": "1"}
    job = ScorerJob(cli, {"part 20": ["any"]}, variables=variables, restart="gang")
    wait_for(lambda: [*cli.shared.glob("struck*")], "a blow")
    for task in ("worker:0", "worker:1"):  # whichever comes to that part is the only one
        cli.touch(f"struck part 20 {task}")
    assert job.finish(slope=7) == [1, 1]
    assert "afresh, as its weights changed" in cli.status(job.id)["warnings"][0]
    assert "49.0" in job.log("worker:1", 1).partition("earlier")[2].splitlines()[0]


@full
def test_a_callback_may_predict_and_a_restart_keeps_finished_scores(cli):
    cli.touch("go")
    blows = {"epoch 1": ["worker:1"], "the end": ["worker:0"]}
    job = ScorerJob(cli, blows, variables={"TRAINS": "1", "PREDICTS": "1"})
    assert job.finish(slope=3) == [2, 2]
    assert len(job.scored()) == PARTS
    assert "epoch 2 [3.]" in job.log("worker:1", 1)


@full
def test_a_job_that_scores_grows_and_shrinks(cli):
    tasks = {"worker": {"instances": 1, "min_instances": 1}}
    job = ScorerJob(cli, {}, variables={"SLOW_STEP": "2"}, tasks=tasks, max_restarts=0)
    wait_for(job.scored, "a first part")
    cli("scale", job.id, "worker=2")
    wait_for(lambda: "worker:1" in [task for task, *_ in job.scored()], "the second worker")
    cli("scale", job.id, "worker=1")
    wait_for(lambda: cli.status(job.id)["tasks"]["worker:1"]["state"] == "stopped", "it to leave")
    assert job.finish(slope=2) == [0, 0]


@full
@pytest.mark.parametrize("storage", ["hdfs", "s3"])
def test_scores_reach_other_file_systems(request, cli, storage):
    if storage == "hdfs":
        request.getfixturevalue("yarn")
    to = (
        request.getfixturevalue("s3_folder")
        if storage == "s3"
        else f"hdfs:///tmp/{uuid.uuid4().hex}"
    )
    cli.touch("go")
    assert ScorerJob(cli, {"writing": ["worker:1"]}, to).finish(slope=2) == [0, 1]


def test_a_folder_is_taken_only_by_the_job_that_began_it(tmp_path):
    def marker(job="a", weights="1", first="1"):
        return Marker(job, {"weights": weights, FIRST_BATCH: first})

    def write_part(own):
        with folder.writing_part(0, own.id) as file:
            file.write(b"scores")

    folder = ScoreFolder(str(tmp_path))
    first = folder.claim(marker())
    write_part(first)
    assert folder.claim(marker()) == first
    for job in ("b", ""):
        with pytest.raises(BadRequest, match="unfinished scores of job a"):
            folder.claim(marker(job))
    second = folder.claim(marker(weights="2"))
    with pytest.raises(BadRequest, match="taken by another"):
        write_part(first)  # as a worker that was given up would
    assert os.listdir(tmp_path) == ["_STARTED"]
    with pytest.raises(BadRequest, match="has gone"):
        folder.finish(second, 1, 7)
    write_part(second)
    (tmp_path / ".draft-00").touch()
    for _ in range(2):
        folder.finish(second, 1, 7)
    assert folder.claim(marker(weights="2", first="2")).rows == 7
    for other, words in [(marker(), "its weights changed"), (marker("b", "2"), "already has data")]:
        with pytest.raises(BadRequest, match=words):
            folder.claim(other)
    assert sorted(os.listdir(tmp_path)) == ["_SUCCESS", "part-000000.parquet"]
    folder.note_filled()
    with pytest.raises(BadRequest, match="already has data"):
        ScoreFolder(f"file://{tmp_path}").claim(marker(weights="2"))
    (tmp_path / "_SUCCESS").write_text("")  # as Spark leaves it
    with pytest.raises(BadRequest, match="already has data"):
        folder.claim(marker())
    with pytest.raises(BadRequest, match="is a file"):
        ScoreFolder(str(tmp_path / "_SUCCESS")).claim(marker())


@pytest.mark.parametrize("seed", range(20))
def test_each_part_counts_once_while_workers_come_and_go(seed):
    chance, ledger, hands = random.Random(seed), Ledger(200), [[]]
    while not ledger.is_complete:
        if chance.random() < 0.1:
            hands = [
                *chance.sample(hands, len(hands) - 1),
                *[[] for _ in range(chance.randint(1, 2))],
            ]
        finished = [[hand.pop(0) for _ in range(chance.randint(0, len(hand)))] for hand in hands]
        standings = [
            (dict.fromkeys(hand, 0), {part: 1 << part for part in own})
            for hand, own in zip(hands, finished)
        ]
        for hand, dealt in zip(hands, ledger.deal(standings)):
            hand += dealt
        held = [part for hand in hands for part in hand]
        assert len(held) == len(set(held))
    assert ledger.rows == (1 << 200) - 1
