-- What an operator may define. These run in the home database, after begin_change().

CREATE OR REPLACE FUNCTION define_subset(its_name text, condition text, max_age_ms bigint, age_of text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    advice constant text := 'it is a condition in SQL/JSON path, such as ''$.rank >= 0.8 && $.lang == "en"''';
BEGIN
    BEGIN
        PERFORM jsonb_path_match_tz('{}', condition::jsonpath);
    EXCEPTION WHEN OTHERS THEN
        RAISE '--where: %; %', SQLERRM, advice;
    END;
    IF age_of IS NOT NULL AND max_age_ms IS NULL THEN RAISE '--age-of needs --max-age'; END IF;
    DELETE FROM subsets WHERE name = its_name;
    INSERT INTO subsets VALUES (its_name, condition::jsonpath, max_age_ms * interval '1 ms', age_of);
END $$;

CREATE OR REPLACE FUNCTION remove_subset(its_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM subsets WHERE name = its_name;
    IF NOT FOUND THEN RAISE 'there is no subset "%"', its_name; END IF;
END $$;

-- Readers of a table expect embeddings, and most Pillars have one model.
CREATE OR REPLACE FUNCTION default_models() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    known text[] := ARRAY(SELECT name FROM models EXCEPT SELECT name FROM retired WHERE kind = 'model'
                          ORDER BY name);
BEGIN
    IF cardinality(known) > 1 THEN
        RAISE 'there are several models, so name those wanted with --model: %',
            array_to_string(known, ', ');
    END IF;
    RETURN ARRAY[coalesce(known[1], 'default')];
END $$;

-- A destination that took "default" unasked would let in the puts that forget their chunker.
CREATE OR REPLACE FUNCTION default_chunker() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    known text[] := known_chunkers();
BEGIN
    IF known = '{}' OR 'default' = ANY (known) THEN RETURN 'default'; END IF;
    IF cardinality(known) > 1 THEN
        RAISE 'there are several chunkers, so name one with `cobble pillar destinations --chunker`: %',
            array_to_string(known, ', ');
    END IF;
    RETURN known[1];
END $$;

-- A null leaves that setting as it is. Lists have commas between; '' is every page, or no model.
CREATE OR REPLACE FUNCTION define_destination(its_name text, its_kind text, its_subsets text,
    its_chunker text, its_models text, its_precision text, afresh boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known text[] := ARRAY(SELECT name FROM models ORDER BY name);
BEGIN
    IF NOT EXISTS (SELECT FROM destinations WHERE name = its_name) THEN
        INSERT INTO destinations (name, kind, chunker, models, precision)
        VALUES (its_name, coalesce(its_kind, 'table'), coalesce(its_chunker, default_chunker()),
                '{}', 'f32');
        IF its_models IS NULL AND its_kind IS DISTINCT FROM 'index' THEN
            its_models := array_to_string(default_models(), ',');
        END IF;
    END IF;
    -- A slip here would take the embeddings from every page that is being read.
    IF its_models <> '' AND NOT known && string_to_array(its_models, ',')
        AND known && (SELECT models FROM destinations WHERE name = its_name) THEN
        RAISE 'no page has embeddings of "%", so destination "%" would lose all of its own; Pillar has: %',
            its_models, its_name, array_to_string(known, ', ');
    END IF;
    -- And one here would keep every page's text as it is, while its metadata moved on.
    IF its_chunker NOT IN (TABLE chunkers)
        AND (SELECT chunker FROM destinations WHERE name = its_name) IN (TABLE chunkers) THEN
        RAISE 'no page has passages by chunker "%", so destination "%" would get no new text; Pillar has: %',
            its_chunker, its_name, (SELECT string_agg(name, ', ' ORDER BY name) FROM chunkers);
    END IF;
    UPDATE destinations SET
        subsets = CASE WHEN its_subsets IS NULL THEN subsets
                       ELSE string_to_array(nullif(its_subsets, ''), ',') END,
        chunker = coalesce(its_chunker, chunker),
        models = CASE WHEN its_models IS NULL THEN models
                      ELSE ARRAY(SELECT DISTINCT string_to_table(its_models, ',') ORDER BY 1) END,
        precision = coalesce(its_precision, precision),
        generation = CASE WHEN afresh THEN number_after(generation) ELSE generation END
    WHERE name = its_name AND kind = coalesce(its_kind, kind);
    IF NOT FOUND THEN
        RAISE 'destination "%" is of another kind; remove it, or choose another name', its_name;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION remove_destination(its_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM destinations WHERE name = its_name;
    IF NOT FOUND THEN RAISE 'there is no destination "%"', its_name; END IF;
END $$;

CREATE OR REPLACE FUNCTION retire(its_kind text, its_name text, cancel boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF its_name IS NULL THEN RETURN; END IF;
    IF (its_kind, its_name) NOT IN (SELECT 'model', name FROM models
                                    UNION ALL SELECT 'chunker', name FROM chunkers) THEN
        RAISE 'there is no % "%"', its_kind, its_name;
    END IF;
    DELETE FROM retired WHERE (kind, name) = (its_kind, its_name);
    IF NOT cancel THEN INSERT INTO retired VALUES (its_kind, its_name, next_arrival()); END IF;
END $$;

-- Whatever was changed, the definitions must still fit together.
CREATE OR REPLACE FUNCTION check_definitions() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    fault text;
BEGIN
    SELECT format('destination "%s" takes subset "%s", which would not exist', name, subset)
    FROM destinations, unnest(subsets) subset WHERE subset NOT IN (SELECT name FROM subsets)
    UNION ALL
    SELECT format('destination "%s" takes %s "%s", which would be retired', d.name, r.kind, r.name)
    FROM destinations d, retired r
    WHERE r.name = ANY (CASE r.kind WHEN 'model' THEN models ELSE ARRAY[chunker] END)
    UNION ALL
    SELECT format('destination "%s" is over the limit of 16 models', name)
    FROM destinations WHERE cardinality(models) > 16
    INTO fault;
    IF FOUND THEN RAISE '%', fault; END IF;
END $$;
