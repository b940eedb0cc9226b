-- Working out what each destination should have of a page, and exporting the difference. New
-- input, the passing of time and a change of definitions all end here.

-- No page's metadata may stop a worker, so what PostgreSQL cannot read satisfies no policy.
CREATE OR REPLACE FUNCTION in_subset_until(subset subsets, fields text, crawled_at timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    facts jsonb;
    written text;
BEGIN
    IF subset.condition IS NOT NULL OR subset.age_of IS NOT NULL THEN
        -- jsonb cannot hold a NUL. An escaped backslash may come before "u0000" too.
        facts := replace(replace(fields, '\\', '\u005c'), '\u0000', '\ufffd');
    END IF;
    IF subset.condition IS NOT NULL
        AND jsonb_path_match_tz(facts, subset.condition, silent => true) IS NOT TRUE THEN
        RETURN NULL;
    ELSIF subset.max_age IS NULL THEN
        RETURN 'infinity';
    ELSIF subset.age_of IS NULL THEN
        RETURN crawled_at + subset.max_age;
    END IF;

    written := btrim(facts ->> subset.age_of);
    RETURN subset.max_age + CASE
        WHEN written ~ '^\d{4}-\d\d-\d\d' THEN written::timestamptz
        WHEN written::float8 < 1e11 THEN to_timestamp(written::float8)
        WHEN written::float8 < 1e14 THEN to_timestamp(written::float8 / 1e3)
        WHEN written::float8 < 1e17 THEN to_timestamp(written::float8 / 1e6)
    END;
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported OR undefined_object THEN
    RETURN NULL;
END $$;

-- The version of a page that a destination should have, given the one that it has. It takes the
-- most models, and then the newest: so an update waits for its embeddings instead of failing
-- readers. It never goes back to an older crawl or gives up one wanted model for another, and keeps
-- what it has until there is better.
CREATE OR REPLACE FUNCTION best_version(of_page uuid, wanted_chunker text, wanted_models text[],
                                        held bigint)
RETURNS TABLE (chunks bigint, models text[], embeddings bigint[], size bigint, incomplete boolean)
LANGUAGE sql STABLE AS $$
    SELECT c.input, coalesce(e.models, '{}'), coalesce(e.inputs, '{}'),
           octet_length(c.body) + coalesce(e.size, 0),
           lacking > 0 OR c.chunker <> wanted_chunker OR EXISTS (
               SELECT FROM chunks later WHERE later.page = of_page AND CASE
                   WHEN later.chunker = c.chunker
                   THEN (later.crawled_at, later.version) > (c.crawled_at, c.version)
                   ELSE later.crawled_at > c.crawled_at END)
    FROM chunks c LEFT JOIN chunks h ON h.page = of_page AND h.input = held,
        LATERAL (
            SELECT array_agg(model ORDER BY model) AS models, array_agg(input ORDER BY model) AS inputs,
                   count(*) AS count, sum(size)::bigint AS size
            FROM (SELECT DISTINCT ON (model) model, input, octet_length(body) AS size FROM embeddings
                  WHERE page = of_page AND digest = c.digest AND version IS NOT NULL
                      AND model = ANY (wanted_models)
                  ORDER BY model, crawled_at DESC, version DESC) newest) e,
        LATERAL (SELECT CASE WHEN c.passages > 0 THEN cardinality(wanted_models) - e.count ELSE 0 END)
            AS models (lacking)
    WHERE c.page = of_page AND c.version IS NOT NULL AND (
        c.input = held
        OR c.chunker = wanted_chunker AND (lacking = 0 OR e.count > 0) AND (
            h.input IS NULL OR c.crawled_at > h.crawled_at
            OR c.crawled_at = h.crawled_at AND (c.version > h.version OR c.chunker <> h.chunker))
        AND (lacking = 0 OR e.models @> ARRAY(
            SELECT model FROM embeddings WHERE page = of_page AND digest = h.digest
                AND version IS NOT NULL AND model = ANY (wanted_models))))
    ORDER BY lacking, c.chunker <> wanted_chunker, c.crawled_at DESC, c.version DESC
    LIMIT 1
$$;

-- Drops the versions that the rule does not keep and no destination has. A retirement drops only
-- what came before it: the home may since have let in a put that was already under way, or one made
-- after a --cancel that this database has yet to hear of.
CREATE OR REPLACE FUNCTION prune(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kept integer := (SELECT keep FROM settings);
BEGIN
    DELETE FROM metadata m USING (
        SELECT page, input,
               row_number() OVER (PARTITION BY page ORDER BY crawled_at DESC, version DESC) AS age
        FROM metadata WHERE page = ANY (ids) AND version IS NOT NULL) old
    WHERE age > kept AND (m.page, m.input) = (old.page, old.input);

    -- Embeddings that are no older than a text's successor may be ahead of that text's return.
    WITH gone AS (
        DELETE FROM chunks c USING (
            SELECT page, input, chunker, version, row_number() OVER (
                PARTITION BY page, chunker ORDER BY crawled_at DESC, version DESC) AS age
            FROM chunks WHERE page = ANY (ids) AND version IS NOT NULL) old
        WHERE (age > kept OR old.version < (SELECT version_of(arrival, 0) FROM retired
                                            WHERE (kind, name) = ('chunker', old.chunker)))
            AND (c.page, c.input) = (old.page, old.input)
            AND NOT EXISTS (SELECT FROM members m WHERE m.page = c.page AND m.chunks = c.input)
        RETURNING c.page, c.input, c.digest, c.chunker, c.crawled_at)
    DELETE FROM embeddings e USING gone
    WHERE (e.page, e.digest) = (gone.page, gone.digest) AND e.version IS NOT NULL AND NOT EXISTS (
        SELECT FROM chunks c WHERE c.page = e.page AND c.input NOT IN (SELECT input FROM gone)
            AND (c.digest = e.digest
                 OR c.chunker = gone.chunker AND e.crawled_at > gone.crawled_at
                     AND c.crawled_at BETWEEN gone.crawled_at AND e.crawled_at));

    -- A text keeps its newest embeddings of each model. So do a few texts that have yet to come.
    DELETE FROM embeddings e USING (
        SELECT page, input, model, version, has_text, row_number() OVER (
            PARTITION BY page, model, CASE WHEN has_text THEN digest END
            ORDER BY crawled_at DESC, version DESC) AS age
        FROM embeddings e, LATERAL (SELECT EXISTS (
            SELECT FROM chunks c WHERE (c.page, c.digest) = (e.page, e.digest))) AS text (has_text)
        WHERE page = ANY (ids) AND version IS NOT NULL) old
    WHERE (age > CASE WHEN has_text THEN 1 ELSE kept + 8 END
           OR old.version < (SELECT version_of(arrival, 0) FROM retired
                             WHERE (kind, name) = ('model', old.model)))
        AND (e.page, e.input, e.model) = (old.page, old.input, old.model);
END $$;

-- A page in `taken_down` is exported to every table, even if what it should have stays the same:
-- its version kept for rollback may hold any older crawl.
CREATE OR REPLACE FUNCTION review(of_shard integer, ids uuid[], taken_down uuid[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    marks_after bigint;
BEGIN
    UPDATE turns SET mark = number_after(mark) + cardinality(ids) WHERE shard = of_shard
    RETURNING mark - cardinality(ids) INTO marks_after;

    WITH page AS MATERIALIZED (
        SELECT p.id, p.review_at, newest.input AS metadata, s.names, s.until,
               marks_after + row_number() OVER () AS mark, p.id = ANY (taken_down) AS has_takedown,
               octet_length(p.url) AS url_size, octet_length(newest.fields) AS fields_size
        FROM pages p LEFT JOIN LATERAL (
                SELECT input, fields FROM metadata WHERE page = p.id AND version IS NOT NULL
                ORDER BY crawled_at DESC, version DESC LIMIT 1) newest ON true,
            LATERAL (
                SELECT array_agg(name::text) AS names, nullif(min(until), 'infinity') AS until
                FROM subsets, in_subset_until(subsets, newest.fields, p.crawled_at) until
                WHERE until > now() AND newest.input IS NOT NULL) s
        WHERE p.id = ANY (ids)
    ), scheduled AS (
        UPDATE pages p SET review_at = page.until,
                           takedown_mark = CASE WHEN has_takedown THEN mark ELSE takedown_mark END
        FROM page WHERE p.id = page.id AND (has_takedown OR page.review_at IS DISTINCT FROM page.until)
    ), judged AS MATERIALIZED (
        SELECT page.id AS page, d.id AS destination, belongs, page.metadata, best.chunks,
               coalesce(best.models, '{}') AS models, coalesce(best.embeddings, '{}') AS embeddings,
               wanted_form AS form, coalesce(best.incomplete, true) AS incomplete,
               url_size + CASE WHEN belongs THEN fields_size + coalesce(best.size, 0) ELSE 0 END AS size,
               m.page IS NOT NULL AS belonged, m.incomplete AS was_incomplete, mark, has_takedown,
               d.kind = 'table' AND has_takedown OR CASE
                   WHEN best.chunks IS NULL THEN m.chunks IS NOT NULL
                   ELSE (m.metadata, m.chunks, m.models, m.embeddings, m.form) IS DISTINCT FROM
                        (page.metadata, best.chunks, best.models, best.embeddings, wanted_form)
               END AS changed
        FROM page CROSS JOIN destinations d
            LEFT JOIN members m ON (m.page, m.destination) = (page.id, d.id)
            CROSS JOIN LATERAL (
                SELECT page.metadata IS NOT NULL AND coalesce(d.subsets && page.names, d.subsets IS NULL),
                       d.generation || d.precision) AS facts (belongs, wanted_form)
            LEFT JOIN LATERAL (SELECT * FROM best_version(page.id, d.chunker, d.models, m.chunks)
                               WHERE belongs) best ON true
    ), entered AS (
        INSERT INTO members
        SELECT page, destination, metadata, chunks, models, embeddings, size, form, incomplete
        FROM judged WHERE belongs AND (changed OR incomplete IS DISTINCT FROM was_incomplete)
        ON CONFLICT (page, destination) DO UPDATE SET
            (metadata, chunks, models, embeddings, size, form, incomplete) = ROW (
                excluded.metadata, excluded.chunks, excluded.models, excluded.embeddings,
                excluded.size, excluded.form, excluded.incomplete)
    ), departed AS (
        DELETE FROM members m USING judged j
        WHERE (m.page, m.destination) = (j.page, j.destination) AND belonged AND NOT belongs
    ), counted AS (
        UPDATE streams s SET head = head + news.count
        FROM (SELECT destination, count(*) FROM judged WHERE changed GROUP BY 1) news
        WHERE (s.destination, s.shard) = (news.destination, of_shard)
        RETURNING s.destination, head - news.count AS before)
    INSERT INTO exports
    SELECT destination, of_shard, before + row_number() OVER (PARTITION BY destination ORDER BY mark),
           page, size, chunks IS NULL OR has_takedown, clock_timestamp(), mark
    FROM judged JOIN counted USING (destination) WHERE changed;

    IF FOUND THEN NOTIFY pillar; END IF;
    PERFORM prune(ids);
END $$;
