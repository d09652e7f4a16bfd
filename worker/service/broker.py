"""The Celery app. Its messages only wake workers: the jobs themselves are rows in the database."""

import ssl

from celery import Celery

from dupwatch.worker.config.settings import Settings

STEP_TASK = "dupwatch.step"
SOCKET_SECONDS = 2


def broker_queue(queue: str) -> str:
    """Prefixed, since the Redis may serve another Celery app too."""
    return "dupwatch" if queue == "default" else f"dupwatch.{queue}"


def celery_app(settings: Settings) -> Celery:
    assert settings.broker_url is not None
    url = settings.broker_url.get_secret_value()
    app = Celery("dupwatch", set_as_current=False, fixups=[])
    app.conf.update(
        # Unlike broker_url, these two do not yield to another program's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        # Left to itself, Kombu verifies nothing. Any ssl_ parameters in the URL take the place of this.
        broker_use_ssl=url.lower().startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_timeout": SOCKET_SECONDS,
            "visibility_timeout": 2 * settings.lease_seconds,
            "unacked_key": "dupwatch.unacked",
            "unacked_index_key": "dupwatch.unacked_index",
            "unacked_mutex_key": "dupwatch.unacked_mutex",
        },
        accept_content=["json"],
        task_serializer="json",
        task_default_queue=broker_queue("default"),
        task_ignore_result=True,
        worker_enable_remote_control=False,
        # No limit: an ack lost in an outage would count against one for good, and stall the worker.
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
    )
    return app
