"""Mistakes in the URL, which are found without connecting."""

import pytest

from connectors.redis.link import RedisLink
from connectors.redis.settings import RedisSettings
from schemas.errors import FeedloomError


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("rediss://127.0.0.1?cacert=ca.pem", "there is no option 'cacert'$"),
        ("redis://127.0.0.1?ssl_ca_certs=ca.pem", "TLS options need rediss://"),
        ("rediss://127.0.0.1?ssl_ca_certs=absent@2.pem", "cannot read absent@2.pem"),
        ("rediss://127.0.0.1?ssl_cert_reqs=perhaps", "perhaps"),
    ],
)
def test_an_option_that_cannot_work_is_named(url, complaint):
    with pytest.raises(FeedloomError, match=f"redis.url: .*{complaint}"):
        RedisLink(RedisSettings(url=url), "log")
