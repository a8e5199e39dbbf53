-- Admit a launch in the same transaction as the service's own write, then book what it cost.
-- Any driver can do this; psql's \gset and \if stand in for the service's variables and branches.
--
--   psql "$PGPERIMETER_DATABASE_URL" -f examples/own_transaction.sql
--
-- The tenant acme must exist.
\set ON_ERROR_STOP on

CREATE TEMPORARY TABLE summaries (run_id uuid PRIMARY KEY, document text NOT NULL, summary text);

BEGIN;
SELECT
    admitted,
    run_id,
    detail ->> 'message' AS message
FROM perimeter.admit('acme', 'u1', agent_id => 'summariser', max_cost => 0.05)
\gset
\if :admitted
INSERT INTO summaries (run_id, document) VALUES (:'run_id', 'contract.pdf');
\endif
-- Commit a refusal too, or its record is lost. Commit before calling a model: the tenant is locked until then.
COMMIT;

\if :admitted
-- The model is called here. Its result and its cost are then saved together.
BEGIN;
UPDATE summaries SET summary = 'Twelve months, renewing.'
WHERE run_id = :'run_id';
SELECT perimeter.finish('acme', :'run_id', 'succeeded', cost => 0.0125);
COMMIT;
SELECT
    document,
    summary
FROM summaries;
\else
\echo Refused: :message
\endif
