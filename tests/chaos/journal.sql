-- Triggers that note, in the writer's own transaction, what the judge must know. So a commit whose
-- writer never learns its fate is known all the same.
CREATE SCHEMA chaos;

CREATE TABLE chaos.journal (
    id       bigserial PRIMARY KEY,
    kind     text NOT NULL,
    who      text NOT NULL DEFAULT current_setting('application_name'),
    name     text,
    state    bytea,
    export   bigint[],
    is_taken boolean NOT NULL DEFAULT false
);

CREATE VIEW chaos.manifests AS
SELECT name, string_agg(bytes, '' ORDER BY number) || seal AS state
FROM cobble.tables JOIN cobble.fragments ON table_name = name GROUP BY name;

CREATE FUNCTION chaos.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_ARGV[0] = 'table' THEN
        INSERT INTO chaos.journal (kind, name, state)
        SELECT 'table', name, state FROM chaos.manifests WHERE name = NEW.name;
    ELSIF TG_ARGV[0] = 'export' THEN
        INSERT INTO chaos.journal (kind, name, export)
        SELECT 'export', url, ARRAY[NEW.shard, NEW.position,
                                    extract(epoch FROM greatest(crawled_at, deleted_at)),
                                    NEW.has_left::integer]
        FROM pillar.pages WHERE id = NEW.page;
    ELSE
        INSERT INTO chaos.journal (kind) VALUES (TG_ARGV[0]);
    END IF;
    RETURN NULL;
END $$;

-- Deferred, so that all the fragments are there.
CREATE CONSTRAINT TRIGGER changed AFTER UPDATE ON cobble.tables INITIALLY DEFERRED FOR EACH ROW
WHEN ((OLD.commit, OLD.rebuild) IS DISTINCT FROM (NEW.commit, NEW.rebuild))
EXECUTE FUNCTION chaos.note('table');

CREATE TRIGGER exported AFTER INSERT ON pillar.exports FOR EACH ROW
EXECUTE FUNCTION chaos.note('export');

-- Whoever holds this lock stops writers in the middle of their COMMIT.
CREATE FUNCTION chaos.await_lock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1);
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER committing AFTER UPDATE ON cobble.tables INITIALLY DEFERRED FOR EACH ROW
WHEN (OLD.commit <> NEW.commit) EXECUTE FUNCTION chaos.await_lock();

-- These only show that the run was not idle.

CREATE TRIGGER merged AFTER UPDATE ON cobble.tables FOR EACH ROW
WHEN (current_setting('application_name') = 'merger' AND OLD.rebuild IS NOT DISTINCT FROM NEW.rebuild)
EXECUTE FUNCTION chaos.note('merge');

CREATE TRIGGER moved AFTER DELETE ON cobble.replicas FOR EACH ROW
WHEN (current_setting('application_name') = 'controller' AND OLD.leaving)
EXECUTE FUNCTION chaos.note('move');
