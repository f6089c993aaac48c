import pytest

from tests.cluster.rig import Cluster


@pytest.fixture
def make_cluster(tmp_path, request):
    """On the session's Kafka and Redis, unless given others."""

    def make(settings=None, kafka=None, redis=None, **options):
        kafka = kafka or request.getfixturevalue("kafka")
        redis = redis or request.getfixturevalue("redis_server")
        cluster = Cluster(tmp_path / "cluster", kafka, redis, settings, **options)
        request.addfinalizer(cluster.close)
        return cluster

    return make
