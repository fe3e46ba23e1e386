"""The manual's examples, run as a reader would run them."""

import re
import shlex
import shutil
import sys

import pytest

from bpe_ros.app.cli import parse_command_line
from bpe_ros.settings.loading import load_settings, parse_arguments
from test.support.commands import run_bpe
from test.support.robots import EXAMPLES_DIRECTORY, REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)(?P<path>[^)#]*)#?(?P<anchor>[^)]*)\)")
SMALL_BUDGET_ARGUMENTS = {
    "learn": ["--no-ros", "episodes:=40"],
    "library": ["tasks:=3", "episodes:=120"],
    "check": [],
}

for_each_page = pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)


def find_code_blocks(page_path):
    return list(CODE_BLOCK_PATTERN.finditer(page_path.read_text("utf-8")))


def find_bpe_commands(page_path):
    """Return the arguments of each `bpe` command."""
    code = "".join(block["code"] for block in find_code_blocks(page_path))
    lines = code.replace("\\\n", "").splitlines()
    command_lines = [line for line in lines if re.match("(scripts/)?bpe ", line)]
    return [shlex.split(line, comments=True)[1:] for line in command_lines]


def list_heading_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w-]", "", heading.replace(" ", "-")) for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page_name", ["tutorial.md", "method.md"])
def test_code_blocks_run_in_order(page_name, start_process, ros_domain):
    bpe_function = f'bpe() {{ {shlex.quote(sys.executable)} -m bpe_ros "$@"; }}\n'
    blocks = find_code_blocks(DOCS_DIRECTORY / page_name)
    executable_blocks = [block for block in blocks if block["language"] in ("bash", "python")]
    assert executable_blocks
    for block in executable_blocks:
        if block["language"] == "bash":
            start_process("bash", "-ec", bpe_function + block["code"]).wait_for_exit()
        else:
            start_process(sys.executable, "-c", block["code"]).wait_for_exit()


@pytest.mark.slow
@pytest.mark.parametrize("page_name", ["libraries.md", "own-robot.md", "sim-to-robot.md"])
def test_simulated_commands_run_on_a_small_budget(page_name):
    shutil.copytree(EXAMPLES_DIRECTORY, "examples")
    command_count = 0
    for subcommand, *arguments in find_bpe_commands(DOCS_DIRECTORY / page_name):
        needs_robot = "backend:=robot" in arguments or "resume:=true" in arguments
        if subcommand in SMALL_BUDGET_ARGUMENTS and not needs_robot:
            run_bpe(subcommand, *arguments, *SMALL_BUDGET_ARGUMENTS[subcommand])
            command_count += 1
    assert command_count > 0


@for_each_page
def test_every_command_and_setting_exists(page_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    for command_line in find_bpe_commands(page_path):
        options = vars(parse_command_line(command_line))
        settings_file, overrides = parse_arguments(options.get("setting_arguments", []))
        is_repository_file = settings_file is not None and "/" in settings_file
        load_settings(settings_file if is_repository_file else None, overrides)


@for_each_page
def test_every_relative_link_has_a_target(page_path):
    for link in RELATIVE_LINK_PATTERN.finditer(page_path.read_text("utf-8")):
        target_path = page_path.parent / link["path"] if link["path"] else page_path
        assert target_path.exists()
        if link["anchor"]:
            assert link["anchor"] in list_heading_anchors(target_path)


def test_settings_page_is_current():
    assert (DOCS_DIRECTORY / "settings.md").read_text("utf-8") == run_bpe("settings")
