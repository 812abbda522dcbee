"""Each side gets the version that it pins, from a folder of wheels that stands for an index."""

import zipfile

import pytest
from projects import library

WORK = "from engine import work\n"


def add_wheel(folder, name, version, source, requires=""):
    facts = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        wheel.writestr(f"{facts}/METADATA", metadata)
        wheel.writestr(
            f"{facts}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{facts}/RECORD", "")


def lock(**versions):
    source = 'source = { registry = "https://pypi.org/simple" }'
    packages = (
        f'[[package]]\nname = "{n}"\nversion = "{v}"\n{source}\n' for n, v in versions.items()
    )
    return {"uv.lock": "\n".join(packages)}


@pytest.fixture
def pinned(project, tmp_path, monkeypatch):
    """Version 2.0 is installed, and four times as slow as 1.0, which needs a helper."""
    (index := tmp_path / "index").mkdir()
    add_wheel(index, "engine", "1.0", library(top="import helper"), "Requires-Dist: helper>=1\n")
    add_wheel(index, "helper", "1.0", "")
    add_wheel(index, "engine", "2.0", library(16000))
    with zipfile.ZipFile(index / "engine-2.0-py3-none-any.whl") as wheel:
        wheel.extractall(tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    for tool in ("PIP", "UV"):
        monkeypatch.setenv(f"{tool}_FIND_LINKS", str(index))
    (settings := tmp_path / "uv.toml").write_text("no-index = true\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project.configure(max_pairs=1)
    project.commit({"lib.py": WORK, **lock(engine="1.0", unused="1.0")})
    return project


def test_a_slower_release_is_a_regression_and_a_faster_one_is_kept(pinned, tmp_path):
    before = sorted((tmp_path / "site-packages").glob("*"))
    result = pinned.propose(lock(engine="2.0", unused="2.0")).expect(10, "regression", None)
    assert "engine 1.0 on the base and 2.0 on the candidate." in " ".join(result.entry["notes"])

    pinned.write(lock(engine="1.0", unused="2.0"))
    pinned.run("--autoresearch-dry-run").expect(0, "keep", "improved")
    after = sorted((tmp_path / "site-packages").glob("*"))
    assert [path for path in after if path.name != "__pycache__"] == before


def test_a_version_that_cannot_be_had_leaves_it_undecided(pinned):
    pinned.commit(lock(engine="0.5"))
    result = pinned.propose(lock(engine="2.0")).expect(11, "undecided", None)
    assert "engine==0.5, which could not be installed" in result.entry["message"]


def test_a_pin_that_was_kept_holds_in_later_runs_though_nobody_installed_it(pinned):
    pinned.commit(lock(engine="2.0"))
    pinned.commit(lock(engine="1.0"), "Go back\n\nAutoresearch-Run: 2 of abc")
    test = "import engine\ndef test_speed(benchmark): benchmark(lambda: engine.helper)\n"
    pinned.configure(max_regression="1000%")
    result = pinned.propose({"tests/test_lib.py": test}).expect(0, "pass", None)
    assert "engine 1.0 ran" in " ".join(result.entry["notes"])


def test_an_unchanged_list_hides_no_changed_one_but_stops_a_keep(pinned):
    lists = {"requirements.txt": "engine==1.0", "requirements-dev.txt": "engine==2.0"}
    pinned.commit(dict.fromkeys(lists, "engine==2.0") | {"uv.lock": ""})
    pinned.write(lists)
    result = pinned.run("--autoresearch-dry-run").expect(0, "discard", "unchecked")
    assert "requirements-dev.txt still pins engine at 2.0" in result.entry["message"]
