"""Model versions."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import UtcTime, metadata, numbered, only_one, owner, required

models = numbered(
    "models",
    owner("collection_id", "collections"),
    required("version", sa.Integer),
    required("kind", sa.Text),
    required("encoder", sa.Text),
    required("threshold", sa.Double),
    required("active", sa.Boolean, "false"),
    required("fitted_on", sa.BigInteger),  # items in the collection at the time
    required("artifact_hash", sa.Text),
    sa.Column("verdict", sa.Text, key="gate_note"),  # why it was or was not activated
    required("created_at", UtcTime),
    required("details", sa.JSON),
    sa.UniqueConstraint("collection_id", "version"),
    only_one("models_one_active", "collection_id", where="active"),
)

model_files = sa.Table(
    "model_files",
    metadata,
    owner("model_id", "models", primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("data", sa.LargeBinary),
)

activations = numbered(
    "activations",
    owner("model_id", "models", index=True),
    required("activated_by", sa.Text),
    required("activated_at", UtcTime),
    required("rollback", sa.Boolean, "false"),
)
