# Run these through ./dev, which makes the environment first.

set positional-arguments

export PATH := justfile_directory() / ".venv/bin:" + env("PATH")

[private]
default:
    @just --list

# Everything running on generated live traffic
demo *flags:
    @exec feedloom demo "$@"

# The command line, from this checkout
feedloom *arguments:
    @exec feedloom "$@"

# The tests that need no servers
test *arguments:
    pytest --numprocesses auto --maxprocesses 4 "$@"

# Style, types and the direction of imports
lint:
    ruff check .
    ruff format --check .
    mypy
    lint-imports

# Rewrite the code in the project's style
format:
    ruff check --select I --fix .
    ruff format .

# Measure Feedloom beside its peers: all benchmarks, or the named ones
bench *arguments:
    @exec python -m benchmarks "$@"

# Pin the newest versions that pyproject.toml allows
pin:
    pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
    pip freeze --exclude-editable > constraints.txt

# Rewrite the pages of docs/ that restate the code
docs:
    python -m infra.references
