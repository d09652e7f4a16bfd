CREATE VIEW flagged_duplicates AS
SELECT collections.name AS collection,
       item.scope,
       item.external_id AS item_id,
       item.title || coalesce(:blank_line || item.body, '') AS text,
       canonical.external_id AS duplicate_of,
       canonical.title || coalesce(:blank_line || canonical.body, '') AS duplicate_of_text,
       flags.cluster_id,
       flags.probability,
       coalesce(flags.basis || '; ', '') || flags.reason AS reason,
       CASE WHEN flags.confirmed THEN 'confirmed' ELSE 'unreviewed' END AS review_status,
       flags.model_version,
       flags.run_id,
       flags.first_flagged_at,
       item.created_at
FROM flags
JOIN items AS item ON item.id = flags.item_id
JOIN clusters ON clusters.id = flags.cluster_id
JOIN items AS canonical ON canonical.id = clusters.canonical_id
JOIN collections ON collections.id = clusters.collection_id
LEFT JOIN verdicts ON verdicts.item_id = flags.item_id AND verdicts.other_id = clusters.canonical_id
WHERE coalesce(verdicts.is_duplicate, true);

CREATE VIEW possible_duplicates AS
WITH open_pairs AS NOT MATERIALIZED (
    SELECT possibles.*, verdicts.is_duplicate
    FROM possibles
    LEFT JOIN verdicts ON verdicts.item_id = possibles.item_id AND verdicts.other_id = possibles.other_id
    WHERE coalesce(verdicts.is_duplicate, true)
      AND NOT EXISTS (SELECT 1 FROM flags WHERE flags.item_id = possibles.item_id AND flags.cluster_id IS NOT NULL)
      AND NOT EXISTS (SELECT 1 FROM flags JOIN clusters ON clusters.id = flags.cluster_id
                      WHERE flags.item_id = possibles.other_id AND clusters.canonical_id = possibles.item_id)
)
SELECT collections.name AS collection,
       item.scope,
       item.external_id AS item_id,
       item.title || coalesce(:blank_line || item.body, '') AS text,
       other.external_id AS duplicate_of,
       other.title || coalesce(:blank_line || other.body, '') AS duplicate_of_text,
       pair.probability,
       pair.reason,
       CASE WHEN pair.is_duplicate THEN 'confirmed' ELSE 'unreviewed' END AS review_status,
       pair.model_version,
       pair.run_id,
       (SELECT 1 + count(*) FROM open_pairs AS rival
        WHERE rival.item_id = pair.item_id
          AND (rival.probability, pair.other_id) > (pair.probability, rival.other_id)) AS rank,
       item.created_at,
       pair.first_listed_at
FROM open_pairs AS pair
JOIN items AS item ON item.id = pair.item_id
JOIN items AS other ON other.id = pair.other_id
JOIN collections ON collections.id = item.collection_id;
