-- Taking input in. pillar.put() and pillar.take_down() are for users; docs/pillar.md has them.

CREATE OR REPLACE FUNCTION put(page text, part text DEFAULT 'page', model text DEFAULT 'default',
                               chunker text DEFAULT 'default')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pillar, pg_temp AS $$
BEGIN
    IF (SELECT database FROM settings) > 0 THEN
        RAISE 'this database holds only some shards; call this in Pillar''s home database';
    ELSIF part NOT IN ('page', 'metadata', 'chunks', 'embeddings') THEN
        RAISE 'the part is page, metadata, chunks or embeddings, not "%"', part;
    ELSIF octet_length(page) > 400 << 20 THEN
        RAISE 'the page is over the limit of 400 MiB of JSON';
    END IF;
    INSERT INTO inbox (arrival, part, model, chunker, body)
    VALUES (next_arrival(), part, model, chunker, page);
    NOTIFY pillar;
END $$;

CREATE OR REPLACE FUNCTION put(page json, part text DEFAULT 'page', model text DEFAULT 'default',
                               chunker text DEFAULT 'default')
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pillar, pg_temp
AS 'SELECT put(page::text, part, model, chunker)';

CREATE OR REPLACE FUNCTION put(page jsonb, part text DEFAULT 'page', model text DEFAULT 'default',
                               chunker text DEFAULT 'default')
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pillar, pg_temp
AS 'SELECT put(page::text, part, model, chunker)';

CREATE OR REPLACE FUNCTION take_down(url text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pillar, pg_temp
AS $$ SELECT put(json_build_object('url', url, 'delete', true)) $$;

-- Counts up, but never to a number that was used before the database was restored from an older
-- copy: the other databases may still remember that one.
CREATE OR REPLACE FUNCTION number_after(last bigint) RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT greatest(last + 1, (extract(epoch FROM now()) * 1000000)::bigint)';

-- The home's numbers order the inputs of every database. The lock keeps one writer from setting
-- the sequence back under another. A caller's transaction may be long, so the block is rolled back,
-- which frees the lock and leaves the sequence as it is.
CREATE OR REPLACE FUNCTION next_arrival() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    arrival bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('pillar.arrivals', 0));
    arrival := setval('arrivals', number_after(nextval('arrivals')));
    RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
    RETURN arrival;
END $$;

-- Marks the oldest rows of the inbox, unless some still are, and says whether any now are. A claim
-- never changes, so whoever finishes it gives each database the same rows.
CREATE OR REPLACE FUNCTION claim_inbox() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    last bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM inbox) THEN RETURN false; END IF;
    SELECT claim INTO last FROM forwarding FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN RETURN false; END IF;
    IF EXISTS (SELECT FROM inbox WHERE claim IS NOT NULL) THEN RETURN true; END IF;
    UPDATE inbox SET claim = number_after(last) WHERE arrival = ANY (ARRAY(
        SELECT arrival FROM (
            SELECT arrival, sum(size) OVER (ORDER BY arrival) - size AS before
            FROM (SELECT arrival, octet_length(body) AS size FROM inbox ORDER BY 1 LIMIT 1000) oldest
        ) sized WHERE before < 16 << 20));
    RETURN FOUND;
END $$;

-- Erases what was set aside of these pages, if their takedowns cover it.
CREATE OR REPLACE FUNCTION erase_set_aside(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('pillar.set_aside', 0));
    DELETE FROM set_aside s USING pages p
    WHERE p.id = ANY (ids) AND s.url = p.url
        AND (s.arrival <= p.takedown_arrival OR s.crawled_at <= p.deleted_at);
END $$;

-- After a row of the inbox has been set aside. That is outside any turn, so without the lock it and
-- a takedown that is being applied could each miss the other.
CREATE OR REPLACE FUNCTION erase_if_taken_down(page uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('pillar.set_aside', 0));
    PERFORM erase_set_aside(ARRAY[page]);
END $$;

CREATE OR REPLACE FUNCTION register_model(model text, its_dimension integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known integer;
BEGIN
    INSERT INTO models VALUES (model, its_dimension) ON CONFLICT DO NOTHING;
    SELECT dimension INTO known FROM models WHERE name = model;
    IF known <> its_dimension THEN
        RAISE 'the embeddings have % dimensions, but model "%" has %', its_dimension, model, known;
    END IF;
END $$;

-- Why no more may be put of this model or chunker; or null.
CREATE OR REPLACE FUNCTION retirement_fault(its_kind text, its_name text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('%1$s "%2$s" is retired; name another with --%1$s, or use it again after '
                  '`cobble pillar prune --cancel --%1$s %2$s`', kind, name)
    FROM retired WHERE (kind, name) = (its_kind, its_name)
$$;

CREATE OR REPLACE FUNCTION known_chunkers() RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT name FROM chunkers UNION SELECT chunker FROM destinations
                 EXCEPT SELECT name FROM retired WHERE kind = 'chunker' ORDER BY 1)
$$;

-- Why passages may not be put by this chunker; or null. Under a misspelt or forgotten name they would
-- reach no reader, though their page's metadata would. A Pillar that knows no name yet takes any.
CREATE OR REPLACE FUNCTION chunker_fault(given text, may_be_new boolean)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(retirement_fault('chunker', given), CASE
        WHEN NOT (may_be_new OR known = '{}' OR given = ANY (known))
        THEN format('there is no chunker "%s"; name one with --chunker, or begin one with '
                    '`cobble pillar put --new-chunker`; Pillar has: %s',
                    given, array_to_string(known, ', ')) END)
    FROM known_chunkers() known
$$;

-- The last thing that a writer does before it commits. `counts` has a number for every shard.
CREATE OR REPLACE FUNCTION enqueue(batch bigint, counts bigint[], background boolean, arrival bigint,
                                   received_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    place bigint;
BEGIN
    FOR number IN 0 .. cardinality(counts) - 1 LOOP
        CONTINUE WHEN counts[number + 1] = 0;
        UPDATE shards SET head = head + 1 WHERE shard = number RETURNING head INTO STRICT place;
        INSERT INTO queue
        VALUES (number, background, place, batch, arrival, received_at, counts[number + 1]);
    END LOOP;
    NOTIFY pillar;
END $$;
