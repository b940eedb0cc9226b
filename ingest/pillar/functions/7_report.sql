-- What `cobble pillar show` prints. Rows become JSON by to_json(), which keeps their order.

CREATE OR REPLACE FUNCTION progress() RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'pages', (SELECT count(*) FROM pages WHERE crawled_at IS NOT NULL),
        'waiting', inputs,
        'lag_ms', age_ms,
        'reprocessed', (SELECT coalesce(sum(waiting), 0) FROM queue WHERE background),
        'sweeping', (SELECT count(sweep_after) FROM turns),
        'set_aside', (SELECT count(*) FROM set_aside),
        'destinations', ARRAY(
            SELECT json_build_object(
                'name', name,
                'pages', (SELECT count(chunks) FROM members WHERE destination = d.id),
                'incomplete', (SELECT count(*) FROM members WHERE destination = d.id AND incomplete),
                'waiting', sum(head - delivered),
                'lag_ms', max(age_ms))
            FROM destinations d, survey(d.id, '{}') GROUP BY d.id))
    FROM backlog()
$$;

-- `parts` has each database's progress().
CREATE OR REPLACE FUNCTION sum_of_progress(parts json) RETURNS SETOF json LANGUAGE sql STABLE AS $$
    SELECT to_json(whole) FROM (
        SELECT (SELECT 1 << shard_bits FROM settings) AS shards, count(*) AS databases,
               (SELECT coalesce(jsonb_object_agg(name, dimension), '{}') FROM models
                WHERE name NOT IN (SELECT name FROM retired WHERE kind = 'model')) AS models,
               sum(pages) AS pages, sum(waiting) AS inputs_waiting, max(lag_ms) AS lag_ms,
               sum(reprocessed) AS reprocessed_waiting, sum(sweeping) AS shards_sweeping,
               sum(set_aside) AS set_aside
        FROM json_to_recordset(parts) AS (pages bigint, waiting bigint, lag_ms bigint,
                                          reprocessed bigint, sweeping bigint, set_aside bigint)) whole
    UNION ALL
    SELECT to_json(one) FROM (
        SELECT name AS destination, sum(pages) AS pages, sum(incomplete) AS incomplete,
               sum(waiting) AS exports_waiting, max(lag_ms) AS lag_ms
        FROM json_array_elements(parts) part, json_to_recordset(part -> 'destinations')
            AS (name text, pages bigint, incomplete bigint, waiting bigint, lag_ms bigint)
        GROUP BY name ORDER BY name) one
$$;

CREATE OR REPLACE FUNCTION describe(of_page uuid, its_url text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT to_json(page) FROM (
        SELECT url, crawled_at, deleted_at, fields::json AS metadata,
               ARRAY(SELECT name FROM subsets
                     WHERE fields IS NOT NULL AND in_subset_until(subsets, fields, p.crawled_at) > now()
                     ORDER BY name) AS subsets,
               ARRAY(SELECT to_json(text) FROM (
                   SELECT chunker, crawled_at, passages,
                          ARRAY(SELECT model FROM embeddings WHERE page = p.id AND digest = c.digest
                                    AND version IS NOT NULL ORDER BY model) AS models,
                          ARRAY(SELECT name FROM members JOIN destinations d ON d.id = destination
                                WHERE page = p.id AND chunks = c.input ORDER BY name) AS destinations
                   FROM chunks c WHERE page = p.id AND version IS NOT NULL
                   ORDER BY crawled_at DESC, c.version DESC) text) AS versions
        FROM pages p LEFT JOIN LATERAL (
            SELECT fields FROM metadata WHERE page = p.id AND version IS NOT NULL
            ORDER BY crawled_at DESC, version DESC LIMIT 1) newest ON true
        WHERE id = of_page) page),
        (SELECT to_json(absent) FROM (SELECT its_url AS url, true AS missing) absent))
$$;

-- This is the last file. A role needs a grant even to call pillar.put().
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA pillar FROM PUBLIC;
