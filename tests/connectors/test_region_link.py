from contextlib import closing
from unittest.mock import patch

import httpx2
import pytest

from connectors.regions.link import Link, PeerUnavailable
from connectors.regions.settings import RegionSettings


def test_a_failure_with_no_words_is_named_by_its_kind():
    settings = RegionSettings(name="eu", peers={"eu": "http://eu.invalid"}, secret="s" * 16)
    with (
        closing(Link(settings, None)) as link,
        patch.object(httpx2.Client, "request", side_effect=httpx2.ReadError("")),
        pytest.raises(PeerUnavailable, match="eu does not answer: ReadError"),
    ):
        link.request("eu", "GET", "/", {}, b"", 1)
