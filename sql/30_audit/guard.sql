CREATE OR REPLACE FUNCTION perimeter_private.refuse_change()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% refused: % is append-only', TG_OP, TG_ARGV[0] USING ERRCODE = 'PP007';
END;
$$;

CREATE OR REPLACE TRIGGER refuse_change BEFORE UPDATE OR TRUNCATE ON perimeter_private.audit
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.refuse_change('the audit chain');

-- The only events that may go are those that a sealed anchor stands in for.
CREATE OR REPLACE TRIGGER refuse_delete BEFORE DELETE ON perimeter_private.audit
FOR EACH ROW WHEN (old.seq > (perimeter_private.anchor(old.tenant_id)).seq)
EXECUTE FUNCTION perimeter_private.refuse_change('the audit chain');
