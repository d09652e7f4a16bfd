"""A model version as one HTML page that runs nothing and fetches nothing."""

from typing import Any

import jinja2
import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import collections, items, labels, registry
from dupwatch.db.records import ModelVersion
from dupwatch.db.store import Store
from dupwatch.models.training.record import supported_metrics
from dupwatch.reporting import charts
from dupwatch.reporting.facts import Texts, changed_pairs, mistakes
from dupwatch.terminal import count, harmless, shorten
from dupwatch.worker.jobs.retrain.state import record_of

_LONGEST_TEXT = 300
_FLAGS_SHOWN = 15

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("dupwatch.reporting", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    supported_metrics=supported_metrics,
    count=count,
    excerpt=lambda text: harmless(shorten(text, _LONGEST_TEXT)),
    number="{:,}".format,
    percent="{:.1%}".format,
    score="{:.3f}".format,
)


def render_report(store: Store, version: ModelVersion) -> str:
    """Texts are read from today's labels, so that one which was purged is in no later report."""
    with store.read() as conn:
        name = collections.get(conn, version.collection_id).name
        history = [one for one in registry.history(conn, version.collection_id) if one.version == version.version]
        record = record_of(conn, version)
        judged = labels.by_ids(conn, version.collection_id, record.label_ids) if record else ()
        samples = [_stored_pairs(conn, version, keys) for keys in (record.added, record.removed)] if record else []

    page: dict[str, Any] = {"collection": name, "version": version, "history": history, "record": record}
    if record:
        by_id = {label.id: label for label in judged}
        page |= {
            "missing_labels": len(record.label_ids) - len(judged),
            "texts": Texts.of(judged) if judged else None,
            "mistakes": mistakes(record, by_id, version.threshold),
            "changes": changed_pairs(record, by_id),
            "samples": samples,
        }
    return _templates.get_template("page.html").render(page, details=version.details, charts=charts)


def _stored_pairs(conn: sa.Connection, version: ModelVersion, keys: np.ndarray) -> list[tuple[str, str]]:
    texts = items.texts(conn, version.collection_id, keys.ravel())
    return [(texts[one], texts[other]) for one, other in keys.tolist() if one in texts and other in texts][
        :_FLAGS_SHOWN
    ]
