"""Kerberos, tokens, HTTPS and ACLs, with a real KDC."""

import base64
import os
import re
import shutil
import subprocess

import pytest
from clusters.hadoop_site import ADMIN, GUEST
from clusters.kerberos import FOREIGN_REALM, Realm
from support import hadoop
from support.cli import wait_for
from support.hadoop import WAIT
from treadle import records


@pytest.mark.parametrize("protection", ["authentication", "integrity", "privacy"])
def test_each_rpc_protection(strict, monkeypatch, tmp_path, protection):
    settings = {"hadoop.rpc.protection": protection, "dfs.data.transfer.protection": protection}
    hadoop.use_changed_configuration(monkeypatch, tmp_path / "conf", settings)
    done = strict.run('cat "$TREADLE_HADOOP_SETTINGS"')
    assert f'"hadoop.rpc.protection":"{protection}"' in done.stdout.replace(" ", "")
    assert re.search(r"tokens expire on \d{4}-\d\d-\d\d", done.stderr)


def hdfs_token_secrets(container):
    """The token's password, and the forms in which it might be quoted."""
    (path,) = hadoop.state().glob(
        f"node*/local/usercache/*/appcache/*/{container}/container_tokens"
    )
    password = path.read_bytes().partition(b"\x15HDFS_DELEGATION_TOKEN")[0][-20:]
    # Inside a longer base64 text, it may begin at any of three offsets.
    pieces = [password[start : start + 18] for start in range(3)]
    encoders = (base64.b64encode, base64.urlsafe_b64encode)
    return [password, password.hex().encode(), *(code(p) for code in encoders for p in pieces)]


def test_secrets_are_in_no_log_script_command_line_or_variable(strict):
    arguments = strict.arguments(WAIT)
    submitted = strict("submit", *arguments)
    job = submitted.stdout.strip()
    _, container, _ = hadoop.started(strict, "worker:0")
    code, secret = hadoop.hdfs(f"jobs/{job}/staging/secret", "OPEN")
    assert code == 200
    secrets = [secret.encode(), *hdfs_token_secrets(container)]

    shown = submitted.stderr + strict("run", "--dry-run", *arguments).stdout + hadoop.journal(job)
    places = dict(hadoop.all_that_others_might_read(), shown=shown.encode())
    assert any(str(place).endswith(f"{container}/launch_container.sh") for place in places)
    assert [place for place, text in places.items() if any(s in text for s in secrets)] == []
    strict.touch("go")
    strict.finish(job)


def test_acls_say_who_else_may_see_and_kill(strict, cluster):
    guest = {"env": {**os.environ, **cluster.realm.variables(GUEST)}}

    def guest_may(**acls):
        job = strict.submit(WAIT, yarn=acls)
        path = f"apps/{strict.status(job)['backend_id']}"
        wait_for(lambda: hadoop.application(strict.status(job))["state"] == "RUNNING")
        sees = "amContainerLogs" in hadoop.manager(path, **guest)[1]
        link = hadoop.application(strict.status(job))["trackingUrl"] + "api/job?proxyapproved=true"
        code, answer = hadoop.curl(link)
        assert code == 200, answer
        # The proxy shows others a warning first, and a cookie says that they have seen it.
        warned = f"checked_{path.removeprefix('apps/')}=true"
        code, answer = hadoop.curl(link, cookie=warned, **guest)
        assert (code, job in answer) == ((200, True) if sees else (403, False))
        kills = hadoop.manager(f"{path}/state", "PUT", {"state": "KILLED"}, **guest)[0] < 300
        strict("kill", job)
        return sees, kills

    assert guest_may() == (False, False)
    assert guest_may(view_acl=[GUEST]) == (True, False)
    assert guest_may(modify_acl=["@visitors"]) == (True, True)


def test_a_missing_ticket_or_a_wrong_keytab_is_named(strict, cluster, monkeypatch, tmp_path):
    found = strict("doctor", *strict.arguments("true")).stdout
    assert " by Kerberos, on " in found
    assert "(dfs.namenode.delegation.token.max-lifetime)" in found
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
    assert "kinit" in strict.run("true", code=2).stderr
    assert "fix: run kinit" in strict("doctor", *strict.arguments("true"), code=2).stdout
    login = {"keytab": str(cluster.realm.keytab(GUEST)), "principal": "nobody"}
    assert login["keytab"] in strict.run("true", code=2, yarn=login).stderr


def ticket_is_valid():
    return subprocess.run(["klist", "-s"], check=False).returncode == 0


def test_a_job_outlives_the_ticket_and_the_client_names_its_expiry(
    strict, cluster, monkeypatch, tmp_path
):
    job = strict.submit(WAIT)
    with monkeypatch.context() as patch:
        cluster.realm.log_in(cluster.user, tmp_path / "brief", lifetime="2s")
        patch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/brief")
        wait_for(lambda: not ticket_is_valid(), "the ticket to expire")
        refusal = strict("status", job, code=3).stderr
    assert re.search("Kerberos ticket.* has expired", refusal)
    assert "kinit" in refusal
    strict.touch("go")
    strict.finish(job)


def test_a_client_with_a_keytab_outlives_its_tickets(strict, cluster, monkeypatch, tmp_path):
    cluster.realm.limit_tickets(GUEST, "5sec")
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
    login = {"keytab": str(cluster.realm.keytab(GUEST))}
    try:
        status = strict.run("sleep 8", yarn=login).status
        assert status["model_dir"].startswith(f"hdfs://treadle/user/{GUEST}/")
        job = strict.submit(WAIT, yarn=login)
        strict("kill", job)
        assert strict.status(job)["state"] == "killed"
    finally:
        cluster.realm.limit_tickets(GUEST, "1day")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"yarn.resourcemanager.principal": "other/_HOST"}, "claims to be yarn/localhost"),
        ({"hadoop.security.authentication": "simple"}, "the cluster uses Kerberos"),
    ],
)
def test_a_configuration_that_is_not_the_clusters_is_named(
    strict, monkeypatch, tmp_path, settings, words
):
    hadoop.use_changed_configuration(monkeypatch, tmp_path / "conf", settings)
    done = strict("run", *strict.arguments("true"), code=None)
    assert done.returncode != 0
    assert words in done.stderr


def test_https_needs_a_trusted_certificate(strict, cluster, monkeypatch, tmp_path):
    # As Cloudera writes it for clients.
    hadoop.use_changed_configuration(monkeypatch, tmp_path / "conf", {"hadoop.ssl.enabled": "true"})
    site = tmp_path / "conf/hdfs-site.xml"
    closed = re.sub(r"(rpc-address.*\s*<value>localhost):\d+", r"\1:9", site.read_text())
    site.write_text(closed.replace("HTTPS_ONLY", ""))
    (tmp_path / "conf/ssl-client.xml").unlink()
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    (strict.folder / "rows.csv").write_text("a\n1\n")
    convert = ("records", "convert", "rows.csv", f"hdfs:///user/{cluster.user}/{strict.mark}")
    assert "TREADLE_ALLOW_WEBHDFS=1" in strict(*convert, code=None).stderr
    monkeypatch.setenv("TREADLE_ALLOW_WEBHDFS", "1")
    assert "is not trusted" in strict(*convert, code=None).stderr
    monkeypatch.setenv("SSL_CERT_FILE", str(cluster.realm.folder / "certificate.pem"))
    strict(*convert)
    assert strict("records", "count", convert[-1]).stdout.split() == ["1"]


def test_a_name_service_may_be_written_with_a_port(strict, monkeypatch, tmp_path):
    settings = {"fs.defaultFS": "hdfs://treadle:8020"}
    hadoop.use_changed_configuration(monkeypatch, tmp_path / "conf", settings)
    assert strict.run("true").status["model_dir"].startswith("hdfs://treadle/user/")


def test_a_user_of_another_realm_has_the_name_that_the_sites_rules_give(
    strict, cluster, monkeypatch, tmp_path
):
    company = Realm(tmp_path / "company", tmp_path, FOREIGN_REALM)
    try:
        company.start(["a.person"])
        monkeypatch.setenv("KRB5_CONFIG", str(company.be_trusted_by(cluster.realm)))
        monkeypatch.setenv("KRB5CCNAME", f"FILE:{company.cache('a.person')}")
        status = strict.run("true").status
        assert status["model_dir"].startswith(f"hdfs://treadle/user/{GUEST}/")
        strict("rm", status["id"])
    finally:
        company.kdc.kill()


def test_a_service_account_acts_for_a_proxy_user(strict, cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HADOOP_PROXY_USER", GUEST)
        assert "HADOOP_PROXY_USER" in strict("run", *strict.arguments("true"), code=None).stderr
        patch.setenv("KRB5CCNAME", cluster.realm.variables(ADMIN)["KRB5CCNAME"])
        done = strict.run("true")
        assert "encryption zones" not in done.stderr
        assert hadoop.application(done.status)["user"] == GUEST
        strict("rm", done.status["id"])


def test_a_store_and_its_data_may_be_in_an_encryption_zone(strict, cluster):
    admin = cluster.realm.variables(ADMIN)
    zone = f"/user/{cluster.user}/zone"
    cluster.request(f"{cluster.webhdfs_url()}{zone}?op=MKDIRS&permission=777", "PUT")
    hadoop.tool("crypto.key.KeyShell", "create", "key", **admin)
    hadoop.tool("hdfs.tools.CryptoAdmin", "-createZone", "-keyName", "key", "-path", zone, **admin)
    with records.Writer(f"hdfs://{zone}/data") as writer:
        for _ in range(3000):
            writer.write(b"plain words" * 100)
    assert hadoop.tool("fs.FsShell", "-cat", f"{zone}/data").count(b"plain words") == 300_000

    count = f"{shutil.which('treadle')} records count hdfs://{zone}/data; echo plain words"
    job = strict.run(count, yarn={"store": f"hdfs://{zone}/store"}).status["id"]
    assert strict("logs", job, "worker:0").stdout.split()[0] == "3000"
    assert hadoop.replicas_holding(b"treadle")
    assert not hadoop.replicas_holding(b"plain words")


def test_a_client_that_also_bears_a_token_still_gets_new_ones(strict, monkeypatch, tmp_path):
    hadoop.tool("hdfs.tools.DelegationTokenFetcher", tmp_path / "tokens")
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(tmp_path / "tokens"))
    assert strict.run("echo trained").stdout.endswith("trained\n")


def test_each_mount_of_a_default_view_gets_a_token(strict, cluster, monkeypatch, tmp_path):
    key = f"dfs.namenode.rpc-address.treadle.{cluster.active['namenode']}"
    other_name = f"hdfs://{cluster.sites['hdfs-site'][key]}"
    settings = {
        "fs.defaultFS": "viewfs://all",
        "fs.viewfs.mounttable.all.link./user": "hdfs://treadle/user",
        "fs.viewfs.mounttable.all.link./logs": f"{other_name}/logs",
    }
    hadoop.use_changed_configuration(monkeypatch, tmp_path / "conf", settings)
    request = strict("run", "--dry-run", *strict.arguments("true")).stdout
    for root in ("hdfs://treadle", other_name):
        assert f"HDFS_DELEGATION_TOKEN for {root}" in request
