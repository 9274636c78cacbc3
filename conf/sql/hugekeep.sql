-- Views of hugekeep's status, for members of pg_monitor. Load this as a superuser on the primary:
--     psql -X -v ON_ERROR_STOP=1 -f hugekeep.sql
-- They write nothing, so they work on a standby too, where they tell of the standby's own host.
-- To remove them: DROP SCHEMA hugekeep CASCADE; DROP SERVER hugekeep;

BEGIN;
SET LOCAL search_path = pg_catalog;
SET LOCAL client_min_messages = warning;

CREATE SCHEMA IF NOT EXISTS hugekeep;
DO $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner WHERE nspname = 'hugekeep') THEN
        RAISE 'the schema hugekeep belongs to a role that is no superuser' USING HINT = 'Rename or drop it.';
    END IF;
END $$;
CREATE EXTENSION IF NOT EXISTS file_fdw WITH SCHEMA pg_catalog;
CREATE SERVER IF NOT EXISTS hugekeep FOREIGN DATA WRAPPER file_fdw;

-- Up to these exit codes a command has printed its answer. Any other, as for a missing program, is an error.
-- The quote and the delimiter are bytes that JSON never holds, so each line arrives unchanged.
CREATE FOREIGN TABLE IF NOT EXISTS hugekeep.status_lines (line text) SERVER hugekeep OPTIONS (
    program 'hugekeep status --json; test $? -le 2', format 'csv', quote E'\x01', delimiter E'\x02', encoding 'UTF8');
CREATE FOREIGN TABLE IF NOT EXISTS hugekeep.check_lines (line text) SERVER hugekeep OPTIONS (
    program 'hugekeep check --json; test $? -le 3', format 'csv', quote E'\x01', delimiter E'\x02', encoding 'UTF8');
CREATE FOREIGN TABLE IF NOT EXISTS hugekeep.postmaster (pid integer) SERVER hugekeep OPTIONS (
    program 'head -n 1 postmaster.pid');

-- hugekeep prints ASCII, with \uXXXX for the rest. One character that this database's encoding lacks, in any
-- cluster's path, would fail the whole answer. So only a UTF8 database decodes those escapes, and no database
-- decodes the ones for controls and for the marks that reorder text.
CREATE OR REPLACE FUNCTION hugekeep.read_json(answer text) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog SET standard_conforming_strings = on AS $$
    SELECT regexp_replace(
        replace(answer, '\\', '\u005C'), -- so that each backslash that is left begins an escape
        CASE getdatabaseencoding()
            WHEN 'UTF8' THEN '\\(?=[bfnrt]|u(00[0189]|061C|200[EF]|202[89A-E]|206[6-9]))'
            ELSE '\\(?=[bfnrt]|u(?!005C))'
        END,
        '\\\\', 'g')::json
$$;

CREATE OR REPLACE VIEW hugekeep.pools AS
SELECT pool.*
FROM (SELECT hugekeep.read_json(string_agg(line, '')) AS status FROM hugekeep.status_lines) AS answer,
     json_to_recordset(status -> 'pools') AS pool (
         page_bytes bigint, total bigint, free bigint, reserved bigint, surplus bigint, available bigint,
         needed bigint, idle bigint, on_demand bigint, holders jsonb);

CREATE OR REPLACE VIEW hugekeep.cluster AS
SELECT name, backing, on_huge_pages, mapped_pages, page_table_bytes, huge_pages, segment_bytes, page_bytes, pages,
       next_start_fits, next_start_on_demand, reason_id, reason,
       (fell_back ->> 'time')::timestamptz AS fell_back_time, fell_back ->> 'reason' AS fell_back_reason, next_start
FROM (SELECT hugekeep.read_json(string_agg(line, '')) AS status FROM hugekeep.status_lines) AS answer,
     json_to_recordset(status -> 'clusters') AS cluster (
         name text, pid integer, backing text, on_huge_pages boolean, mapped_pages bigint, page_table_bytes bigint,
         huge_pages text, segment_bytes bigint, page_bytes bigint, pages bigint, next_start_fits boolean,
         next_start_on_demand boolean, reason_id text, reason text, fell_back json, next_start text)
WHERE pid = (SELECT pid FROM hugekeep.postmaster);

-- No rows means that all is well, so a host that could not be looked at is a row too.
CREATE OR REPLACE VIEW hugekeep.findings AS
WITH answer AS (SELECT hugekeep.read_json(string_agg(line, '')) AS verdict FROM hugekeep.check_lines)
SELECT finding.*
FROM answer,
     json_to_recordset(verdict -> 'findings') AS finding (id text, severity text, cluster text, message text, remedy text)
UNION ALL
SELECT 'error', 'unknown', NULL, coalesce(verdict ->> 'error', 'hugekeep check printed nothing'), NULL
FROM answer
WHERE verdict IS NULL OR verdict ->> 'error' IS NOT NULL;

GRANT USAGE ON SCHEMA hugekeep TO pg_monitor;
GRANT EXECUTE ON FUNCTION hugekeep.read_json(text) TO pg_monitor;
GRANT SELECT ON hugekeep.pools, hugekeep.cluster, hugekeep.findings TO pg_monitor;
COMMIT;
