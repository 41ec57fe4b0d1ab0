"""s3:// in TensorFlow, in jobs and in commands, on a real server."""

import os
import sys
from pathlib import Path

import pytest
from dev_cache import ENVS
from environments.tools import run
from support.cli import BIN, ROOT
from support.training import NO_METADATA
from training.test_fit import run_callbacks
from treadle import records

IN_A_TASK = {
    "PYTHONPATH": f"{ROOT}/python:{ROOT}/python/treadle/_site",
    "TREADLE_SCHEMES": "s3",
    "TREADLE_LIBRARIES": str(BIN.parent / "lib"),
}


@pytest.mark.parametrize(
    "tensorflow", [pytest.param("tf-2.15", marks=pytest.mark.full), "tf-newest"]
)
def test_tensorflow_works_on_s3(tensorflow, s3_folder):
    checks = ROOT / "tests/environments/hdfs_checks.py"
    folder = s3_folder.replace("s3:", "s3a:") if tensorflow == "tf-2.15" else s3_folder
    run(ENVS / tensorflow / "bin/python", checks, folder, variables=IN_A_TASK)


def test_callbacks_write_to_s3(cli, s3_folder):
    run_callbacks(cli, "tf-newest", model_dir=s3_folder)


RESUMING = """
import os, time, keras, tensorflow as tf
from treadle import distributed

class Die(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        print("step", self.epoch, batch)

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch
        backup = f"{os.environ['TREADLE_MODEL_DIR']}/.treadle-backup-*/1-*-state"
        if os.environ["TREADLE_ATTEMPT"] == "0":
            time.sleep(2)  # until a backup is due, and has been written
            if tf.io.gfile.glob(backup):
                os._exit(1)

def parse(record):
    x = tf.reshape(tf.strings.to_number(record), [1])
    return x, 3 * x

model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.5), "mse")
data = distributed.stream_files(os.environ["DATA"], parse, batch_size=16, shuffle=True)
distributed.fit(model, data, epochs=20, verbose=0, callbacks=[Die()])
path = os.environ["TREADLE_MODEL_DIR"] + "/final.keras"
if distributed.is_chief():
    model.save(path)
    print(f"slope {keras.saving.load_model(path).get_weights()[0].item():.2f}")
"""


def test_fit_streams_from_s3_and_resumes_from_its_backup_there(cli, s3_folder):
    with records.Writer(f"{s3_folder}/data/part-0") as writer:
        for number in range(64):
            writer.write(str(number / 32 - 1).encode())
    variables = {"DATA": f"{s3_folder}/data", "AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"]}
    command = [sys.executable, "-c", RESUMING]
    job = {"model_dir": f"{s3_folder}/model", "vars": variables, "max_restarts": 1}
    done = cli.run(command, tasks={"worker": 2}, restart="gang", **job)
    assert "slope 3.00" in done.stdout
    assert done.status["restarts"] == 1
    assert done.stdout.count("| step 0 0\n") == 2
    assert records.list_files(f"{s3_folder}/model") == [f"{s3_folder}/model/final.keras"]
    cli(
        "rm",
        done.status["id"],
        "--model",
        env=os.environ | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"},
    )
    assert records.list_files(s3_folder) == [f"{s3_folder}/data/part-0"]


def test_commands_read_and_write_it_and_spare_a_whole_bucket(cli, s3_folder):
    Path("rows.csv").write_text("a,b\n1,x\n2,y\n")
    cli("records", "convert", "rows.csv", f"{s3_folder}/rows.tfrecord")
    assert records.count(s3_folder.replace("s3:", "s3a:") + "/*.tfrecord") == 2
    job = cli.run("true", model_dir=s3_folder.rpartition("/")[0]).status["id"]
    assert "will not delete" in cli("rm", job, "--model", code=2).stderr
    assert "cannot be a store" in cli("env", "prune", s3_folder, code=2).stderr


def test_doctor_tries_the_model_dir(cli, s3_folder):
    arguments = cli.arguments("true", model_dir=s3_folder)
    without_python = {**os.environ, "PATH": "/nonexistent"}
    assert (
        f"{s3_folder} can be written"
        in cli("doctor", *arguments, env=without_python, code=None).stdout
    )
    wrong = {**without_python, "AWS_SECRET_ACCESS_KEY": "wrong"}
    found = cli("doctor", *arguments, env=wrong, code=None).stdout
    assert "SignatureDoesNotMatch" in found
    assert "check the credentials of AWS_ACCESS_KEY_ID" in found


@pytest.mark.full
def test_workers_on_yarn_shard_one_file_on_s3(on_yarn, s3_folder):
    records.write(f"{s3_folder}/data", [b"%d" % number for number in range(10)])
    script = f"""
from treadle import distributed
print("got", *(int(each) for each in distributed.shard_files("{s3_folder}/d*").as_numpy_iterator()))
"""
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    tasks = {"worker": {"instances": 2, "memory": 1500}}
    done = on_yarn.run([sys.executable, "-c", script], tasks=tasks, vars=variables | NO_METADATA)
    shares = [
        line.split("| got")[1].split() for line in done.stdout.splitlines() if "| got" in line
    ]
    assert all(shares)
    assert sorted(int(each) for share in shares for each in share) == list(range(10))
