-- Budgets for each user and each agent count separately, and all that apply must have room.
BEGIN;
\ir ../helpers.psql
SELECT plan(10);

SELECT perimeter.create_tenant('tap_acme');
SELECT perimeter.set_budget('tap_acme', 'users', 1, scope => 'user');
SELECT pg_temp.shows(b, '{"remaining": 1, "per_subject": true}', 'an unused budget has one row') FROM pg_temp.budget('users') AS b;

SELECT is((pg_temp.flood(3, 'ann'), pg_temp.flood(3, 'bob')), (2, 2), 'each user gets the amount');
SELECT pg_temp.shows(d, '{"detail": {"budget": "users", "scope": "user", "subject": "ann"}}', 'a refusal names the subject') FROM perimeter.admit('tap_acme', 'ann') AS d;

SELECT perimeter.set_budget('tap_acme', 'agents', 2, scope => 'agent');
SELECT is(pg_temp.launch('cat'), 'over_budget', 'launches with no agent share one subject');
SELECT is(pg_temp.launch('cat', agent_id => 'intake'), 'admitted', 'a named agent has its own');
SELECT is(pg_temp.launch('ann', agent_id => 'intake'), 'over_budget', 'but its user must have room too');

SELECT pg_temp.spend(1.5, 'dan', 'intake');
SELECT is(pg_temp.launch('eve', agent_id => 'intake'), 'over_budget', 'an agent''s spend counts whoever the user');
SELECT is(pg_temp.launch('intake', agent_id => 'ann'), 'admitted', 'users and agents of one name are apart');
SELECT pg_temp.shows(b, '{"spent": 1.5, "held": 0.5, "remaining": 0}', 'the view has a row for each subject') FROM pg_temp.budget('agents', 'intake') AS b;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
