CREATE TYPE perimeter.disagreement AS (kind text, subject text, expected text, actual text);

COMMENT ON TYPE perimeter.disagreement IS
'Two records that should agree and do not. `expected` comes from the more basic one: counters answer to runs and
the ledger, and those to the chain.';
