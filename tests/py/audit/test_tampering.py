import json

import pytest

from .helpers import forge_anchor, launch, rehash

EDITS = [
    "seq = 1000",
    "seq = -seq",
    "at = at + interval '1 microsecond'",
    "tenant_id = 'other'",
    "type = 'run.refused'",
    "hash = sha256(hash)",
    "body = replace(body, '\"data\":', '\"data\": ')",
]


def prune(db, before):
    db.execute("SELECT perimeter.prune('acme', %s)", [f"{before}Z"])


def test_an_intact_chain_says_what_is_not_proved(auditor, db):
    verdict = auditor.verdict()
    assert (verdict["status"], verdict["events"], verdict["proved_through"]) == ("consistent", 10, None)
    assert "Not proved: No checkpoint was given" in auditor.check("acme").stdout
    auditor.sign()
    launch(db)
    auditor.sign()
    launch(db)
    verdict = auditor.verdict()
    assert (verdict["status"], verdict["proved_through"], verdict["checkpoints_matched"]) == (
        "verified",
        11,
        2,
    )
    assert "Events 12 to 12 come after the last checkpoint" in verdict["not_proved"][0]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seq", [1, 5])
def test_each_altered_column_is_named_at_its_event(auditor, owner, edit, seq):
    owner.execute(f"UPDATE perimeter_private.audit SET {edit} WHERE seq = {seq}")
    assert auditor.verdict()["broken_at"] == seq
    assert "Nothing was signed" in auditor.sign().stderr
    assert not auditor.checkpoints.exists()


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seq", [4, 11])
def test_so_it_is_at_the_start_of_a_pruned_chain_and_in_its_anchor(auditor, owner, edit, seq):
    prune(owner, "2030-01-07T12:03")
    launch(owner)
    owner.execute(f"UPDATE perimeter_private.audit SET {edit} WHERE seq = {seq}")
    assert auditor.verdict()["broken_at"] == seq


@pytest.mark.parametrize(("gone", "broken_at"), [("seq <= 2", 1), ("seq = 6", 6), ("seq >= 9", 9)])
def test_deleted_events_fail_against_a_checkpoint(auditor, owner, gone, broken_at):
    auditor.sign()
    owner.execute(f"DELETE FROM perimeter_private.audit WHERE {gone}")
    if broken_at == 9:
        rehash(owner)
    assert auditor.verdict()["broken_at"] == broken_at


def test_an_emptied_chain_fails(auditor, owner):
    auditor.sign()
    owner.execute("TRUNCATE perimeter_private.audit")
    assert json.loads(auditor.check("acme", "--json").stdout)["broken_at"] == 1
    auditor.export()
    assert "holds no events" in auditor.check_file().stderr


def test_a_cut_end_is_not_signed(auditor, owner):
    owner.execute("DELETE FROM perimeter_private.audit WHERE seq = 10")
    assert "fails at event 10" in auditor.sign().stderr


def test_an_event_slipped_in_before_the_first_is_noticed(auditor, owner):
    owner.execute("INSERT INTO perimeter_private.audit VALUES (0, now(), 'acme', 'run.x', '', '{}')")
    assert auditor.verdict()["broken_at"] == 0


def test_a_rewritten_chain_fools_sql_but_not_a_checkpoint(auditor, owner):
    auditor.sign()
    owner.execute("UPDATE perimeter_private.audit SET body = replace(body, '0.01', '0.00')")
    rehash(owner)
    launch(owner)
    assert owner.execute("SELECT ok FROM perimeter.verify_chain('acme')").fetchone() == (True,)
    verdict = auditor.verdict()
    assert (verdict["broken_at"], verdict["proved_through"]) == (10, None)
    assert "rewritten between 1 and here" in verdict["summary"]
    assert auditor.sign("--accept-pruned").exit_code == 1


def test_a_pruned_chain_verifies_and_names_what_is_gone(auditor, db):
    auditor.sign()
    prune(db, "2030-01-07T12:03")
    verdict = auditor.verdict()
    assert (verdict["status"], verdict["first_seq"]) == ("verified", 4)
    assert "Event 11, which no checkpoint covers" in verdict["not_proved"][1]
    auditor.sign()
    prune(db, "2030-01-07T12:10")
    verdict = auditor.verdict()
    assert (verdict["status"], verdict["first_seq"], verdict["checkpoints_pruned"]) == ("verified", 11, 1)
    assert "older than the prune anchor" in verdict["not_proved"][-1]


def test_events_deleted_after_a_prune_are_not_taken_for_pruned(auditor, owner):
    prune(owner, "2030-01-07T12:03")
    owner.execute("DELETE FROM perimeter_private.audit WHERE seq <= 5")
    assert auditor.verdict()["broken_at"] == 4


@pytest.mark.parametrize("through_seq", [10, 11])
def test_an_anchor_that_hides_every_checkpoint_is_not_verified(auditor, owner, through_seq):
    auditor.sign()
    launch(owner)
    forge_anchor(owner, through_seq, "2030-01-08T00:00")
    assert owner.execute("SELECT ok FROM perimeter.verify_chain('acme')").fetchone() == (True,)
    verdict = auditor.verdict()
    assert (verdict["ok"], verdict["status"]) == (False, "unproved")
    assert "--accept-pruned" in auditor.sign().stderr
    assert auditor.sign("--accept-pruned").exit_code == 0
    assert auditor.verdict()["checkpoints_pruned"] == 1


def test_an_anchor_cannot_pass_recent_events_off_as_old(auditor, owner):
    auditor.sign()
    launch(owner)
    auditor.sign()
    forge_anchor(owner, 10, "2029-01-01T00:00")
    verdict = auditor.verdict()
    assert verdict["broken_at"] == 10
    assert "claim only events before 2029" in verdict["summary"]


def test_an_anchor_must_agree_with_a_checkpoint_of_its_event(auditor, owner):
    auditor.sign()
    owner.execute("UPDATE perimeter_private.audit SET body = replace(body, '0.01', '0.00')")
    rehash(owner)
    forge_anchor(owner, 10, "2030-01-08T00:00")
    assert auditor.verdict()["broken_at"] == 10
