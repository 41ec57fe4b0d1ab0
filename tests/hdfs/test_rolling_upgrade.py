"""A cluster of its own, whose only DataNode restarts in the middle of a write."""

import concurrent.futures
import os
from xml.etree import ElementTree

import pytest
from clusters.hadoop_site import YarnOptions
from clusters.yarn import YarnCluster
from support import hadoop
from support.cli import wait_for
from treadle import records

pytestmark = pytest.mark.full


@pytest.fixture
def cluster(monkeypatch):
    with YarnCluster(YarnOptions()) as started:
        for name, value in started.variables().items():
            monkeypatch.setenv(name, value)
        yield started


def test_a_write_outlives_the_upgrade_of_its_only_data_node(cluster):
    node = cluster.nodes[0]
    daemon = cluster.daemons[f"data{node}"]
    site = ElementTree.parse(cluster.state / node / "hdfs-site.xml")
    address = site.findtext("*[name='dfs.datanode.ipc.address']/value")
    written = [os.urandom(1 << 20) for _ in range(24)]
    with (
        concurrent.futures.ThreadPoolExecutor() as pool,
        records.Writer("hdfs:///tmp/data") as writer,
    ):
        for record in written[:12]:
            writer.write(record)
        hadoop.tool("hdfs.tools.DFSAdmin", "-shutdownDatanode", address, "upgrade")
        wait_for(lambda: b"Exiting Datanode" in daemon.log.read_bytes(), "its exit")
        daemon.kill()
        rest = pool.submit(lambda: [writer.write(record) for record in written[12:]])
        daemon.start()
        rest.result()
    assert list(records.read("hdfs:///tmp/data")) == written
