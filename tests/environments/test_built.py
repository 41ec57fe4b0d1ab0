"""Conda environments, their archives, and environments built from a list of packages."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from environments.tools import TREADLE, UV, greeter_wheel, run, run_hiding, ship, write

CERTIFICATES = "import ssl; print(ssl.get_default_verify_paths().openssl_cafile)"
SHOW_PREFIX = ["python", "-c", "import sys; print(sys.prefix)"]


def run_job(folder, environment, command, code=0, **variables):
    job = {"command": command, "tasks": {"chief": {}}, "environment": environment}
    write(folder / "job.json", json.dumps(job))
    variables.setdefault("TREADLE_HOME", str(folder / "home"))
    return run(TREADLE, "run", folder / "job.json", code=code, variables=variables)


def printed_path(done):
    return Path(done.stdout.partition("| ")[2].strip())


@pytest.fixture(scope="module")
def conda(tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    environment = {"python": "3.12", "packages": ["conda-forge::conda-pack", "pip"]}
    return printed_path(run_job(tmp_path_factory.mktemp("conda"), environment, SHOW_PREFIX))


def check_relocated(node, hidden):
    assert run_hiding(hidden, node / "bin/python", "-V").startswith("Python 3.12.")
    # This path is compiled into OpenSSL.
    assert run_hiding(hidden, node / "bin/python", "-c", CERTIFICATES) == f"{node}/ssl/cert.pem"
    pip = run_hiding(hidden, "env", f"PATH={node}/bin", node / "bin/pip", "--version")
    assert f"from {node}/lib" in pip


def test_a_conda_environment_runs_at_a_longer_path(conda, tmp_path):
    check_relocated(ship(conda, tmp_path / ("n" * 120)), [conda])


@pytest.mark.parametrize("option", ["--copies", "--system-site-packages"])
def test_a_venv_made_from_condas_python(conda, tmp_path, option):
    run(conda / "bin/python", "-m", "venv", "--without-pip", option, tmp_path / "venv")
    node = ship(tmp_path / "venv", tmp_path / "node")
    script = "import ctypes, lzma, sqlite3, ssl, sys; print(sys.version_info[1], sys.prefix)"
    assert run_hiding([conda], node / "bin/python", "-c", script) == f"12 {node}"


@pytest.mark.parametrize(
    "suffix", ["tar.gz", *(pytest.param(s, marks=pytest.mark.full) for s in ("zip", "tar.bz2"))]
)
def test_a_conda_pack_archive(conda, tmp_path, suffix):
    archive = tmp_path / f"env.{suffix}"
    options = ["--compress-level", "1", "--n-threads", "2", "--zip-symlinks", "--quiet"]
    run(conda / "bin/conda-pack", "-p", conda, "-o", archive, *options)
    check_relocated(ship(archive, tmp_path / "node"), [conda, tmp_path / "home"])


def test_uv_builds_once_for_each_description(tmp_path):
    path = f"{UV.parent}:{os.environ['PATH']}"
    version = "{}.{}".format(*sys.version_info)
    described = {"python": version, "packages": [str(greeter_wheel(tmp_path))]}
    built = printed_path(run_job(tmp_path, described, ["greet"], PATH=path))
    write(built / "proof")
    assert printed_path(run_job(tmp_path, described, ["greet"], PATH=path)) == built
    assert (built / "proof").exists()

    described["packages"].append(str(tmp_path / "absent-1.0-py3-none-any.whl"))
    error = run_job(tmp_path, described, ["greet"], code=2, PATH=path).stderr
    assert "uv could not build the environment" in error
    assert "absent-1.0" in error
    assert [folder for folder in built.parent.iterdir() if folder.is_dir()] == [built]


def test_a_relative_package_is_the_one_beside_the_job_file(tmp_path):
    variables = {"PATH": f"{UV.parent}:{os.environ['PATH']}", "TREADLE_HOME": str(tmp_path / "h")}
    built = set()
    for project in (tmp_path / "one", tmp_path / "two"):
        project.mkdir()
        packages = [greeter_wheel(project).name]
        described = {"python": "{}.{}".format(*sys.version_info), "packages": packages}
        built.add(printed_path(run_job(project, described, ["greet"], **variables)))
    assert len(built) == 2


# A build back end that needs nothing from an index.
BACKEND = """
import pathlib, zipfile

def build_wheel(folder, *_, **__):
    name, needs = pathlib.Path("about").read_text().split("\\n", 1)
    pathlib.Path("build").mkdir(exist_ok=True)
    pathlib.Path("build/last").write_text(folder)
    wheel = f"{name}-1+a-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{wheel}", "w") as out:
        out.write(f"{name}.py")
        record = f"{name}-1+a.dist-info"
        about = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1+a\\n{needs}"
        out.writestr(f"{record}/METADATA", about)
        out.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
        out.writestr(f"{record}/RECORD", "")
    return wheel
"""


def test_a_local_package_is_built_again_only_when_it_has_changed(tmp_path):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    needs = {"app": f"Requires-Dist: lib @ {(tmp_path / 'lib é').as_uri()}\n"}
    for name in ("app", "lib", "wheeled"):
        folder = tmp_path / f"{name} é"
        write(folder / "pyproject.toml", system)
        write(folder / "backend.py", BACKEND)
        write(folder / "about", f"{name}\n{needs.get(name, '')}")
        write(folder / ".gitignore", "*.log")
    wheel = tmp_path / "wheeled-1+a-py3-none-any.whl"

    def change(name, value):
        folder = write(tmp_path / f"{name} é/{name}.py", f"value = {value}").parent
        if name == "wheeled":
            build = f"import os; os.chdir({str(folder)!r}); exec({BACKEND!r}); build_wheel('..')"
            run(sys.executable, "-c", build)

    def seen():
        script = "import sys, app as a, lib as b, wheeled as c; "
        script += "print(a.value + b.value + c.value, sys.prefix)"
        described = {
            "python": "{}.{}".format(*sys.version_info),
            "packages": ["./app é", wheel.name],
        }
        done = run_job(
            tmp_path,
            described,
            ["python", "-c", script],
            PATH=f"{UV.parent}:{os.environ['PATH']}",
            UV_CACHE_DIR=str(tmp_path / "uv"),
        )
        total, prefix = done.stdout.partition("| ")[2].split()
        return int(total), prefix

    for name in ("app", "lib", "wheeled"):
        change(name, 0)
    first = seen()
    write(tmp_path / "app é/run.log")
    change("app", 0)
    assert seen() == first
    for total, name in enumerate(("app", "lib", "wheeled"), 1):
        change(name, 1)
        assert seen()[0] == total
    shutil.rmtree(tmp_path / "home/cache")  # uv's own cache stays
    change("lib", 2)
    assert seen()[0] == 4


def test_pruning_spares_a_built_environment_while_a_job_runs_in_it(tmp_path):
    described = {
        "python": "{}.{}".format(*sys.version_info),
        "packages": [str(greeter_wheel(tmp_path))],
    }
    command = ["sh", "-c", '"$0" env prune --older-than 0 2>/dev/null && greet', str(TREADLE)]
    done = run_job(tmp_path, described, command, PATH=f"{UV.parent}:{os.environ['PATH']}")
    assert printed_path(done).is_relative_to(tmp_path / "home")


def test_building_with_no_tool_says_what_to_install(tmp_path):
    without = {"PATH": str(tmp_path), "UV": "", "MAMBA_EXE": ""}
    error = run_job(tmp_path, {"packages": ["six"]}, SHOW_PREFIX, code=2, **without).stderr
    assert "needs uv or micromamba" in error


def test_an_archive_may_have_a_root_folder_and_name_another_prefix(tmp_path):
    for name, text in {
        "python": f'#!/bin/sh\nexec {os.path.realpath(sys.executable)} "$@"\n',
        "pip": "#!/opt/elsewhere/bin/python\nprint('found')\n",
    }.items():
        write(tmp_path / "packed/env/bin" / name, text).chmod(0o755)
    archive = shutil.make_archive(tmp_path / "env", "tar", tmp_path / "packed", "env")
    assert run_job(tmp_path, archive, ["pip"]).stdout == "chief:0 | found\n"
