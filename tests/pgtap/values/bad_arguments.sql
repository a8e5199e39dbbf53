-- A bad argument raises 22023 with a message that names it, and changes nothing.
BEGIN;
\ir ../helpers.psql
SELECT plan(141);

SELECT perimeter.create_tenant('tap_acme');
SELECT pg_temp.start() AS run \gset
SELECT pg_temp.sealed() AS events \gset

CREATE TEMP TABLE bad (kind, value) AS VALUES
    ('id', 'NULL'), ('id', $$''$$), ('id', $$repeat('x', 256)$$), ('id', $$repeat('é', 128)$$), ('id', $$repeat('x', 10240)$$),
    ('id', $$E'a\nb'$$), ('id', 'chr(127)'), ('id', 'chr(133)'),
    ('optional id', $$''$$), ('optional id', $$repeat('x', 256)$$), ('optional id', $$E'\t'$$),
    ('money', '-7'), ('money', '-1e-12'), ('money', $$'NaN'$$), ('money', $$'Infinity'$$), ('money', $$'-Infinity'$$),
    ('size', '-1'), ('given', 'NULL'), ('count', '0'), ('count', '1001'), ('count', 'NULL'),
    ('choice', 'NULL'), ('choice', $$'other'$$),
    ('status', $$'expired'$$), ('status', $$'circuit_open'$$), ('status', $$'queued'$$), ('status', $$'running'$$),
    ('reason', 'NULL'), ('reason', $$'  '$$), ('reason', $$repeat('x', 1001)$$),
    ('zone', 'NULL'), ('zone', $$'Mars/Olympus'$$), ('zone', $$'UTC+3'$$), ('zone', $$'CET'$$),
    ('fractions', $$'{0}'$$), ('fractions', $$'{80}'$$), ('fractions', $$'{NaN}'$$), ('fractions', $$'{0.5,NULL}'$$),
    ('fractions', $$array_fill(0.5, '{21}')$$),
    ('time', 'NULL'), ('time', $$'infinity'$$);

SELECT pg_temp.rejects('SELECT perimeter.' || replace(format(call, value), 'RUN', quote_literal(:'run')), argument)
FROM (VALUES
    ('tenant_id', '{id}'::text[], $$create_tenant(%s)$$),
    ('tenant_id', '{id}', $$admit(%s, 'ann')$$),
    ('user_id', '{id}', $$admit('tap_acme', %s)$$),
    ('agent_id', '{optional id}', $$admit('tap_acme', 'ann', %s)$$),
    ('idempotency_key', '{optional id}', $$admit('tap_acme', 'ann', idempotency_key => %s)$$),
    ('body_bytes', '{size}', $$admit('tap_acme', 'ann', body_bytes => %s)$$),
    ('max_body_bytes', '{size}', $$admit('tap_acme', 'ann', max_body_bytes => %s)$$),
    ('max_cost', '{money}', $$admit('tap_acme', 'ann', max_cost => %s)$$),
    ('max_runs', '{count}', $$claim('tap_acme', %s)$$),
    ('run_id', '{given}', $$heartbeat('tap_acme', %s)$$),
    ('cost_so_far', '{money}', $$heartbeat('tap_acme', RUN, %s)$$),
    ('run_id', '{given}', $$finish('tap_acme', %s, 'failed')$$),
    ('status', '{choice,status}', $$finish('tap_acme', RUN, %s)$$),
    ('cost', '{money}', $$finish('tap_acme', RUN, 'failed', %s)$$),
    ('cost', '{money,given}', $$adjust('tap_acme', RUN, %s, 'invoice')$$),
    ('reason', '{reason}', $$adjust('tap_acme', RUN, 1, %s)$$),
    ('user_id', '{id}', $$set_consent('tap_acme', %s, true)$$),
    ('granted', '{given}', $$set_consent('tap_acme', 'ann', %s)$$),
    ('name', '{id}', $$set_budget('tap_acme', %s, 1)$$),
    ('amount', '{money,given}', $$set_budget('tap_acme', 'b', %s)$$),
    ('period', '{choice}', $$set_budget('tap_acme', 'b', 1, %s)$$),
    ('scope', '{choice}', $$set_budget('tap_acme', 'b', 1, scope => %s)$$),
    ('subject', '{optional id}', $$set_budget('tap_acme', 'b', 1, 'day', 'user', %s)$$),
    ('time_zone', '{zone}', $$set_budget('tap_acme', 'b', 1, time_zone => %s)$$),
    ('alert_at', '{fractions}', $$set_budget('tap_acme', 'b', 1, alert_at => %s)$$),
    ('shadow', '{given}', $$set_budget('tap_acme', 'b', 1, shadow => %s)$$),
    ('name', '{id}', $$drop_budget('tap_acme', %s)$$),
    ('role', '{choice}', $$create_key(%s, 'tap_acme')$$),
    ('tenant_id', '{id}', $$create_key('agent', %s)$$),
    ('agent_id', '{optional id}', $$create_key('agent', 'tap_acme', %s)$$),
    ('label', '{optional id}', $$create_key('agent', 'tap_acme', label => %s)$$),
    ('key_id', '{given}', $$revoke_key(%s)$$),
    ('role_name', '{choice}', $$bind_role(%s, 'tap_acme')$$),
    ('after_seq', '{size}', $$verify_chain('tap_acme', %s)$$),
    ('max_events', '{size}', $$verify_chain('tap_acme', 0, %s)$$),
    ('before', '{time}', $$prune('tap_acme', %s)$$)
) AS calls (argument, kinds, call)
INNER JOIN bad ON kind = ANY (kinds);
SELECT pg_temp.rejects($$SELECT perimeter.set_budget('tap_acme', 'b', 1, subject => 'ann')$$, 'subject');

SELECT is(pg_temp.sealed(), :events, 'nothing was sealed');
SELECT is(status, 'running', 'and the run can still be finished') FROM pg_temp.run(:'run');

SELECT * FROM finish();
ROLLBACK;
