"""Scripts that call the commands and the batch modules keep working. surface.toml lists what they may use."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from released_study import shell

SURFACE = tomllib.loads(Path(__file__).with_name("surface.toml").read_text("utf-8"))
COMMANDS = {command: flags.split() for command, flags in SURFACE["commands"].items()}
BATCH_MODULES = Path(__file__).parents[2] / "BatchModules"


def offered_flags(help_text):
    """As surface.toml writes them: one that takes a value ends in =."""
    entries = re.findall(r"^  (-\S+(?: \S+)*)", help_text, re.MULTILINE)
    names = (re.findall(r"(--[\w-]+)( \S)?", entry) for entry in entries)
    return {flag + "=" * bool(value) for found in names for flag, value in found}


def described_parameters(xml):
    """What a caller relies on, as surface.toml writes it."""
    described = {}
    for element in ElementTree.parse(xml).iterfind("parameters/*[name]"):
        facts = [element.tag, *(f"{key}={element.get(key)}" for key in ("type", "multiple") if element.get(key))]
        facts += [element.get("coordinateSystem"), element.findtext("channel") or "input"]
        facts += [f"--{each.text}" for each in element.iterfind("longflag")]
        facts += [f"{each.tag}={each.text}" for each in element if each.tag in ("index", "default") and each.text]
        described[element.findtext("name")] = [*filter(None, facts), *(each.text for each in element.iter("element"))]
    return described


def choosing(command):
    return [f"{command} {flag} --help" for flag in COMMANDS[command] if re.search("=.", flag)]


@pytest.fixture(scope="module")
def answers():
    return shell("--version", *(line for command in COMMANDS for line in (f"{command} --help", *choosing(command))))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_its_flags(command, answers):
    status, help_text = answers[f"{command} --help"]
    assert status == 0
    assert {re.sub("=.*", "=", flag) for flag in COMMANDS[command]} - offered_flags(help_text) == set()
    assert [line for line in choosing(command) if answers[line][0] != 0] == []


def test_the_version_is_printed(answers):
    assert re.fullmatch(r"gaussiandir \d+\.\d+\S*\n", answers["--version"][1])


@pytest.mark.parametrize("module", SURFACE["batch"])
def test_a_batch_module_has_its_parameters_and_returned_values(module):
    today = described_parameters(BATCH_MODULES / f"{module}.xml")
    lost = {name: set(facts.split()) - set(today.get(name, ())) for name, facts in SURFACE["batch"][module].items()}
    assert {name: facts for name, facts in lost.items() if facts} == {}


@pytest.mark.parametrize("module", SURFACE["batch"])
def test_a_batch_module_has_its_flags_in_a_shell(module):
    help_text = subprocess.check_output([sys.executable, BATCH_MODULES / f"{module}.py", "--help"], text=True)
    flags = {fact for facts in SURFACE["batch"][module].values() for fact in facts.split() if fact.startswith("--")}
    assert flags - set(re.findall(r"--\w+", help_text)) == set()
