-- How much a launch holds: what it asks for, or with a minimum, as much of that as is fair.

-- With no max_cost, a launch asks for all that it may have.
CREATE OR REPLACE FUNCTION perimeter_private.most_cost(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN coalesce(
    (launch).max_cost,
    greatest(coalesce(((launch).parent).cost, perimeter_private.cap_of(launch, limits)), (launch).min_cost)
);

-- The money and the tokens without which it is refused.
CREATE OR REPLACE FUNCTION perimeter_private.least_cost(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN coalesce((launch).floor_cost, (launch).min_cost, perimeter_private.most_cost(launch, limits));

CREATE OR REPLACE FUNCTION perimeter_private.least_tokens(launch perimeter_private.launch)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce((launch).floor_tokens, (launch).min_tokens, (launch).max_tokens, 0);

-- Half of the room, so that the first launch does not starve its siblings; but at least the minimum, while there is
-- that much. NULL if the room has no limit.
CREATE OR REPLACE FUNCTION perimeter_private.fair_part(room numeric, minimum numeric, places integer)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE WHEN room IS NOT null THEN least(room, greatest(minimum, trim_scale(trunc(room * 0.5, places)))) END;

-- The money and the tokens that a launch with a minimum gets.
CREATE OR REPLACE FUNCTION perimeter_private.fitted_cost(
    launch perimeter_private.launch, room perimeter_private.room, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN least(
    perimeter_private.most_cost(launch, limits), perimeter_private.cap_of(launch, limits),
    perimeter_private.fair_part((room).cost, (launch).min_cost, 9)
);

CREATE OR REPLACE FUNCTION perimeter_private.fitted_tokens(launch perimeter_private.launch, room perimeter_private.room)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN least((launch).max_tokens, perimeter_private.fair_part((room).tokens, (launch).min_tokens, 0));
