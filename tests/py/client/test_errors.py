import pickle
import subprocess
import sys
from uuid import uuid4

import pytest

import pgperimeter
from pgperimeter import Decision, OverBudget, Refused, Replayed


def test_a_refusal_keeps_its_figures_across_processes():
    decision = Decision(False, uuid4(), "over_budget", 7, detail={"message": "No room", "remaining": "0.1"})
    with pytest.raises(OverBudget) as raised:
        decision.require()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.reason, copy.retry_after) == (OverBudget, "No room", "over_budget", 7)
    assert (copy.detail, copy.run_id) == (decision.detail, decision.run_id)


def test_a_reason_from_a_newer_schema_is_still_a_refusal():
    with pytest.raises(Refused) as raised:
        Decision(False, reason="brand_new").require()
    assert pickle.loads(pickle.dumps(raised.value)).reason == "brand_new"


def test_a_replay_keeps_its_run_across_processes():
    run_id = uuid4()
    assert pickle.loads(pickle.dumps(Replayed("again", run_id=run_id))).run_id == run_id


def test_every_export_loads():
    assert all(getattr(pgperimeter, name).__name__ == name for name in pgperimeter.__all__)
    assert not hasattr(pgperimeter, "Perimiter")


@pytest.mark.parametrize(
    ("name", "unwanted"),
    [
        ("Quarantine", {"psycopg", "alembic", "fastapi"}),
        ("Perimeter", {"alembic", "fastapi", "genai_prices"}),
    ],
)
def test_an_import_loads_only_what_it_needs(name, unwanted):
    code = f"import sys; from pgperimeter import {name}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
