"""The tables, by subject. They are private: users read the views that the migrations create."""

from dupwatch.db.schema.content import collections, items, stale_texts
from dupwatch.db.schema.decisions import (
    actions,
    choices,
    former_texts,
    labels,
    replaced_labels,
    replaced_verdicts,
    reviews,
    verdicts,
)
from dupwatch.db.schema.inputs import listings, rejects, watermarks
from dupwatch.db.schema.ledger import job_data, jobs, processes, run_reports, schedule_marks, steps
from dupwatch.db.schema.parts import UtcTime, Word, metadata
from dupwatch.db.schema.results import cluster_events, clusters, flags, model_flags, possibles, segment_data, segments
from dupwatch.db.schema.versions import activations, model_files, models

# The newest migration. A store that has it opens without loading Alembic.
REVISION = "0005"
