-- Parent: a child is its parent's user, agent and tags, and its hold comes out of what the parent has left.

CREATE OR REPLACE FUNCTION perimeter_private.left_of(held numeric, drawn numeric, cost_so_far numeric)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN greatest(held - coalesce(drawn, 0) - coalesce(cost_so_far, 0), 0);

GRANT EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_service, perimeter_auditor;

-- The launch with what it inherits. A parent that a suspension has stopped counts as ended.
CREATE OR REPLACE FUNCTION perimeter_private.as_child(launch perimeter_private.launch, state perimeter_private.states)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
DECLARE
    v_parent perimeter_private.runs := perimeter_private.read_run(state.tenant_id, launch.parent_run_id);
    v_left numeric;
BEGIN
    IF launch.user_id <> v_parent.user_id THEN
        PERFORM perimeter_private.bad_argument('user_id', 'contradicts the parent''s');
    ELSIF launch.agent_id <> coalesce(v_parent.agent_id, '') THEN
        PERFORM perimeter_private.bad_argument('agent_id', 'contradicts the parent''s');
    ELSIF perimeter_private.tags_differ(launch.tags, v_parent.tags) THEN
        PERFORM perimeter_private.bad_argument('tags', 'contradict the parent''s');
    ELSIF v_parent.is_call THEN -- gate: a call has no children
        PERFORM perimeter_private.bad_argument('parent_run_id', 'is a model call, which can have no children');
    ELSIF cardinality(v_parent.ancestors) >= 7 THEN
        PERFORM perimeter_private.bad_argument('parent_run_id', 'is 8 levels deep, which is the limit');
    END IF;
    IF v_parent.ended_at IS NULL AND NOT perimeter_private.is_stopped(v_parent, state) THEN
        v_left := perimeter_private.left_of(v_parent.held, v_parent.drawn, v_parent.cost_so_far);
    END IF;

    launch.user_id := v_parent.user_id;
    launch.agent_id := v_parent.agent_id;
    launch.tags := perimeter_private.merged_tags(v_parent.tags, launch.tags);
    launch.ancestors := v_parent.ancestors || v_parent.run_id;
    launch.parent := perimeter_private.portion(
        v_parent.user_id, v_parent.agent_id, v_parent.tags, cost => v_left, tokens => 0, runs => 0
    );
    RETURN launch;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.parent_ended_refusal(launch perimeter_private.launch)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal(
    'parent_ended', 'The parent run has ended',
    jsonb_build_object('limit', 'parent', 'parent_run_id', (launch).parent_run_id)
);

-- A child that asks for all that is left needs something to be left, or a loop of them would never end. It is
-- strict, so a launch with no parent costs no call.
CREATE OR REPLACE FUNCTION perimeter_private.outgrows(launch perimeter_private.launch, parent_has numeric)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        coalesce(launch.floor_cost, launch.min_cost, launch.max_cost) > parent_has, -- gate: more than the parent has
        parent_has = 0
    );
END;
$$;

-- `pending` are the batch's runs, which are not written yet.
CREATE OR REPLACE FUNCTION perimeter_private.parent_refusal(
    launch perimeter_private.launch, limits perimeter_private.tenants, pending perimeter_private.runs[]
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql AS $$
DECLARE
    v_parent perimeter_private.runs := perimeter_private.read_run(limits.tenant_id, launch.parent_run_id);
    v_needed numeric := coalesce(launch.floor_cost, launch.min_cost, launch.max_cost);
    v_later numeric;
BEGIN
    SELECT perimeter_private.left_of(
        v_parent.held + coalesce(sum(perimeter_private.own_hold(o.held, o.drawn)), 0),
        v_parent.drawn, v_parent.cost_so_far
    )
    INTO v_later FROM (
        SELECT r.held, r.drawn, r.ancestors FROM perimeter_private.runs AS r
        WHERE r.tenant_id = limits.tenant_id AND r.lease_until IS NOT NULL
        UNION ALL
        SELECT p.held, p.drawn, p.ancestors FROM unnest(pending) AS p
    ) AS o
    WHERE launch.parent_run_id = ANY (o.ancestors);
    RETURN perimeter_private.refusal(
        'run_too_costly',
        concat(
            'The parent run has ', trim_scale((launch.parent).cost), ' left of its max_cost',
            ', and this one asks for ' || perimeter_private.money_text(v_needed)
        ),
        jsonb_build_object(
            'limit', 'parent', 'parent_run_id', launch.parent_run_id,
            'remaining', perimeter_private.money_text((launch.parent).cost),
            'max_cost', perimeter_private.money_text(v_needed),
            'fits_later', NOT perimeter_private.outgrows(launch, least(v_later, perimeter_private.cap_of(launch, limits)))
        )
    );
END;
$$;
