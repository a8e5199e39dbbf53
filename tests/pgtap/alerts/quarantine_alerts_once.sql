BEGIN;
\ir ../helpers.psql
SELECT plan(3);
SELECT perimeter.create_tenant('tap_acme', '{"window_spend": 1}'), perimeter.set_budget('tap_acme', 'daily', 1);
SELECT perimeter.add_webhook('tap_acme', name, 'http://a.example', events) IS NULL FROM (VALUES
    ('default', NULL::text[]), ('all', '{quarantine,dispatch.blocked_by_threat}'), ('breaker', '{circuit.opened}')
) AS w (name, events);
CREATE FUNCTION pg_temp.drain(name text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    v_alert record;
    v_types text[];
BEGIN
    LOOP
        SELECT * INTO v_alert FROM perimeter.claim_alert('tap_acme', name);
        EXIT WHEN v_alert.lease IS NULL;
        v_types := v_types || (v_alert.body::json ->> 'type');
        PERFORM perimeter.finish_alert('tap_acme', name, v_alert.lease);
    END LOOP;
    RETURN v_types;
END;
$$;

SELECT perimeter.seal_refusals('tap_acme', jsonb_agg(jsonb_build_object(
    'agent_id', 'loop', 'began', began
))) FROM unnest('{true,false,NULL}'::boolean[]) AS began;
SELECT perimeter.seal_throttle('tap_acme', 'loop', 60, 'scraping'), pg_temp.spend(1);

SELECT is(
    pg_temp.drain('default'), '{dispatch.blocked_by_threat,abuse.throttled,budget.threshold,circuit.opened}',
    'by default a flood is one alert'
);
SELECT is(cardinality(pg_temp.drain('all')), 4, 'every refusal can be asked for, and none comes twice');
SELECT is(pg_temp.drain('breaker'), '{circuit.opened}', 'or none');

SELECT * FROM finish();
ROLLBACK;
