CREATE VIEW flagged_duplicates AS
SELECT collections.name AS collection,
       item.scope,
       item.external_id AS item_id,
       item.title || coalesce(:blank_line || item.body, '') AS text,
       canonical.external_id AS duplicate_of,
       canonical.title || coalesce(:blank_line || canonical.body, '') AS duplicate_of_text,
       flags.cluster_id,
       flags.probability,
       flags.reason,
       CASE WHEN verdicts.is_duplicate THEN 'confirmed' ELSE 'unreviewed' END AS review_status,
       flags.model_version,
       flags.run_id,
       flags.first_flagged_at
FROM flags
JOIN items AS item ON item.id = flags.item_id
JOIN clusters ON clusters.id = flags.cluster_id
JOIN items AS canonical ON canonical.id = clusters.canonical_id
JOIN collections ON collections.id = clusters.collection_id
LEFT JOIN verdicts ON verdicts.item_id = flags.item_id AND verdicts.other_id = clusters.canonical_id
WHERE coalesce(verdicts.is_duplicate, true);

CREATE VIEW possible_duplicates AS
SELECT collections.name AS collection,
       item.scope,
       item.external_id AS item_id,
       item.title || coalesce(:blank_line || item.body, '') AS text,
       other.external_id AS duplicate_of,
       other.title || coalesce(:blank_line || other.body, '') AS duplicate_of_text,
       possibles.probability,
       possibles.reason,
       CASE WHEN verdicts.is_duplicate THEN 'confirmed' ELSE 'unreviewed' END AS review_status,
       possibles.model_version,
       possibles.run_id
FROM possibles
JOIN items AS item ON item.id = possibles.item_id
JOIN items AS other ON other.id = possibles.other_id
JOIN collections ON collections.id = item.collection_id
LEFT JOIN verdicts ON verdicts.item_id = possibles.item_id AND verdicts.other_id = possibles.other_id
WHERE coalesce(verdicts.is_duplicate, true);

CREATE VIEW duplicate_clusters AS
SELECT * FROM (
    SELECT collections.name AS collection,
           canonical.scope,
           clusters.id AS cluster_id,
           canonical.external_id AS canonical_id,
           canonical.title || coalesce(:blank_line || canonical.body, '') AS canonical_text,
           (SELECT 1 + count(*)
            FROM flags
            LEFT JOIN verdicts ON verdicts.item_id = flags.item_id AND verdicts.other_id = clusters.canonical_id
            WHERE flags.cluster_id = clusters.id AND coalesce(verdicts.is_duplicate, true)) AS size,
           clusters.created_at
    FROM clusters
    JOIN items AS canonical ON canonical.id = clusters.canonical_id
    JOIN collections ON collections.id = clusters.collection_id
) AS sized
WHERE size > 1;

CREATE VIEW cluster_changes AS
SELECT collections.name AS collection,
       cluster_events.id AS change_id,
       cluster_events.run_id,
       cluster_events.cluster_id,
       cluster_events.change,
       cluster_events.other_cluster_id,
       cluster_events.changed_at
FROM cluster_events
JOIN collections ON collections.id = cluster_events.collection_id;

CREATE VIEW model_versions AS
SELECT collections.name AS collection,
       models.version,
       models.kind,
       models.encoder,
       models.active,
       models.threshold,
       models.verdict,
       models.artifact_hash,
       models.created_at,
       activations.activated_at,
       activations.activated_by
FROM models
JOIN collections ON collections.id = models.collection_id
LEFT JOIN activations
       ON activations.id = (SELECT max(id) FROM activations AS latest WHERE latest.model_id = models.id);

CREATE VIEW runs AS
SELECT collections.name AS collection,
       jobs.id AS run_id,
       jobs.state AS status,
       jobs.queued_at,
       jobs.started_at,
       jobs.finished_at,
       run_reports.model_version,
       run_reports.full_run,
       run_reports.items,
       run_reports.texts_encoded,
       run_reports.texts_scored,
       run_reports.flagged,
       run_reports.newly_flagged,
       run_reports.candidate_recall,
       jobs.error
FROM jobs
JOIN collections ON collections.id = jobs.collection_id
LEFT JOIN run_reports ON run_reports.job_id = jobs.id
WHERE jobs.kind = 'dedup';

CREATE VIEW rejected_rows AS
SELECT collections.name AS collection,
       rejects.source,
       rejects.line,
       rejects.external_id AS item_id,
       rejects.cause,
       rejects.excerpt,
       rejects.job_id,
       rejects.rejected_at
FROM rejects
JOIN collections ON collections.id = rejects.collection_id;
