import hashlib
import json

NO_DATABASE = {"PGPERIMETER_DATABASE_URL": None}


def launch(db, tenant="acme"):
    db.execute("SELECT perimeter.admit(%s, 'zoë \"z\" \u2028', max_cost => 0.01)", [tenant])


def rehash(db):
    """What a thorough owner does after an edit: every hash, and the stored head, made right again."""
    previous = bytes(32)
    for seq, body in db.execute("SELECT seq, body FROM perimeter.audit ORDER BY seq").fetchall():
        previous = hashlib.sha256(previous + body.encode()).digest()
        db.execute("UPDATE perimeter_private.audit SET hash = %s WHERE seq = %s", [previous, seq])
    db.execute("UPDATE perimeter_private.states SET hash = %s, seq = %s", [previous, seq])


def forge_anchor(db, through_seq, before):
    """Remove the start of the chain behind an anchor that prune did not seal."""
    db.execute(
        """SELECT perimeter_private.seal(s, perimeter_private.clock(), 'audit.pruned', jsonb_build_object(
            'through_seq', a.seq, 'hash', encode(a.hash, 'hex'), 'before', %s::text
        )) FROM perimeter_private.states AS s, perimeter_private.audit AS a WHERE a.seq = %s""",
        [f"{before}:00.000000Z", through_seq],
    )
    db.execute("DELETE FROM perimeter_private.audit WHERE seq <= %s", [through_seq])


class Auditor:
    def __init__(self, cli, directory):
        self.cli = cli
        self.key, self.public = directory / "key", directory / "key.pub"
        self.checkpoints, self.file = directory / "checkpoints.jsonl", directory / "export.jsonl"
        assert cli("audit", "keygen", self.key).exit_code == 0

    def sign(self, *arguments, tenant="acme"):
        return self.cli("audit", "checkpoint", tenant, "--key", self.key, "-o", self.checkpoints, *arguments)

    def export(self, *arguments):
        result = self.cli("audit", "export", "acme", *arguments)
        assert result.exit_code == 0, result.output
        self.file.write_text(result.stdout)
        return result.stdout

    def check(self, *arguments, env=None):
        against = ["--checkpoint", self.checkpoints, "--public-key", self.public]
        return self.cli(
            "audit", "verify", *arguments, *(against if self.checkpoints.exists() else []), env=env
        )

    def check_file(self, *arguments):
        return self.check("--export", self.file, *arguments, env=NO_DATABASE)

    def verdict(self, *arguments):
        """The verdict on the live chain, which must also be that on its export."""
        self.export(*arguments)
        live, exported = self.check("acme", "--json", *arguments), self.check_file("--json")
        assert (live.exit_code, live.output) == (exported.exit_code, exported.output)
        verdict = json.loads(live.stdout)
        assert live.exit_code == (not verdict["ok"])
        return verdict
