"""A deployment that is a feed generator, with a directory of its readers."""

from tests.support.atproto import HOSTNAME, SKELETON, Directory, plc
from tests.support.deployment import TIMELINES, Deployment

KEY = "the-operators-key"
PUBLISHER = plc("publisher")
PROJECTIONS = (*TIMELINES, "search", "counters", "engagements")


def feed_uri(feed_id, did=PUBLISHER):
    return f"at://{did}/app.bsky.feed.generator/{feed_id}"


def refusal(response):
    """Its status and name, once it is known to have XRPC's shape."""
    assert response.headers["content-type"] == "application/json", response.text
    assert response.json().keys() == {"error", "message"}, response.text
    assert ("retry-after" in response.headers) == (response.status_code in (429, 503))
    return response.status_code, response.json()["error"]


class Site(Deployment):
    """`http` has the operator's key, and `stranger` has none."""

    def __init__(self, data, projections=PROJECTIONS):
        self.directory = Directory()
        own = {"hostname": HOSTNAME, "publisher": PUBLISHER, "plc_url": self.directory.url}
        settings = {f"bluesky.{name}": value for name, value in own.items()}
        super().__init__(data, settings | {"auth.api_key": KEY}, projections)
        self.http.headers["Authorization"] = f"Bearer {KEY}"

    def stranger(self, method, path, headers=None, **request):
        built = self.http.build_request(method, f"https://{HOSTNAME}{path}", **request)
        del built.headers["Authorization"]
        built.headers.update(headers)
        return self.http.send(built)

    def save(self, feed_id, *include, **fields):
        entries = [{"query": entry} if isinstance(entry, str) else entry for entry in include]
        self.command("PUT", f"feeds/{feed_id}", {"public": True, "include": entries} | fields)
        self.catch_up("graph")

    def ask(self, feed_id, headers=None, **parameters):
        given = {"feed": feed_uri(feed_id)} | parameters
        return self.stranger("GET", f"/xrpc/{SKELETON}", headers, params=given)

    def pages(self, feed_id, headers=None, **parameters):
        """As Bluesky reads them, for which none may be empty or repeat a cursor."""
        pages, cursors = [], set()
        while True:
            response = self.ask(feed_id, headers, **parameters)
            assert response.status_code == 200, response.text
            pages.append((page := response.json())["feed"])
            if "cursor" not in page:
                return pages
            assert page["feed"] and page["cursor"] not in cursors
            cursors.add(page["cursor"])
            parameters["cursor"] = page["cursor"]

    def keys(self, feed_id, headers=None, **parameters):
        """The record keys of all its posts."""
        pages = self.pages(feed_id, headers, **parameters)
        return [item["post"].rpartition("/")[2] for page in pages for item in page]

    def close(self):
        super().close()
        self.directory.close()
