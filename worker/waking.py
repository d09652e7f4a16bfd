"""Tells workers that there is work."""

from collections import Counter

from kombu.exceptions import KombuError
from redis import RedisError

from db import steps
from db.store import Store
from worker.broker import STEP_TASK, broker_queue, celery_app
from worker.catalogue import STEPS
from worker.redaction import redact
from worker.settings import Settings


def wake(settings: Settings, store: Store) -> str | None:
    """Top each queue up to one message for each ready step. Gives the cause if no broker is reached."""
    if settings.broker_url is None:
        return "none is set"
    with store.read() as conn:
        ready = Counter(STEPS[row.kind].queue for row in steps.ready(conn) if row.kind in STEPS)
    try:
        with celery_app(settings) as app, app.connection_for_write() as connection:
            channel = connection.ensure_connection(max_retries=0).default_channel
            for queue, count in ready.items():
                name = broker_queue(queue)
                for _ in range(count - channel.queue_declare(name).message_count):
                    app.send_task(
                        STEP_TASK, [queue], queue=name, connection=connection, retry=False, ignore_result=True
                    )
    except (KombuError, RedisError, OSError) as error:
        return redact(str(error), settings)
    return None
