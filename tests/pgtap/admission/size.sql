-- The size gate refuses a body above the ceiling, and none at it.
BEGIN;
\ir ../helpers.psql
SELECT plan(10);

SELECT perimeter.create_tenant('tap_acme');

SELECT ok(admitted, '131072 bytes pass') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 131072);
SELECT pg_temp.shows(d, '{
    "admitted": false, "reason": "input_too_large", "retry_after": null,
    "detail": {"limit": "max_body_bytes", "max_body_bytes": 131072, "body_bytes": 131073}
}', '131073 do not, and no wait helps') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 131073) AS d;

SELECT perimeter.set_limits('tap_acme', '{"max_body_bytes": 10}');
SELECT ok(admitted, 'with no size given, a payload of 10 bytes passes') FROM perimeter.admit('tap_acme', 'ann', payload => '"éééé"');
SELECT is(reason, 'input_too_large', 'one of 11 bytes does not, though it has 7 characters')
FROM perimeter.admit('tap_acme', 'ann', payload => '"éééée"');
SELECT ok(admitted, 'a given size counts, and not the payload''s')
FROM perimeter.admit('tap_acme', 'ann', body_bytes => 10, payload => '"longer than ten bytes"');

SELECT ok(admitted, 'a gateway''s lower ceiling passes a body at it') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 5, max_body_bytes => 5);
SELECT is(reason, 'input_too_large', 'and refuses one above it') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 6, max_body_bytes => 5);
SELECT is(reason, 'input_too_large', 'a gateway cannot raise the ceiling')
FROM perimeter.admit('tap_acme', 'ann', body_bytes => 11, max_body_bytes => 100);

SELECT perimeter.set_limits('tap_acme', '{"max_body_bytes": 0}');
SELECT is(reason, 'input_too_large', 'a ceiling of zero means zero') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 1);
SELECT is(pg_temp.launch(), 'admitted', 'a launch with no body passes any ceiling');

SELECT * FROM finish();
ROLLBACK;
