-- Applying inputs to the state. All of it happens in a worker's turn on one shard.

-- Why these embeddings can never belong to the text that they name; or null.
CREATE OR REPLACE FUNCTION misfit(of_page uuid, of_input bigint, of_crawl timestamptz)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN count(DISTINCT c.digest) > 1 THEN
                'two texts have this crawled_at, so the embeddings must come with theirs'
            WHEN min(c.passages) <> min(e.passages) THEN
                format('it has %s passages, but the text of that crawl has %s',
                       min(e.passages), min(c.passages))
        END
        FROM embeddings e JOIN chunks c USING (page, chunker)
        WHERE page = of_page AND e.input = of_input AND e.digest IS NULL
            AND c.crawled_at = of_crawl);
END $$;

CREATE OR REPLACE FUNCTION discard(dropped inputs[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM metadata USING unnest(dropped) i WHERE metadata.page = i.page AND input = i.id;
    DELETE FROM chunks USING unnest(dropped) i WHERE chunks.page = i.page AND input = i.id;
    DELETE FROM embeddings USING unnest(dropped) i WHERE embeddings.page = i.page AND input = i.id;
END $$;

-- Erases all that was crawled up to each page's takedown. Embeddings go with their text, unless they
-- say that they are of a later crawl.
CREATE OR REPLACE FUNCTION erase(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM metadata m USING pages p
    WHERE p.id = ANY (ids) AND m.page = p.id AND m.crawled_at <= p.deleted_at;
    DELETE FROM embeddings e USING pages p
    WHERE p.id = ANY (ids) AND e.page = p.id AND e.version IS NOT NULL AND coalesce(
        (SELECT max(c.crawled_at) FROM chunks c WHERE c.page = p.id AND c.digest = e.digest),
        e.crawled_at) <= p.deleted_at AND NOT (is_dated AND e.crawled_at > p.deleted_at);
    DELETE FROM chunks c USING pages p
    WHERE p.id = ANY (ids) AND c.page = p.id AND c.crawled_at <= p.deleted_at;
    UPDATE pages SET crawled_at = NULL WHERE id = ANY (ids) AND crawled_at <= deleted_at;
    PERFORM erase_set_aside(ids);
END $$;

-- Embeddings that named their text only by its crawl, and came before it or after.
CREATE OR REPLACE FUNCTION bind_embeddings(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH misfits AS (
        DELETE FROM embeddings e
        WHERE page = ANY (ids) AND digest IS NULL AND version IS NOT NULL
            AND misfit(page, input, crawled_at) IS NOT NULL
        RETURNING page, version, misfit(page, input, crawled_at) AS reason)
    INSERT INTO set_aside (arrival, received_at, url, part, reason)
    SELECT arrival_of(version), now(), url, 'embeddings', reason
    FROM (SELECT DISTINCT * FROM misfits) m JOIN pages ON id = page;

    UPDATE embeddings e SET digest = c.digest FROM chunks c
    WHERE e.page = ANY (ids) AND e.digest IS NULL
        AND (c.page, c.chunker, c.crawled_at) = (e.page, e.chunker, e.crawled_at);
END $$;

-- A row from the inbox may be applied after a `put` that came later, and must not outrank it.
CREATE OR REPLACE FUNCTION version_of(arrival bigint, input bigint)
RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT arrival * 1e19 + input';

CREATE OR REPLACE FUNCTION arrival_of(version numeric)
RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT div(version, 1e19)::bigint';

CREATE OR REPLACE FUNCTION latest_before(of_page uuid, its_version numeric)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(
        (SELECT max(crawled_at) FROM metadata WHERE page = of_page AND version < its_version),
        (SELECT max(crawled_at) FROM chunks WHERE page = of_page AND version < its_version));
END $$;

-- Applies inputs of which no two are for one page.
CREATE OR REPLACE FUNCTION apply_round(given inputs[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    timed inputs[];
    outdated inputs[];
    dated bigint[] := ARRAY(SELECT id FROM unnest(given) WHERE crawled_at IS NOT NULL);
    taken_down uuid[];
BEGIN
    -- An input with no time is newer than all that arrived before it, whatever the clocks say.
    -- Embeddings, and metadata with no time, do not make a crawl any younger.
    WITH judged AS (
        SELECT i.page, i.shard, i.url, i.part, i.arrival, at,
               (i.batch, i.shard, i.id, i.page, '', i.part, at, i.arrival, NULL)::inputs AS input,
               i.part IN ('page', 'chunks') OR i.part = 'metadata' AND i.crawled_at IS NOT NULL
                   AS is_crawl,
               coalesce(at <= p.deleted_at OR i.part = 'embeddings' AND i.crawled_at IS NULL
                        AND p.crawled_at IS NULL AND p.deleted_at IS NOT NULL, false) AS is_outdated
        FROM unnest(given) i LEFT JOIN pages p ON p.id = i.page,
            coalesce(i.crawled_at, CASE
                WHEN i.arrival < p.arrival
                THEN greatest(i.received_at, latest_before(i.page, version_of(i.arrival, i.id)))
                ELSE greatest(i.received_at, p.latest + '1 microsecond') END) at
    ), noted AS (
        INSERT INTO pages AS p (id, shard, url, crawled_at, deleted_at, latest, arrival)
        SELECT page, shard, url, CASE WHEN is_crawl THEN at END,
               CASE WHEN part = 'delete' THEN at END, at, arrival
        FROM judged WHERE NOT is_outdated
        ON CONFLICT (id) DO UPDATE SET
            crawled_at = greatest(p.crawled_at, excluded.crawled_at),
            deleted_at = greatest(p.deleted_at, excluded.deleted_at),
            latest = greatest(p.latest, excluded.latest),
            arrival = greatest(p.arrival, excluded.arrival))
    SELECT array_agg(input) FILTER (WHERE NOT is_outdated),
           array_agg(input) FILTER (WHERE is_outdated),
           array_agg(page) FILTER (WHERE part = 'delete')
    INTO timed, outdated, taken_down FROM judged;

    UPDATE metadata m SET version = version_of(i.arrival, i.id), crawled_at = i.crawled_at
    FROM unnest(timed) i WHERE m.page = i.page AND m.input = i.id;
    UPDATE chunks c SET version = version_of(i.arrival, i.id), crawled_at = i.crawled_at
    FROM unnest(timed) i WHERE c.page = i.page AND c.input = i.id;
    UPDATE embeddings e SET version = version_of(i.arrival, i.id), crawled_at = i.crawled_at,
                            is_dated = i.id = ANY (dated)
    FROM unnest(timed) i WHERE e.page = i.page AND e.input = i.id;

    IF outdated IS NOT NULL THEN PERFORM discard(outdated); END IF;
    IF taken_down IS NOT NULL THEN
        UPDATE pages p SET takedown_arrival = greatest(takedown_arrival, i.arrival)
        FROM unnest(given) i WHERE i.part = 'delete' AND p.id = i.page;
        PERFORM erase(taken_down);
    END IF;
    PERFORM bind_embeddings(ARRAY(SELECT page FROM unnest(timed)));
END $$;

-- Takes up to `most` inputs from the front of a lane, in order.
CREATE OR REPLACE FUNCTION dequeue(of_shard integer, lane boolean, most integer)
RETURNS inputs[] LANGUAGE plpgsql AS $$
DECLARE
    entry queue;
    taken inputs[] := '{}';
    its inputs[];
BEGIN
    FOR entry IN SELECT * FROM queue WHERE shard = of_shard AND background = lane
                 ORDER BY position LIMIT most LOOP
        WITH gone AS (
            DELETE FROM inputs WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM inputs
                WHERE batch = entry.batch AND shard = of_shard AND id > entry.done_through
                ORDER BY id LIMIT most - cardinality(taken)))
            RETURNING *)
        SELECT array_agg((batch, shard, id, page, url, part, crawled_at,
                          coalesce(arrival, entry.arrival),
                          coalesce(received_at, entry.received_at))::inputs ORDER BY id)
        INTO its FROM gone;
        taken := taken || its;

        IF cardinality(its) < entry.waiting THEN
            UPDATE queue SET waiting = waiting - cardinality(its),
                             done_through = (its[cardinality(its)]).id
            WHERE (shard, background, position) = (of_shard, lane, entry.position);
        ELSE
            DELETE FROM queue WHERE (shard, background, position) = (of_shard, lane, entry.position);
        END IF;
        EXIT WHEN cardinality(taken) = most;
    END LOOP;
    RETURN taken;
END $$;

-- Consumes inputs, changes the state and queues the exports. Returns how many it consumed.
CREATE OR REPLACE FUNCTION apply(of_shard integer, lane boolean, most integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    taken inputs[] := dequeue(of_shard, lane, most);
    round inputs[];
BEGIN
    IF cardinality(taken) = 0 THEN RETURN 0; END IF;
    FOR round IN
        SELECT array_agg(input) FROM (
            SELECT (batch, shard, id, page, url, part, crawled_at, arrival, received_at)::inputs
                       AS input,
                   row_number() OVER (PARTITION BY page ORDER BY arrival, ordinality) AS number
            FROM unnest(taken) WITH ORDINALITY) numbered
        GROUP BY number ORDER BY number
    LOOP
        PERFORM apply_round(round);
    END LOOP;
    PERFORM review(of_shard, ARRAY(SELECT DISTINCT page FROM unnest(taken)),
                   ARRAY(SELECT page FROM unnest(taken) WHERE part = 'delete'));
    RETURN cardinality(taken);
END $$;
