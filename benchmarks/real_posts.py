"""Any number of posts made of real tweets, with the scripts, tags and links that those have."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random
from string import ascii_letters, digits

from benchmarks.bench import Bench, LacksInput
from benchmarks.workloads import START
from schemas.events import PostPublished

_AUTHORS = 50_000
_SHORT_LINK = re.compile(r"(?<=://t\.co/)\w+")


def real_texts(data: Path) -> list[str]:
    """From CrisisLex T6, PHEME and the Mayweather and McGregor tweets."""
    if not data.is_dir():
        raise LacksInput(f"there is no {data}: give --public-data")
    with gzip.open(data / "crisislex/t6.csv.gz", "rt", newline="") as rows:
        texts = [row["text"] for row in csv.DictReader(rows)]
    with gzip.open(data / "pheme/tweets.jsonl.gz", "rt") as lines:
        texts += [json.loads(line)["text"] for line in lines]
    with (data / "mayweather-mcgregor/tweets.csv").open(newline="") as rows:
        return texts + [row["text"] for row in csv.DictReader(rows)]


def real_posts(bench: Bench, per_second: float) -> Iterator[PostPublished]:
    """Half of one tweet and half of another, with new short links, so that few texts repeat."""
    rng, texts = Random(bench.seed), [it.split() for it in real_texts(bench.public_data)]

    def new_path(_: object) -> str:
        return "".join(rng.choices(ascii_letters + digits, k=10))

    for number in count():
        opening, closing = rng.choices(texts, k=2)
        text = " ".join(opening[: len(opening) // 2] + closing[len(closing) // 2 :])
        at = START + round(number * 1e6 / per_second)
        yield PostPublished(
            at=at,
            post_id=str(at << 8 | rng.getrandbits(8)),
            author_id=f"a{int(_AUTHORS * rng.random() ** 2)}",
            text=_SHORT_LINK.sub(new_path, text),
            lang="en",
        )
