-- A migration is never edited once it is released; a change is the next file.
CREATE SCHEMA cobble;

-- A dump restored elsewhere names the same objects as its original, and must not delete them.
-- Every poll calls this, and a function in plain SQL would be planned at each call.
CREATE FUNCTION this_database() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database
            WHERE datname = current_database());
END $$;

-- Replaced whenever some rows change, so that a reader knows whether its copy of them is current.
-- A counter would repeat itself after a crash that loses commits.
CREATE FUNCTION new_stamp() RETURNS bigint LANGUAGE sql AS $$ SELECT (random() * 2 ^ 62)::bigint $$;

CREATE TABLE store (
    only_row           boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    schema_version     integer NOT NULL,
    id                 uuid NOT NULL,
    objects            text NOT NULL,
    home               text NOT NULL DEFAULT this_database(),
    lease              interval NOT NULL DEFAULT '60 s',   -- of a writer that falls silent
    grace              interval NOT NULL DEFAULT '10 min', -- before an unused object is deleted
    lost_after         interval NOT NULL DEFAULT '5 min',  -- before a silent node is replaced
    controller_term    bigint NOT NULL DEFAULT 0,
    controller_seen_at timestamptz,
    merger_seen_at     timestamptz,
    merger_problem     text NOT NULL DEFAULT ''
);

-- A table's fragments in order, and then its `seal`, are a manifest of that one table, so both kinds
-- of store share one format and one set of edits. The columns after those repeat what queries need.
CREATE TABLE tables (
    name           text COLLATE "C" PRIMARY KEY,
    revision       bigint NOT NULL DEFAULT 0,
    fragments      integer NOT NULL DEFAULT 0,
    seal           bytea NOT NULL DEFAULT '',
    commit         bigint NOT NULL DEFAULT 0,
    acknowledged   bigint NOT NULL DEFAULT 0, -- the last whose writer did not wait for some node
    partition_bits integer NOT NULL DEFAULT 0,
    split_stamp    bigint NOT NULL DEFAULT 0, -- of its replicas, which a split renumbers
    replicas       integer NOT NULL DEFAULT 0,
    rebuild        uuid,                      -- the intent of a --replace that is running
    staged         bigint NOT NULL DEFAULT 0  -- the version that replicas should fetch for it
);

CREATE TABLE fragments (
    table_name text COLLATE "C" REFERENCES tables,
    number     integer,
    revision   bigint NOT NULL, -- the table's, when this fragment last changed
    bytes      bytea NOT NULL,
    PRIMARY KEY (table_name, number)
);
CREATE INDEX ON fragments (table_name, revision);

CREATE TABLE commits (
    table_name text COLLATE "C" REFERENCES tables,
    number     bigint,
    stamp      bigint NOT NULL,
    made_at    timestamptz NOT NULL,
    PRIMARY KEY (table_name, number)
);
CREATE INDEX ON commits (made_at);

-- Lets a writer whose connection broke learn whether its update was made.
CREATE TABLE updates (
    id      uuid PRIMARY KEY,
    commit  bigint NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON updates (made_at);

-- Orders the retiring of objects against the start of readers, without trusting a clock.
CREATE SEQUENCE ticks;

CREATE TABLE intents (
    id         uuid PRIMARY KEY,
    renewed_at timestamptz NOT NULL DEFAULT now(),
    pin        bigint -- a reader's: keeps every object that was retired after this tick
);

CREATE TABLE merges (
    name   text PRIMARY KEY,
    intent uuid NOT NULL REFERENCES intents ON DELETE CASCADE -- that is doing it
);
CREATE INDEX ON merges (intent);

-- An object belongs to an intent, then to a table (both columns null), and is then retired for good.
CREATE TABLE objects (
    id           uuid PRIMARY KEY,
    intent       uuid,
    retired      bigint,
    delete_after timestamptz,
    abandoned_at timestamptz -- if it never became a table's
);
CREATE INDEX ON objects (intent) WHERE intent IS NOT NULL;
CREATE INDEX ON objects (delete_after) WHERE retired IS NOT NULL;

CREATE TABLE nodes (
    id            uuid PRIMARY KEY,
    address       text NOT NULL,
    zone          text NOT NULL,
    seen_at       timestamptz NOT NULL,
    stopped       boolean NOT NULL DEFAULT false, -- by its own word
    found_silent  boolean NOT NULL DEFAULT false, -- by the controller's, which outlasts a restart
    draining      boolean NOT NULL DEFAULT false,
    fetched_bytes bigint NOT NULL DEFAULT 0,
    counts        bigint[] NOT NULL DEFAULT '{}', -- struct cobble_node_counts, for the status page
    problem       text NOT NULL DEFAULT '',
    stamp         bigint NOT NULL DEFAULT 0       -- of what it has reported of its replicas
);

-- The stamp of what the controller has decided of a node's replicas. It has a row of its own so
-- that neither a heartbeat nor the controller waits for the other.
CREATE TABLE assignments (
    node  uuid PRIMARY KEY REFERENCES nodes ON DELETE CASCADE,
    stamp bigint NOT NULL DEFAULT new_stamp()
);

-- The controller decides which rows exist and which are leaving; the node reports the rest.
CREATE TABLE replicas (
    table_name text COLLATE "C" REFERENCES tables,
    partition  integer,
    node       uuid REFERENCES nodes ON DELETE CASCADE,
    leaving    boolean NOT NULL DEFAULT false,
    serves     boolean NOT NULL DEFAULT false,
    staged     bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (table_name, partition, node)
);
CREATE INDEX ON replicas (node, table_name);

CREATE TABLE progress (
    node       uuid REFERENCES nodes ON DELETE CASCADE,
    table_name text COLLATE "C" REFERENCES tables,
    commit     bigint NOT NULL,
    PRIMARY KEY (node, table_name)
);
