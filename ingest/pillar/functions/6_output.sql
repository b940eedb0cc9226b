-- Reading the streams of exports, and pages for reprocessing.

CREATE OR REPLACE FUNCTION unix_us(at timestamptz) RETURNS bigint LANGUAGE sql IMMUTABLE
AS 'SELECT (extract(epoch FROM at) * 1000000)::bigint';

-- What a destination should have of a page; nulls if nothing. Each body of embeddings follows its
-- size, in four bytes with the highest first.
CREATE OR REPLACE FUNCTION contents(of_destination uuid, of_page uuid)
RETURNS TABLE (url text, fields text, chunks bytea, embeddings bytea) LANGUAGE sql STABLE AS $$
    SELECT p.url,
           (SELECT fields FROM metadata WHERE page = p.id AND input = m.metadata),
           (SELECT body FROM chunks WHERE page = p.id AND input = m.chunks),
           (SELECT string_agg(int4send(octet_length(body)) || body, '')
            FROM unnest(m.models, m.embeddings) AS its (model, input)
                JOIN embeddings e USING (model, input)
            WHERE e.page = p.id)
    FROM pages p LEFT JOIN members m ON m.page = p.id AND m.destination = of_destination
    WHERE p.id = of_page
$$;

-- For each of a destination's streams here, given its reader's position in every shard: the mark at
-- that position, or null if the stream does not reach it; and what waits after it.
CREATE OR REPLACE FUNCTION survey(of_destination uuid, positions bigint[])
RETURNS TABLE (shard integer, head bigint, head_mark bigint, delivered bigint, mark bigint,
               size bigint, age_ms bigint, is_attended boolean)
LANGUAGE sql STABLE AS $$
    SELECT s.shard, s.head,
           coalesce((SELECT e.mark FROM exports e WHERE
               (e.destination, e.shard, e.position) = (s.destination, s.shard, s.head)), delivered_mark),
           s.delivered,
           CASE WHEN place = s.delivered THEN delivered_mark ELSE (
               SELECT e.mark FROM exports e
               WHERE (e.destination, e.shard, e.position) = (s.destination, s.shard, place)) END,
           next.size::bigint, (extract(epoch FROM now() - next.oldest) * 1000)::bigint,
           is_attended(s)
    FROM streams s, coalesce(positions[s.shard + 1], s.delivered) place, LATERAL (
        SELECT sum(size) AS size, least(min(queued_at), now()) AS oldest FROM exports e
        WHERE (e.destination, e.shard) = (s.destination, s.shard)
            AND e.position BETWEEN place + 1 AND place + 1000) next
    WHERE s.destination = of_destination
$$;

-- Trims streams up to their reader's positions. A null leaves one as it is. Workers wait only for
-- a reader that `stays`.
CREATE OR REPLACE FUNCTION acknowledge(of_destination uuid, positions bigint[], stays boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stream streams;
    place bigint;
BEGIN
    FOR stream IN SELECT * FROM streams WHERE destination = of_destination ORDER BY shard
                  FOR UPDATE LOOP
        place := positions[stream.shard + 1];
        IF place > stream.delivered AND place <= stream.head THEN
            WITH gone AS (
                DELETE FROM exports WHERE (destination, shard) = (of_destination, stream.shard)
                    AND position BETWEEN stream.delivered + 1 AND place
                RETURNING position, mark)
            SELECT place, mark INTO stream.delivered, stream.delivered_mark
            FROM gone WHERE position = place;
            NOTIFY pillar;
        END IF;
        UPDATE streams
        SET delivered = stream.delivered, delivered_mark = stream.delivered_mark,
            seen_at = CASE WHEN stays THEN now() ELSE seen_at END
        WHERE (destination, shard) = (of_destination, stream.shard);
    END LOOP;
END $$;

-- Live inputs that no worker has applied.
CREATE OR REPLACE FUNCTION backlog() RETURNS TABLE (inputs bigint, age_ms bigint)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(waiting), 0)::bigint,
           (extract(epoch FROM now() - least(min(received_at), now())) * 1000)::bigint
    FROM (SELECT waiting, received_at FROM queue WHERE NOT background
          UNION ALL SELECT 1, received_at FROM inbox) both_queues
$$;

-- A page's newest text by `source`, if it has not been made into `model`; or, if that is '', cut
-- by `target`. Results that are still queued count as made.
CREATE OR REPLACE FUNCTION unprocessed(of_page uuid, source text, target text, of_model text)
RETURNS SETOF chunks LANGUAGE sql STABLE AS $$
    SELECT * FROM (
        SELECT * FROM chunks WHERE page = of_page AND chunker = source AND version IS NOT NULL
        ORDER BY crawled_at DESC, version DESC LIMIT 1) c
    WHERE CASE WHEN of_model <> ''
        THEN passages > 0 AND NOT EXISTS (
            SELECT FROM embeddings WHERE page = of_page AND digest = c.digest AND model = of_model)
        ELSE NOT EXISTS (
            SELECT FROM chunks made WHERE made.page = of_page AND made.chunker = target
                AND ((made.crawled_at, made.version) < (c.crawled_at, c.version)) IS NOT TRUE)
    END
$$;
