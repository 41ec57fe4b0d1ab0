"""Venvs and installations of Python run elsewhere, with all that they came from hidden."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from environments.tools import (
    TREADLE,
    UV,
    base_python_folder,
    greeter_wheel,
    pack,
    run,
    run_hiding,
    ship,
    site_packages,
    write,
)

LOADED_LIBRARIES = """
import bz2, ctypes, ssl, zlib
for line in open("/proc/self/maps"):
    if any(name in line for name in ("libpython", "libssl", "libffi", "libz.", "libbz2")):
        print(line.split(None, 5)[5], end="")
"""
MAKERS = {
    "venv": [sys.executable, "-m", "venv", "--without-pip"],
    "copies": [sys.executable, "-m", "venv", "--without-pip", "--copies"],
    "uv": [UV, "venv", "--python", sys.executable],
    "links": [UV, "venv", "--python", sys.executable],
    "system": [UV, "venv", "--python", "/usr/bin/python3"],
}


@pytest.fixture
def client(tmp_path):
    (tmp_path / "client").mkdir()
    return tmp_path / "client"


def make_venv(client, maker="uv"):
    venv = client / "venv"
    run(*MAKERS[maker], venv)
    link_mode = "symlink" if maker == "links" else "hardlink"
    install(venv, "--compile-bytecode", "--link-mode", link_mode, greeter_wheel(client))
    return venv


def install(venv, *words):
    run(UV, "pip", "install", "--python", venv / "bin/python", *words)


@pytest.mark.parametrize("maker", MAKERS)
def test_python_and_a_console_script_run_without_the_base_interpreter(client, tmp_path, maker):
    venv = make_venv(client, maker)
    standard = run(venv / "bin/python", "-c", "import os; print(os.path.dirname(os.__file__))")
    hidden = [client, standard.stdout.strip() if maker == "system" else base_python_folder()]
    node = ship(venv, tmp_path / "node")

    assert run_hiding(hidden, node / "bin/greet") == str(node)
    libraries = run_hiding(hidden, node / "bin/python", "-c", LOADED_LIBRARIES).splitlines()
    assert all(library.startswith(str(node)) for library in libraries)
    activated = run_hiding(hidden, "bash", "-c", '. "$0/bin/activate"; command -v python', node)
    assert activated == str(node / "bin/python")


@pytest.mark.parametrize("place", ['it\'s $a "spaced" path', "long" * 60])
def test_scripts_run_at_awkward_paths(client, tmp_path, place):
    venv = make_venv(client)
    source = (
        '"""Mine."""\nfrom __future__ import annotations\nimport sys\nprint(__doc__, sys.argv[1:])'
    )
    write(venv / "bin/mine", f"#!{venv}/bin/python -u\n{source}").chmod(0o755)
    node = ship(venv, tmp_path / place)
    assert run_hiding([client], node / "bin/greet") == str(node)
    assert run_hiding([client], node / "bin/mine", "a b") == "Mine. ['a b']"


def test_bytecode_stays_valid_and_an_unpacked_environment_can_travel_on(client, tmp_path):
    first = ship(make_venv(client), tmp_path / "first")
    second = ship(first, tmp_path / "second")
    trace = run(second / "bin/python", "-v", "-c", "import greeter").stderr
    assert f"matches {site_packages(second)}/greeter.py" in trace
    assert "bytecode is stale" not in trace
    assert run_hiding([client, first, base_python_folder()], second / "bin/greet") == str(second)


def test_a_venv_made_through_a_link_and_packed_by_its_real_name(client, tmp_path):
    (tmp_path / "alias").symlink_to(client)
    make_venv(tmp_path / "alias", "venv")
    node = ship(client / "venv", tmp_path / "node")
    assert run_hiding([client], node / "bin/greet") == str(node)


def test_editable_installs_bring_their_sources(client, tmp_path):
    venv = make_venv(client)
    build = '[build-system]\nrequires=["setuptools"]\n[project]\nname="{}"\nversion="1"\n'
    # Setuptools writes a path for the first layout, and a finder for the second.
    write(client / "one/pyproject.toml", build.format("one"))
    write(client / "one/src/one/__init__.py", "value = 1")
    write(
        client / "two/pyproject.toml",
        build.format("two") + '[tool.setuptools]\npackages=["two"]\npy-modules=["lone"]\n',
    )
    write(client / "two/two/__init__.py", "value = 2")
    write(client / "two/lone.py", "value = 3")
    install(venv, "-e", client / "one", "-e", client / "two")
    write(site_packages(venv) / "by-hand.pth", "# a comment\n../../../../flat\n/absent\n")
    write(client / "flat/.gitignore", "generated.py\ncheckpoints/\n")
    write(client / "flat/generated.py", "value = 4")
    write(client / "flat/checkpoints/huge")
    write(client / "flat/.git/HEAD")
    write(client / "two/two/prod.env")
    write(client / "keys/me.keytab")
    (client / "flat/keys").symlink_to("../keys")

    node = ship(venv, tmp_path / "node")
    script = (
        "import one, two, lone, generated as g; print(one.value, two.value, lone.value, g.value)"
    )
    assert run_hiding([client], node / "bin/python", "-c", script) == "1 2 3 4"
    assert not [
        *node.rglob("huge"),
        *node.rglob(".git"),
        *node.rglob("prod.env"),
        *node.rglob("*.keytab"),
    ]

    write(client / "two/lone.py", "value = 5")
    node = ship(venv, tmp_path / "later")
    assert run_hiding([client], node / "bin/python", "-c", script) == "1 2 5 4"


def test_the_systems_python_travels_without_the_rest_of_usr(client, tmp_path):
    variables = {"PYTHONUSERBASE": str(client)}
    user_site = run(
        "/usr/bin/python3", "-c", "import site; print(site.USER_SITE)", variables=variables
    )
    write(Path(user_site.stdout.strip()) / "mine.py")
    node = ship("/usr", tmp_path / "node", variables=variables)
    assert not (node / "bin/sh").exists()
    assert len(list(node.glob(".treadle/user/lib/*/site-packages/mine.py"))) == 1
    script = "import ssl, sys; print(sys.prefix)"
    hidden = Path("/usr/lib").glob("python3*")
    assert run_hiding(hidden, node / "bin/python", "-c", script) == str(node)


def test_a_venv_that_sees_its_bases_packages_brings_them(client, tmp_path):
    base = ship("/usr", client / "base")
    write(base / "lib/python3/dist-packages/shared.py", "print('shared')")
    run(base / "bin/python3", "-m", "venv", "--without-pip", "--system-site-packages", client / "v")
    node = ship(client / "v", tmp_path / "node")
    assert run_hiding([client], node / "bin/python", "-c", "import shared") == "shared"


def test_auto_is_the_active_environment(client, tmp_path):
    venv, store = make_venv(client), tmp_path / "store"
    active = pack("auto", store, variables={"PATH": f"{venv}/bin:{os.environ['PATH']}"})
    assert active["id"] == pack(venv, store)["id"]
    idle = run(TREADLE, "env", "pack", "auto", store, code=2, variables={"PATH": "/usr/bin"})
    assert "no Python environment is active" in idle.stderr


def test_a_venv_whose_base_is_gone_is_refused(client, tmp_path):
    venv = make_venv(client)
    shutil.rmtree(venv / "bin")
    write(venv / "pyvenv.cfg", "home = /gone/bin\n")
    refusal = run(TREADLE, "env", "pack", venv, tmp_path / "store", code=2).stderr
    assert "/gone/bin" in refusal
    assert "make the venv again" in refusal
