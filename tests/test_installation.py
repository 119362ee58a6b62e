"""The two distributions. Nothing tells pip to fetch either from an index, or shows a login."""

import json
import re
import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import grimp
import pytest
import yaml
from click.testing import CliRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import rankshift
from rankshift.cli.main import COMMANDS, ON_FILES, main
from rankshift.installation import VIDEO_DECODER, install_command
from rankshift.tracking.flavour import source_for, write_mlmodel
from rankshift.tracking.placeholder import write_placeholder

ROOT = Path(__file__).parents[1]
COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    def install(url=None, name="rankshift", **details):
        (folder := tmp_path / "rankshift-1.dist-info").mkdir()
        (folder / "METADATA").write_text(
            "Name: rankshift\nRequires-Dist: numpy\nRequires-Dist: onnx>=1; extra == 'onnx'\n"
        )
        if url:
            (folder / "direct_url.json").write_text(json.dumps({"url": url, **details}))

        def distribution(wanted):
            if wanted != name:
                raise metadata.PackageNotFoundError(wanted)
            return metadata.Distribution.at(folder)

        monkeypatch.setattr(metadata, "distribution", distribution)

    return install


@pytest.mark.parametrize(
    ("url", "details", "expected"),
    [
        ("https://me:s3cret@example.org/r.git", COMMIT, "git+https://example.org/r.git@abc123"),
        ("https://s3cret@example.org/r.whl?token=s3cret", {}, "https://example.org/r.whl"),
        ("ssh://git@example.org/r.git", COMMIT, "git+ssh://git@example.org/r.git@abc123"),
    ],
)
def test_a_remote_source_is_named_without_its_login(installed_from, url, details, expected):
    installed_from(url, **details)
    requirement = Requirement(shlex.split(install_command("onnx"))[2])
    assert (requirement.url, requirement.extras) == (expected, {"onnx"})
    assert source_for("http://127.0.0.1:5000").url == expected


def test_an_editable_folder_stays_editable(installed_from, tmp_path):
    (folder := tmp_path / "my copy").mkdir()
    installed_from(folder.as_uri(), dir_info={"editable": True})
    assert shlex.split(install_command("onnx"))[2:] == ["--editable", f"{folder}[onnx]"]


@pytest.mark.parametrize("url", [None, "file:///deleted/rankshift.whl"])
def test_without_a_source_the_extras_own_packages_are_named(installed_from, url):
    installed_from(url)
    assert shlex.split(install_command("onnx")) == ["pip", "install", "onnx>=1"]


@pytest.mark.parametrize("is_own", [True, False])
def test_only_a_studys_own_store_learns_a_local_path(installed_from, tmp_path, is_own):
    installed_from(tmp_path.as_uri())
    (tmp_path / "params.yaml").touch()
    write_placeholder(checkpoint := tmp_path / "checkpoint", {})
    (model := tmp_path / "model").mkdir()
    uri = f"sqlite:///{tmp_path}/mlruns/mlflow.db" if is_own else "http://127.0.0.1:5000"
    write_mlmodel(checkpoint, source_for(uri), model)

    files = yaml.safe_load((model / "MLmodel").read_text())["flavors"]["python_function"]["env"]
    conda, virtualenv = (yaml.safe_load((model / name).read_text()) for name in files.values())
    assert virtualenv["dependencies"] == ["-r requirements.txt"]
    lines = re.findall(r"^[^#\n].*", (model / "requirements.txt").read_text(), re.MULTILINE)
    assert lines == conda["dependencies"][-1]["pip"]
    urls = [r.url for r in map(Requirement, lines) if r.name == "rankshift"]
    assert urls == [tmp_path.as_uri()] * is_own
    assert any(str(tmp_path) in file.read_text() for file in model.iterdir()) == is_own


def test_no_page_or_preset_installs_the_bare_name():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.yaml")]
    bare = re.compile(r"""pip install ["']?rankshift(?!\S* @)""")
    assert [file.name for file in files if bare.search(file.read_text())] == []


def project(folder="."):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def test_the_light_install_asks_for_the_same_versions():
    full, light = project(), project("light")
    assert set(light["dependencies"]) < set(full["dependencies"])
    assert VIDEO_DECODER in full["dependencies"]
    assert all(light[key] == full[key] for key in ("requires-python", "scripts", "license"))


@pytest.mark.slow
def test_the_light_install_has_every_library_that_its_commands_could_import():
    graph = grimp.build_graph(
        "rankshift",
        include_external_packages=True,
        exclude_type_checking_imports=True,
        cache_dir=None,
    )
    for name in graph.find_modules_directly_imported_by("rankshift"):  # loaded on demand
        graph.remove_import(importer="rankshift", imported=name)
    # These two say how to get what they lack.
    graph.remove_module("av")
    graph.remove_module("rankshift.pipeline.commands.monitoring")
    starts = ["tools", "stored_results", "cli.main", "cli.tools", "cli.apply", "cli.data"]
    reached = set()
    for start in starts:
        reached |= graph.find_upstream_modules(f"rankshift.{start}", as_package=True)
    libraries = {name.partition(".")[0] for name in reached} - {
        "rankshift",
        *sys.stdlib_module_names,
    }
    declared = {
        canonicalize_name(Requirement(line).name) for line in project("light")["dependencies"]
    }
    owners = metadata.packages_distributions()
    assert "pandas" in libraries
    assert {n for n in libraries if declared.isdisjoint(map(canonicalize_name, owners[n]))} == set()


@pytest.mark.parametrize("command", [*(name for name in COMMANDS if name not in ON_FILES), "stage"])
def test_in_the_light_install_a_study_says_how_to_get_the_rest(
    installed_from, command, tmp_path, monkeypatch
):
    installed_from(
        "https://s3cret@example.org/r.git", "rankshift-light", subdirectory="light", **COMMIT
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rankshift.training.self_test", None)  # for `doctor`
    done = CliRunner().invoke(main, [command])
    assert done.exit_code == 2
    assert done.output.endswith(
        "Run: pip uninstall --yes rankshift-light && "
        "pip install 'rankshift @ git+https://example.org/r.git@abc123'\n"
    )


@pytest.mark.parametrize("is_folder", [True, False])
def test_a_light_install_from_a_folder_or_a_wheel_names_the_clone(
    installed_from, tmp_path, is_folder
):
    (source := tmp_path / "my copy" / ("light" if is_folder else "light.whl")).mkdir(parents=True)
    installed_from(source.as_uri(), "rankshift-light")
    with pytest.raises(rankshift.StageError, match="needs the full install") as error:
        rankshift.Study(tmp_path)
    assert shlex.split(str(error.value))[-1] == (str(source.parent) if is_folder else ".")


def test_dev_repeats_the_other_extras_and_does_not_name_the_project():
    extras = project()["optional-dependencies"]
    assert {line for lines in extras.values() for line in lines} == set(extras["dev"])
    assert "rankshift" not in {Requirement(line).name for line in extras["dev"]}
