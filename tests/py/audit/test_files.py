import gzip
import json

import pytest

from .helpers import launch

SAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"  \n\n"),
    "no last newline": lambda data: data.rstrip(),
}
SPOILT = {
    "cut short": lambda data: data[:-20],
    "one whole JSON object": lambda data: b"Audit of acme\n" + data,
    "not UTF-8": gzip.compress,
    "save it as UTF-8": lambda data: data.decode().encode("utf-16"),
    "too long": lambda data: b"x" * 2**21,
    "it has no": lambda data: b"{}\n",
    "malformed": lambda data: b"[1]\n",
    "must be an integer": lambda data: data.replace(b'"seq": 10', b'"seq": "10"'),
    "line 1, is not": lambda data: b"[" * 100_000,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_editors_save_them_give_the_same_verdict(auditor, db, save):
    auditor.sign()
    clean = auditor.verdict()
    for path in (auditor.file, auditor.checkpoints, auditor.public, auditor.key):
        path.write_bytes(save(path.read_bytes()))
    assert json.loads(auditor.check_file("--json").stdout) == clean
    launch(db)
    auditor.sign()
    assert auditor.verdict()["checkpoints_matched"] == 2


def test_spoilt_files_are_refused_with_the_cause(auditor):
    auditor.sign()
    auditor.export()
    for path in (auditor.file, auditor.checkpoints):
        clean = path.read_bytes()
        for cause, spoil in SPOILT.items():
            path.write_bytes(spoil(clean))
            result = auditor.check_file()
            assert result.exit_code == 1
            assert cause in result.stderr and path.name in result.stderr
        path.write_bytes(clean)


def test_keys_are_private_and_never_overwritten(auditor, cli):
    assert auditor.key.stat().st_mode & 0o777 == 0o600
    before = auditor.public.read_bytes()
    assert "never overwritten" in cli("audit", "keygen", auditor.key).stderr
    auditor.key.unlink()
    assert cli("audit", "keygen", auditor.key).exit_code == 1
    assert (auditor.key.exists(), auditor.public.read_bytes()) == (False, before)


def test_a_key_of_the_wrong_kind_is_named(auditor):
    auditor.sign()
    auditor.key, auditor.public = auditor.public, auditor.key
    assert "not an Ed25519 private key" in auditor.sign().stderr
    assert "not an Ed25519 public key" in auditor.check("acme").stderr


def test_each_checkpoint_needs_the_key_that_signed_it(auditor, cli, db, tmp_path):
    auditor.sign()
    old = auditor.public
    auditor.key, auditor.public = tmp_path / "new", tmp_path / "new.pub"
    cli("audit", "keygen", auditor.key)
    assert "was signed by key" in auditor.check("acme").stderr
    launch(db)
    assert auditor.sign("--public-key", old).exit_code == 0
    assert json.loads(auditor.check("acme", "--public-key", old, "--json").stdout)["checkpoints_matched"] == 2


@pytest.mark.parametrize("edit", [{"seq": 9}, {"at": "2020"}, {"signed_at": ""}, {"signature": "!"}])
def test_an_edited_checkpoint_is_refused(auditor, edit):
    auditor.checkpoints.write_text(json.dumps(json.loads(auditor.sign().stdout) | edit))
    assert "bad signature" in auditor.check("acme").stderr


def test_tenants_may_share_a_file_but_not_a_checkpoint(auditor, db):
    db.execute("SELECT perimeter.create_tenant('other')")
    auditor.sign(tenant="other")
    assert "no checkpoint for tenant 'acme': its first is for tenant 'other'" in auditor.check("acme").stderr
    auditor.sign()
    assert auditor.verdict()["checkpoints_matched"] == 1
    assert "its tenant is 'acme', not 'other'" in auditor.check_file("other").stderr


def test_missing_arguments_are_explained(auditor, cli):
    assert "or --export" in cli("audit", "verify").stderr
    assert "go together" in cli("audit", "verify", "acme", "--public-key", auditor.public).stderr
