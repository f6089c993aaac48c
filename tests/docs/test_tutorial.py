import re

from infra.services import free_port
from tests.docs.guides import blocks, run_shell


def test_the_readme_gives_a_home_and_a_search(tmp_path):
    _, for_users = blocks("../README.md", "sh")
    _install, *lines, _up = for_users.splitlines()
    printed = run_shell("\n".join(lines), tmp_path)
    assert printed.count("hello #world") == 2
    assert printed.count(f"Made a new data directory, {tmp_path / 'feedloom-data'}.") == 1


def test_the_tutorial_prints_what_it_says(tmp_path):
    port = str(free_port())
    script = "".join(blocks("guide/tutorial.md", "sh")).replace("8080", port)
    printed = run_shell(script, tmp_path, FEEDLOOM_SERVER__PORT=port)
    promised = re.findall(r"^# (.*)", script, re.M)
    assert len(promised) > 5
    rest = printed[printed.index("dry run") :]
    for line in promised:
        assert line in rest, printed
        rest = rest[rest.index(line) + len(line) :]
