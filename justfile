# Run these through ./dev, which makes the environment first.

set positional-arguments

export PATH := justfile_directory() / ".venv/bin:" + env("PATH")
# Tests start many processes, and each would compile the source again.
export PYTHONDONTWRITEBYTECODE := ""

[private]
default:
    @just --list

# Everything running on generated live traffic
demo *flags:
    @exec feedloom demo "$@"

# A small social app whose only database is Feedloom
example *flags:
    @exec python -m examples.social "$@"

# The command line, from this checkout
feedloom *arguments:
    @exec feedloom "$@"

# The quick tests, which need no servers
test *arguments:
    pytest --numprocesses 3 --dist worksteal "$@"

# The other tests: the slow ones, and those on real Kafka, Redis, PostgreSQL and Chromium
test-cluster *arguments:
    python -m infra.services install
    pytest --cluster --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 10 "$@"

# Only those of them that take two and three regions through a failover. It needs root
test-regions *arguments:
    pytest --cluster tests/cluster/regions "$@"

# Faults under steady load, embedded and clustered, for up to an hour. It needs root
soak embedded="450" clustered="50" seed="0":
    python -m infra.services install
    SOAK_EMBEDDED="$1" SOAK_CLUSTERED="$2" SOAK_SEED="$3" pytest --cluster -s tests/soak/campaign.py

# Broker kills and failovers of PostgreSQL and Redis under steady load, for about 7 minutes
soak-failover faults="36" seed="0":
    SOAK_EMBEDDED=0 SOAK_REPLICATED="$1" SOAK_SEED="$2" pytest --cluster -s tests/soak/campaign.py

# Each embedded fault once. It needs root
soak-short:
    pytest --cluster -s tests/soak/campaign.py

# Plant a dozen bugs, one at a time, and see the tests catch each
planted *words:
    @python -m tests.planted "$@"

# Fuzz one of the parsers with Atheris, for so many seconds
fuzz target seconds="60":
    pip install --quiet atheris
    python -m tests.fuzzing.targets "$1" -max_total_time="$2"

# Kafka, Redis and PostgreSQL on loopback, without containers: start, stop, status or install. Replicated: kafka-cluster, redis-pair, postgres-pair
services action="start" *names:
    @python -m infra.services "$@"

# A local cluster on Kafka and Redis: three workers and two API servers, until Ctrl-C
cluster *flags:
    @exec python -m infra.cluster "$@"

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
