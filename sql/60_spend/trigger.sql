-- The one place where spend is recorded: the update that ends a run, whichever path makes it.
-- After that, a run changes only in its cost: once if that was provisional, or by an adjustment.
CREATE OR REPLACE FUNCTION perimeter_private.record_spend()
RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_state perimeter_private.states;
    v_allowed perimeter_private.runs;
BEGIN
    IF OLD.ended_at IS NULL AND NEW.status IN ('queued', 'running') THEN
        RETURN NEW;
    END IF;
    SELECT * INTO v_state FROM perimeter_private.states AS s WHERE s.tenant_id = OLD.tenant_id FOR UPDATE;
    NEW.booked_at := coalesce(NEW.booked_at, perimeter_private.clock());

    IF OLD.ended_at IS NOT NULL THEN
        v_allowed := OLD;
        v_allowed.cost := NEW.cost;
        v_allowed.adjustment := NEW.adjustment;
        v_allowed.booked_at := NEW.booked_at;
        IF NEW IS DISTINCT FROM v_allowed OR NOT (OLD.provisional OR NEW.adjustment IS NOT NULL) THEN
            RAISE EXCEPTION 'run % has ended and is final', OLD.run_id USING ERRCODE = 'PP007';
        END IF;
        NEW.provisional := false;
        PERFORM perimeter_private.book(
            v_state, NEW, CASE WHEN NEW.adjustment IS NULL THEN 'correction' ELSE 'adjustment' END, NEW.cost - OLD.cost
        );
        RETURN NEW;
    END IF;

    IF NEW.cost IS NULL THEN
        NEW.cost := CASE WHEN OLD.status = 'queued' THEN 0 ELSE greatest(OLD.held, OLD.cost_so_far) END;
        NEW.provisional := true;
    END IF;
    NEW.ended_at := NEW.booked_at;
    NEW.lease_until := null;
    NEW.payload := null;

    v_state.open_runs := v_state.open_runs - 1;
    v_state.queued_runs := v_state.queued_runs - (OLD.status = 'queued')::integer;
    v_state.held := v_state.held - OLD.held;
    IF perimeter_private.has_subjects(v_state.budget_scopes) THEN
        PERFORM perimeter_private.add_holds(
            v_state, ARRAY[(OLD.user_id, OLD.agent_id, -OLD.held)::perimeter_private.hold], NEW.booked_at
        );
    END IF;
    PERFORM perimeter_private.book(v_state, NEW, 'charge', NEW.cost);
    RETURN NEW;
END;
$$;

CREATE OR REPLACE TRIGGER record_spend BEFORE UPDATE ON perimeter_private.runs
FOR EACH ROW EXECUTE FUNCTION perimeter_private.record_spend();

CREATE OR REPLACE TRIGGER refuse_change BEFORE UPDATE OR TRUNCATE ON perimeter_private.ledger
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.refuse_change('the ledger');
