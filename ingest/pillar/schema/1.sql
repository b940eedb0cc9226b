-- A migration is never edited once it is released; a change is the next file. Functions are not
-- migrated: those in ../functions are replaced whenever the schema's version rises.
CREATE SCHEMA pillar;

-- Every database of a Pillar has all these tables. Database 0 is its home.
CREATE TABLE settings (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    schema_version integer NOT NULL,
    id             uuid NOT NULL,
    database       integer NOT NULL,
    shard_bits     integer NOT NULL,
    other_urls     text[] NOT NULL,            -- in the home database
    revision       bigint NOT NULL DEFAULT 0,  -- of the definitions
    keep           integer NOT NULL DEFAULT 2, -- versions of a page, for each chunker
    is_whole       boolean NOT NULL DEFAULT false -- in the home: the others have been made too
);

-- Definitions. They are changed in the home database, and copied to the others.

CREATE TABLE subsets (
    name      text COLLATE "C" PRIMARY KEY,
    condition jsonpath,
    max_age   interval,
    age_of    text -- a field of the metadata; otherwise the age is that of the crawl
);

CREATE TABLE destinations (
    id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name       text COLLATE "C" NOT NULL UNIQUE,
    kind       text NOT NULL CHECK (kind IN ('table', 'index')),
    subsets    text[], -- null for every page
    chunker    text NOT NULL,
    models     text[] NOT NULL,
    precision  text NOT NULL,
    generation bigint NOT NULL DEFAULT 0 -- rises to export everything again
);

CREATE TABLE retired (
    kind    text CHECK (kind IN ('model', 'chunker')),
    name    text COLLATE "C",
    arrival bigint NOT NULL, -- only inputs that came before this are erased
    PRIMARY KEY (kind, name)
);

CREATE TABLE models ( -- in the home database
    name      text COLLATE "C" PRIMARY KEY,
    dimension integer NOT NULL
);

CREATE TABLE chunkers ( -- in the home database: those that passages have been put by
    name text COLLATE "C" PRIMARY KEY
);

-- Input

CREATE SEQUENCE arrivals; -- for next_arrival()
CREATE SEQUENCE input_ids INCREMENT 4096; -- each value reserves that many

-- What pillar.put() was given, until a worker has parsed it and passed it to its shard.
CREATE TABLE inbox (
    arrival     bigint PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    part        text NOT NULL,
    model       text NOT NULL,
    chunker     text NOT NULL,
    body        text NOT NULL,
    claim       bigint
);
CREATE INDEX ON inbox (claim) WHERE claim IS NOT NULL;
ALTER TABLE inbox ALTER body SET STORAGE EXTERNAL;

-- The inbox moves a claim at a time, and each database remembers the last that it took.
CREATE TABLE forwarding (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    claim    bigint NOT NULL DEFAULT 0
);
INSERT INTO forwarding DEFAULT VALUES;

-- A writer takes its position here, and holds the row until it commits. So positions become
-- visible in order.
CREATE TABLE shards (
    shard integer PRIMARY KEY,
    head  bigint NOT NULL DEFAULT 0
);

-- One transaction's inputs for one shard.
CREATE TABLE queue (
    shard       integer,
    background  boolean,
    position    bigint,
    batch       bigint NOT NULL,
    arrival     bigint NOT NULL,
    received_at timestamptz NOT NULL,
    waiting     bigint NOT NULL,
    done_through bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (shard, background, position)
);

CREATE TABLE inputs (
    batch       bigint,
    shard       integer,
    id          bigint,
    page        uuid NOT NULL,
    url         text NOT NULL,
    part        text NOT NULL,
    crawled_at  timestamptz,
    arrival     bigint, -- these two, if they are not the queue's
    received_at timestamptz,
    PRIMARY KEY (batch, shard, id)
);

CREATE TABLE set_aside (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    arrival     bigint NOT NULL,
    received_at timestamptz NOT NULL,
    url         text,        -- these two, if they could be read
    crawled_at  timestamptz,
    part        text NOT NULL,
    reason      text NOT NULL,
    model       text, -- these three, if it is a row that pillar.put() was given
    chunker     text,
    body        text
);
CREATE INDEX ON set_aside USING hash (url);

-- State

-- A worker holds its shard's row while it changes anything below.
CREATE TABLE turns (
    shard       integer PRIMARY KEY,
    sweep_after uuid, -- pages after this have not been held against the present definitions
    mark        bigint NOT NULL DEFAULT 0 -- the last that review() gave out
);

CREATE TABLE pages (
    id         uuid PRIMARY KEY, -- the start of the URL's SHA-256
    shard      integer NOT NULL,
    url        text NOT NULL,
    crawled_at timestamptz,
    deleted_at timestamptz,
    latest     timestamptz NOT NULL, -- of any input
    arrival    bigint NOT NULL,
    review_at  timestamptz,          -- when it next ages out of a subset
    takedown_arrival bigint, -- of the last takedown to arrive
    takedown_mark    bigint  -- of the exports of the last to be applied
);
CREATE INDEX ON pages (shard, id);
CREATE INDEX ON pages (shard, review_at) WHERE review_at IS NOT NULL;
CREATE INDEX ON pages (id) WHERE deleted_at IS NOT NULL;

-- The three families. A writer stores each payload here, once, and it counts from when a worker
-- gives it a version, which rises with its arrival. A body is a page record with only that part.
CREATE TABLE metadata (
    page       uuid,
    input      bigint,
    version    numeric,
    crawled_at timestamptz,
    fields     text NOT NULL,
    PRIMARY KEY (page, input)
) WITH (fillfactor = 50);

CREATE TABLE chunks (
    page       uuid,
    input      bigint,
    version    numeric,
    crawled_at timestamptz,
    chunker    text COLLATE "C" NOT NULL,
    passages   integer NOT NULL,
    digest     uuid NOT NULL, -- of the passages' text
    body       bytea NOT NULL,
    PRIMARY KEY (page, input)
) WITH (fillfactor = 50);

-- Embeddings belong to a text, not to a time, so they cannot be served with another.
CREATE TABLE embeddings (
    page       uuid,
    input      bigint,
    version    numeric,
    crawled_at timestamptz,
    chunker    text COLLATE "C" NOT NULL,
    passages   integer NOT NULL,
    digest     uuid, -- null until the chunks of its crawl have come
    model      text COLLATE "C",
    is_dated   boolean NOT NULL DEFAULT false, -- crawled_at came with them, and is not their arrival
    body       bytea NOT NULL,
    PRIMARY KEY (page, input, model)
) WITH (fillfactor = 50);

-- Compressing would take longer than all the rest of a put.
ALTER TABLE chunks ALTER body SET STORAGE EXTERNAL;
ALTER TABLE embeddings ALTER body SET STORAGE EXTERNAL;

-- Output

-- The pages in each destination's subsets, and the inputs that make up what it should have of each.
CREATE TABLE members (
    page        uuid,
    destination uuid,
    metadata    bigint NOT NULL,
    chunks      bigint, -- null while there is nothing fit to export
    models      text[] NOT NULL,
    embeddings  bigint[] NOT NULL,
    size        bigint NOT NULL, -- of all that contents() gives
    form        text NOT NULL, -- the destination's generation and precision
    incomplete  boolean NOT NULL, -- it lacks a model, or a later crawl is waiting for its parts
    PRIMARY KEY (page, destination)
);
CREATE INDEX ON members (destination) WHERE incomplete;

CREATE TABLE streams (
    destination    uuid,
    shard          integer,
    head           bigint NOT NULL DEFAULT 0,
    delivered      bigint NOT NULL DEFAULT 0, -- and trimmed
    delivered_mark bigint NOT NULL DEFAULT 0,
    seen_at        timestamptz, -- a reader that keeps running
    PRIMARY KEY (destination, shard)
);

-- A row says only that the page has changed; its reader takes what `members` says by then.
CREATE TABLE exports (
    destination uuid,
    shard       integer,
    position    bigint,
    page        uuid NOT NULL,
    size        bigint NOT NULL,  -- of its contents() when this was queued
    has_left    boolean NOT NULL, -- or had a takedown; it may be there now all the same
    queued_at   timestamptz NOT NULL,
    mark        bigint NOT NULL,  -- rises with the position, but is not reused after a restore
    PRIMARY KEY (destination, shard, position)
);
CREATE INDEX ON exports (destination, page) WHERE has_left;
