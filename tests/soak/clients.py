"""Clients that write, hide and read through every fault, and note what must never happen."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from random import Random

import httpx2

from tests.cluster.writer import Writer
from tests.deployment import edge, event, follow, ids, ndjson, post

WATCHER = "watcher"
_ANSWERS = {200, 201, 404, 409, 429, 503}


class Clients:
    def __init__(self, servers, writer: Writer, seed, has_commands):
        self.servers, self.writer, self.model = servers, writer, writer.model
        self._random, self._serial = Random(seed), count()
        self._tasks = [self._hide_a_post, self._read, *[self._command] * has_commands]
        # Posts that are hidden from the watcher for good, in the order of their acknowledgements.
        self._hidden = []
        self.statuses = Counter()

    def _request(self, method, path, **options):
        """None if no answer came."""
        with suppress(httpx2.TransportError):
            response = self._random.choice(self.servers).http.request(method, path, **options)
            self.statuses[response.status_code] += 1
            assert response.status_code in _ANSWERS, (path, response.text)
            return response
        return None

    def _until_acknowledged(self, path, **options):
        while not ((it := self._request("POST", path, **options)) and it.is_success):
            time.sleep(0.1)
        return it.json()

    def _send(self, *events):
        headers = {"Content-Type": "application/x-ndjson"}
        answer = self._until_acknowledged("/v1/events", content=ndjson(events), headers=headers)
        for it in events:
            self.model.add(it)
        return answer["position"]

    def _hide_a_post(self):
        number = next(self._serial)
        post_id, author = f"hide-{number}", f"hider-{number}"
        self._send(follow(WATCHER, author), post(post_id, author, number, "a secret"))
        time.sleep(0.3)  # So that projections have it, and will lack only what hides it.
        ways = [
            event("post.deleted", number + 1, post_id=post_id, author_id=author),
            edge("block.created", author, WATCHER, number + 1),
            event("account.updated", number + 1, account_id=author, status="suspended"),
        ]
        self._send(
            self._random.choice(ways),
            *[edge("follow.removed", WATCHER, f"hider-{number - 50}", 1)] * (number > 50),
        )
        self._hidden.append(post_id)
        self._read()

    def _read(self):
        hidden = self._hidden[-40:]
        for path, query in (
            (f"/v1/users/{WATCHER}/home", {}),
            ("/v1/search", {"q": "secret", "viewer": WATCHER}),
            *((f"/v1/posts/{it}", {"viewer": WATCHER}) for it in hidden[-1:]),
        ):
            if (it := self._request("GET", path, params=query)) and it.is_success:
                shown = ids(it.json().get("items", [it.json()]))
                assert not set(shown) & set(hidden), f"{path} shows what is hidden: {it.text}"

    def _command(self):
        text, author = (
            f"command {next(self._serial)}",
            self._random.choice(self.writer.traffic.account_ids[:5]),
        )
        body = {"author_id": f"by-{author}", "text": text}
        answer = self._until_acknowledged("/v1/posts", json=body, headers={"Idempotency-Key": text})
        self.model.add(
            body | {"type": "post.published", "at": answer["at"], "post_id": answer["post_id"]}
        )

    @property
    def accounts(self):
        some = self.writer.traffic.account_ids
        return [WATCHER, *(f"by-{it}" for it in some[:2]), *self._random.sample(some, 4)]

    def overload(self):
        """Far more at once than there are threads, with the largest bodies. None is valid."""
        body, headers = b"x" * (15 << 20), {"Content-Type": "application/x-ndjson"}

        def flood(number):
            with suppress(httpx2.TransportError):
                http = self.servers[0].http
                if number % 10:
                    return http.get("/v1/search", params={"q": "a* OR b* OR c*"}).status_code
                return http.post("/v1/events", content=body, headers=headers).status_code
            return 503

        with ThreadPoolExecutor(80) as pool:
            assert set(pool.map(flood, range(240))) <= {200, 422, 429, 503}

    @contextmanager
    def busy(self):
        """On leaving, all that was sent is acknowledged and in the model."""
        enough = threading.Event()

        def keep_at(task):
            while not enough.wait(0.1):
                task()

        pool = ThreadPoolExecutor(len(self._tasks))
        running = [pool.submit(keep_at, it) for it in self._tasks]
        try:
            with self.writer.flowing():
                yield lambda: [it.result() for it in running if it.done()]
        finally:
            enough.set()
            pool.shutdown(wait=False)
        for it in running:
            it.result(120)
