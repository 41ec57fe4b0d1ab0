"""HDFS beside Hadoop's Java client and WebHDFS, and S3 beside a plain download.

pyarrow reads through treadle.fs, beside our own C++ client.

bench/run storage [hdfs|s3]
"""

import os
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

from clusters.hadoop_site import YarnOptions
from clusters.s3 import BUCKET, S3Server, without_aws
from clusters.yarn import YarnCluster
from harness import alternate, at_least, at_most, print_table, timed

ROOT = Path(__file__).resolve().parent.parent
REPEATS = 5
RECORDS = 8192
RECORD_SIZE = 128 << 10


def speeds(*times: float) -> list[str]:
    return [f"{1024 / seconds:.0f} MiB/s" for seconds in times]


def read_with_pyarrow(url: str, size: int = 1 << 30) -> None:
    """In the pieces that hdfs_client reads."""
    from pyarrow.fs import FSSpecHandler, PyFileSystem
    from treadle import fs

    with PyFileSystem(FSSpecHandler(fs.filesystem(url))).open_input_file(url) as file:
        assert sum(iter(lambda: file.read_buffer(1 << 20).size, 0)) == size


def hdfs_rows() -> list[list[str]]:
    build = ["cmake", "--build", "--preset", "release", "--target", "hdfs_client"]
    subprocess.run(build, cwd=ROOT, check=True, stdout=sys.stderr)
    peaks = []

    def ours(verb: str, url: str) -> float:
        url += f"-{uuid.uuid4().hex}" if "append" in verb else ""
        program = ROOT / "build/release/bin/hdfs_client"
        seconds, peak = map(float, subprocess.check_output([program, verb, url]).split())
        peaks.append(peak)
        return seconds

    with YarnCluster(YarnOptions()) as cluster:
        os.environ.update(cluster.variables())
        native, web = (
            "hdfs:///tmp/data",
            f"webhdfs://{cluster.webhdfs_url().split('/')[2]}/tmp/data",
        )
        command = ["java", "-cp", os.environ["HADOOP_CLASSPATH"], str(ROOT / "bench/HdfsPeer.java")]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as peer:

            def java(verb: str) -> float:
                assert peer.stdin and peer.stdout  # noqa: PT018
                print(verb, "/tmp/data", file=peer.stdin)
                return float(peer.stdout.readline())

            alternate(2, partial(java, "write"), partial(java, "read"))  # warms both JVMs
            written = alternate(REPEATS, partial(ours, "write", native), partial(java, "write"))
            read = alternate(
                REPEATS,
                partial(ours, "read", native),
                partial(java, "read"),
                partial(ours, "read", web),
            )
        read_with_pyarrow(native)  # which imports it
        through_python = alternate(
            REPEATS,
            partial(timed, partial(read_with_pyarrow, native)),
            partial(ours, "read", native),
        )
        # Many appends by WebHDFS meet a sleep of 400 ms in the DataNode, so its best one counts.
        stored = alternate(1, partial(ours, "append", native), partial(ours, "best-append", web))
    return [
        ["writing 1 GiB, beside Java", *speeds(*written), at_least(written[1] / written[0], 1)],
        ["reading it, beside Java", *speeds(*read[:2]), at_least(read[1] / read[0], 1)],
        ["reading it, beside WebHDFS", *speeds(*read[::2]), at_least(read[2] / read[0], 1.5)],
        [
            "pyarrow reading it, beside our C++ client",
            *speeds(*through_python),
            at_least(through_python[1] / through_python[0], 0.8),
        ],
        ["peak memory", f"{max(peaks):.0f} MiB", "", at_most(max(peaks), 64, " MiB")],
        [
            "storing a decision, beside WebHDFS's quickest",
            *(f"{1000 * seconds:.2f} ms" for seconds in stored),
            at_least(stored[1] / stored[0], 10),
        ],
    ]


def s3_rows() -> list[list[str]]:
    with S3Server() as server:
        variables = without_aws(dict(os.environ)) | server.variables()
        os.environ.clear()
        os.environ.update(variables)
        import tensorflow as tf
        import treadle.s3  # noqa: F401

        url = f"s3://{BUCKET}/data"
        with tf.io.TFRecordWriter(url) as writer:
            for _ in range(RECORDS):
                writer.write(os.urandom(RECORD_SIZE))

        def read_with_tf_data() -> None:
            count = tf.data.TFRecordDataset(url).reduce(0, lambda count, _: count + 1)
            assert int(count) == RECORDS

        curl = [*server.curl(), "-o", os.devnull, f"{server.url}/{BUCKET}/data"]
        download = partial(subprocess.check_call, curl)
        times = alternate(7, partial(timed, read_with_tf_data), partial(timed, download))
    return [["tf.data from S3, beside curl", *speeds(*times), at_least(times[1] / times[0], 0.8)]]


def main() -> None:
    parts = {"hdfs": hdfs_rows, "s3": s3_rows}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    rows = [row for name in sys.argv[1:] or parts for row in parts[name]()]
    print_table(["Median", "Treadle", "Peer", "Ratio"], rows)
