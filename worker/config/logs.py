"""Logs of the long-running processes: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

from dupwatch.worker.config.redaction import redact
from dupwatch.worker.config.settings import Settings

FIELDS = ("collection", "job_id", "step_id", "step", "attempt", "seconds", "error")

log = logging.getLogger("dupwatch")
log.addHandler(logging.NullHandler())  # commands speak for themselves


class JsonFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        for name in entry.keys() & {"message", "error", "traceback"}:
            entry[name] = redact(str(entry[name]), self.settings)
        return json.dumps(entry)


def log_as_json(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(settings))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
