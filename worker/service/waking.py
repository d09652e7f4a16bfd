"""Tells workers that there is work."""

from collections import Counter

from kombu.exceptions import KombuError
from redis import RedisError

from dupwatch.db.ledger import steps
from dupwatch.db.store import Store
from dupwatch.worker.config.redaction import redact
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.service.broker import STEP_TASK, broker_queue, celery_app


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
