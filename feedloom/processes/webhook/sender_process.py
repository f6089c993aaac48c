"""The main function of the webhook's sender."""

import asyncio
import logging
import threading
from contextlib import closing, suppress

import uvloop

from feedloom import process
from feedloom.data_directory import open_backend
from feedloom.log_format import describe_error
from feedloom.periodic import PeriodicJob
from feedloom.processes.child import (
    HEARTBEAT_SECONDS,
    send_heartbeat,
    set_up_child,
    stop_with_parent,
)
from feedloom.settings import Settings
from feedloom.shared_settings import LiveSettings
from feedloom.webhook.sender import send_webhook
from serving.service import Service

_NICENESS = 5
_REFRESH_SECONDS = 1

logger = logging.getLogger(__name__)


def main() -> int:
    settings = set_up_child("webhook", _NICENESS)
    try:
        with (
            process.stop_signals() as stopping,
            closing(open_backend(settings)) as backend,
            closing(Service(backend, settings.for_service())) as service,
        ):
            stop_with_parent(stopping)
            service.outbox.start()
            live = LiveSettings(settings)

            def refresh() -> None:
                service.settings = live.current(service.state_source.documents()).for_service()

            with closing(PeriodicJob(refresh, _REFRESH_SECONDS)):
                uvloop.run(_run(service, settings, stopping))
    except Exception as error:
        process.reraise_if_debugging(error)
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        logger.error("the webhook's sender failed: %s", describe_error(cause))
        return process.EXIT_FAILED
    return 0


async def _run(service: Service, settings: Settings, stopping: threading.Event) -> None:
    sending = asyncio.create_task(send_webhook(service, settings.webhook, stopping))
    while not sending.done():
        with suppress(BrokenPipeError):
            send_heartbeat()
        await asyncio.wait([sending], timeout=HEARTBEAT_SECONDS)
    sending.result()
