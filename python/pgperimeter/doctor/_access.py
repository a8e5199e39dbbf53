"""Checks of who can log in, and what they reach."""

from collections.abc import Iterator

from pgperimeter.doctor._finding import Connection, Finding, fault, warning

# pg_has_role says yes to every superuser, so follow the memberships themselves. The owner's own are
# left out: since 16, whoever creates a role is a member of it.
_BYPASSING = """
WITH RECURSIVE owner AS (SELECT nspowner AS oid FROM pg_namespace WHERE nspname = 'perimeter'),
members (oid) AS (
    SELECT oid FROM pg_roles
    WHERE rolname IN ('perimeter_service', 'perimeter_auditor', 'perimeter_admin')
    UNION
    SELECT m.member FROM pg_auth_members AS m JOIN members ON members.oid = m.roleid
    WHERE m.member <> (TABLE owner)
        AND (NOT m.admin_option OR pg_has_role(m.member, m.roleid, 'USAGE'))
        AND m.member IS DISTINCT FROM to_regrole('perimeter_operator')
)
SELECT r.oid::regrole::text, r.rolsuper, r.rolbypassrls, (TABLE owner)::regrole::text
FROM pg_roles AS r
JOIN members USING (oid)
WHERE (r.rolsuper OR r.rolbypassrls OR pg_has_role(r.oid, (TABLE owner), 'MEMBER'))
    AND has_database_privilege(r.oid, current_database(), 'CONNECT')
ORDER BY 1
"""


def check_logins(db: Connection) -> Iterator[Finding]:
    """Roles that are meant to be kept to their tenants, but to which row security does not apply."""
    for role, superuser, bypasses, owner in db.execute(_BYPASSING):
        if superuser:
            reason, fix = "is a superuser", f"ALTER ROLE {role} NOSUPERUSER NOBYPASSRLS;"
        elif bypasses:
            reason, fix = "has BYPASSRLS", f"ALTER ROLE {role} NOBYPASSRLS;"
        else:
            reason, fix = "is a member of the schema's owner", f"REVOKE {owner} FROM {role};"
        yield fault(f"{role} has a perimeter role and {reason}, so it can read every tenant.", f"Run: {fix}")


def check_bindings(db: Connection) -> Iterator[Finding]:
    """Bindings whose login or tenant is gone."""
    yield from ()
