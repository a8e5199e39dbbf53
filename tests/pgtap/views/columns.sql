-- The views keep the columns of the contract, and show no secret.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT is(
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = ('perimeter.' || view)::regclass AND attnum BETWEEN 1 AND cardinality(columns) ORDER BY attnum),
    columns, view || ' begins with its promised columns'
)
FROM (VALUES
    ('decision', '{admitted,run_id,reason,retry_after,held,replayed,detail}'::text[]),
    ('claimed_run', '{tenant_id,run_id,user_id,agent_id,held,payload}'),
    ('runs', '{tenant_id,run_id,user_id,agent_id,admitted,status,reason,held,cost}'),
    ('ledger', '{tenant_id,run_id,amount,booked_at}'),
    ('circuits', '{tenant_id,spend,launches,open_until}'),
    ('budgets', '{tenant_id,name,subject,amount,spent,held,remaining,resets_at}'),
    ('audit', '{tenant_id,seq,at,type,actor,data,body,hash}')
) AS promised (view, columns);

SELECT is_empty($$
    SELECT attrelid::regclass, attname FROM pg_attribute INNER JOIN pg_class AS c ON attrelid = c.oid
    WHERE relnamespace IN ('perimeter'::regnamespace, 'perimeter_private'::regnamespace) AND relkind IN ('r', 'v')
        AND attname IN ('payload', 'key_hash', 'secret') AND has_column_privilege('perimeter_operator', attrelid, attnum, 'SELECT')
$$, 'no role can read a payload, a key''s hash or a secret');

SELECT * FROM finish();
ROLLBACK;
