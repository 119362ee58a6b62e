"""Lists the public interface, a line per promise: `python tests/compatibility/interface.py`.

Save its output beside this file at each release, and never edit an older list.
"""

import dataclasses
import inspect
import tempfile
from contextlib import chdir
from importlib import resources
from pathlib import Path

import click
import numpy as np
import pandas as pd
from click.testing import CliRunner
from PIL import Image

import rankshift
from rankshift.cli.main import main
from rankshift.config.study import Settings
from rankshift.pipeline.commands.scan.tables import ScanTables
from rankshift.tools.adapt.results import Adaptation
from rankshift.tools.choose.results import Choice
from rankshift.tools.monitor.results import Monitoring

TABLE = pd.DataFrame(
    {"item": list("abcd"), "patient": list("ppqq"), "label": list("xyxy"), "second": list("xyyy")}
)
TABLES = {"choose": Choice, "adapt": Adaptation, "monitor": Monitoring, "scan": ScanTables}
WRITERS = {
    "raters": "table.csv --rater label --rater second --group patient --predictions net.csv",
    "coverage": "net.csv --items table.csv --group patient --stations x,y",
    "audit": "--split train train --split test test",
}


def commands(command=main, path="rankshift"):
    yield f"command {path}"
    for parameter in command.params:
        about = parameter.to_info_dict()
        is_option = isinstance(parameter, click.Option)
        position = [p for p in command.params if isinstance(p, click.Argument)].index
        for name in parameter.opts if is_option else [f"argument {position(parameter) + 1}"]:
            values = 0 if about.get("is_flag") else parameter.nargs
            yield f"command {path} {name} takes {values}"
            if parameter.multiple:
                yield f"command {path} {name} may be repeated"
            if parameter.required:
                yield f"command {path} {name} is required"
            if isinstance(about["default"], int | float | str) and values:
                yield f"command {path} {name} defaults to {about['default']}"
            for choice in about["type"].get("choices", ()):
                yield f"command {path} {name} accepts {choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in [*command.list_commands(context), *(["stage"] if command is main else [])]:
            yield from commands(command.get_command(context, name), f"{path} {name}")


def python():
    for name in rankshift.__all__:
        assert getattr(rankshift, name)
        yield f"python rankshift.{name}"
    for function in (getattr(rankshift, name) for name in (*rankshift.TOOLS, "apply")):
        for name, parameter in inspect.signature(function).parameters.items():
            required = parameter.default is parameter.empty
            default = "is required" if required else f"defaults to {parameter.default!r}"
            yield f"python rankshift.{function.__name__} {name} {default}"


def settings(node=None, path="params.yaml", definitions=None):
    if node is None:
        node = Settings.model_json_schema()
        definitions = node["$defs"]
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    for value in node.get("enum", [node["const"]] if "const" in node else []):
        yield f"setting {path} accepts {value}"
    for key, child in node.get("properties", {}).items():
        yield f"setting {path} {key}"
        if key in node.get("required", ()):
            yield f"setting {path} {key} is required"
        if isinstance(child.get("default"), int | float | str):
            yield f"setting {path} {key} defaults to {child['default']}"
        yield from settings(child, f"{path} {key}", definitions)
    for child in node.get("anyOf", ()):
        yield from settings(child, path, definitions)
    if isinstance(child := node.get("additionalProperties"), dict):
        yield from settings(child, f"{path} *", definitions)


def presets():
    for file in (resources.files("rankshift.config") / "presets").iterdir():
        yield f"preset {file.name.removesuffix('.yaml')}"


def result_columns():
    results = rankshift.compare({"site": (TABLE, {"net": TABLE[["item", "label"]]})}, resamples=20)
    for name in ["warnings", *(field.name for field in dataclasses.fields(results))]:
        yield f"results {name}"
        if isinstance(table := getattr(results, name), pd.DataFrame):
            yield from (f"results {name} has the column {column}" for column in table)
    for tool, tables in TABLES.items():
        for field in dataclasses.fields(tables):
            # The other fields of the later tools are not in the manual.
            if field.metadata or tool == "choose":
                yield f"results of {tool} {field.name}"
            for column in field.metadata.get("columns", ()):
                yield f"results of {tool} {field.name} has the column {column}"


def file_columns():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        TABLE.to_csv("table.csv", index=False)
        TABLE[["item", "label"]].to_csv("net.csv", index=False)
        pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
        for split in ("train/x", "test/y"):
            Path(split).mkdir(parents=True)
            Image.fromarray(pixels).save(f"{split}/a.png")
        for command, arguments in WRITERS.items():
            done = CliRunner().invoke(main, [command, *arguments.split(), "--out", command])
            assert done.exit_code == 0, done.output
            for file in Path(command).glob("*.csv"):
                for column in pd.read_csv(file):
                    yield f"file {file.as_posix()} has the column {column}"


PARTS = {
    "command": commands,
    "python": python,
    "setting": settings,
    "preset": presets,
    "results": result_columns,
    "file": file_columns,
}

if __name__ == "__main__":
    print("\n".join(sorted({line for part in PARTS.values() for line in part()})))
