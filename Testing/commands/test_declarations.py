"""What follows from declaring a command."""

import ast
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from batch_support import ROOT
from declared_support import COUNT
from write_interfaces import generated_files

from gaussiandir.commands.batch.catalogue import BATCH_MODULES
from gaussiandir.commands.batch.module import BatchModule
from gaussiandir.commands.catalogue import COMMANDS
from gaussiandir.commands.shell import main
from gaussiandir.commands.worker import JOB_VERSION, WORKER
from gaussiandir.errors import FailedResult, InputError, MissingExtra, NoReliableMatch, error_from


@pytest.fixture
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("points.csv").write_text("x,y,z\n1,2,3\n4,5,-6\n")


def test_a_declaration_gives_a_shell_command(points, capsys):
    assert main(["count", "points.csv", "--least-height", "-7"], {"count": COUNT}) == 0
    assert capsys.readouterr().out.split() == ["Points", "2"]
    assert main(["count", "points.csv", "--least-height", "9"], {"count": COUNT}) == 2
    assert capsys.readouterr().err == "error: No point of `mine` is that high. Lower --least-height.\n"


def test_a_declaration_gives_a_batch_module(points, capsys):
    module = BatchModule.of(COUNT)
    inputs = ElementTree.fromstring(module.xml().encode()).find("parameters[label='Inputs']")
    offered = [(each.tag, each.findtext("longflag"), each.findtext("label")) for each in inputs[2:]]
    assert offered == [("pointfile", "points", "Points"), ("string", "leastHeight", "Least height")]
    assert module.main(["--points", "points.csv", "--leastHeight", "-7"]) == 0
    assert capsys.readouterr().out.split()[-2:] == ["Points", "2"]
    refused = {
        "--points points.csv --leastHeight 9": "Lower --leastHeight.",
        "--points points.csv --leastHeight tall": "--leastHeight cannot be 'tall'",
        "--leastHeight 1": "Give --points.",
    }
    for arguments, message in refused.items():
        assert module.main(arguments.split()) == 2 and message in capsys.readouterr().err


def test_a_declaration_gives_a_job(points, monkeypatch):
    def answer(**arguments):
        request = {"format_version": JOB_VERSION, "job": "count", "extra": "", "arguments": arguments}
        Path("request.json").write_text(json.dumps(request))
        assert WORKER.main(["--jobFolder", "."]) == 0
        return json.loads(Path("answer.json").read_text())

    monkeypatch.setitem(COMMANDS, "count", COUNT)
    assert answer(points="points.csv") == {"returned": {"status": "ok", "lines": ["Points: 1"], "warnings": []}}
    error = answer(points="points.csv", least_height="9")["error"]
    assert (error["kind"], error["names"]) == ("input", ["mine", "least_height"])


def test_an_unset_choice_of_a_batch_module_is_not_passed_on():
    module = BatchModule.of(replace(COMMANDS["contours"], batch_module="ContoursCLI"))
    default = ElementTree.fromstring(module.xml().encode()).findtext(".//*[name='to']/default")
    assert "to" not in module.parsed(["--to", default]).given and module.parsed(["--to", "fixed"]).get("to") == "fixed"


@pytest.mark.parametrize(
    "error",
    [InputError("Raise `memory`."), FailedResult(), NoReliableMatch("too few"), MissingExtra("dense", "It", ["torch"])],
)
def test_an_error_is_made_again_from_its_facts(error):
    again = error_from(json.loads(json.dumps(error.facts())), lambda mention: None)
    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


def test_an_error_keeps_its_names_in_a_front_ends_words():
    again = error_from(InputError("Raise `memory`.").facts(), lambda mention: mention.name.upper())
    assert (str(again), again.names) == ("Raise MEMORY.", ("memory",))


def test_every_option_that_a_message_names_is_declared():
    declared = {keyword for each in (*COMMANDS.values(), *BATCH_MODULES.values()) for keyword in each.options}
    named = {}
    for path in (ROOT / "src/gaussiandir").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                named |= dict.fromkeys(InputError(node.value).names, path.name)
    named.pop("load")  # A function, in a message that only a Python program can get.
    assert len(named) > 20 and {name: named[name] for name in named.keys() - declared} == {}


def test_the_generated_files_are_up_to_date():
    files = generated_files()
    assert {path.name for path in files} >= {path.name for path in ROOT.glob("BatchModules/*.xml")} | {"commands.md"}
    for path, text in files.items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/write_interfaces.py"
        assert text.isascii() or path.suffix != ".xml", "Slicer reads this file in the system's encoding"
    assert all(path.read_text().startswith("#!/usr/bin/env python-real\n") for path in ROOT.glob("BatchModules/*.py"))
