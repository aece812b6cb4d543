"""Writes a sample state directory: `python -m tests.audit.sample FOLDER`.

A sample that a release has shipped is never written again, since its point is to be old. For a new
format, add a sample beside it. FOLDER ends up in the record, so choose one that says nothing, such
as /srv/sample.
"""

import json
import shutil
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from camel_deep import Policy, resume_run, run_plan
from camel_deep.audit import keys
from camel_deep.audit.export import export
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import checkpoint_text, take_checkpoint
from camel_deep.policy import signature
from camel_deep.tools.files import DiskBackend

POLICY = """\
version = 1

[[source]]
tools = ["get_invoice"]
classes = ["finance"]

[[allow]]
name = "work"
tools = ["get_invoice", "read_file", "write_file"]
trust = "any"
accepts = ["*"]

[[ask]]
name = "payments"
tools = ["pay"]
trust = "any"
accepts = ["*"]
"""
FINISHED = """\
invoice = get_invoice(1)
try:
    read_file("/missing.txt")
except FileNotFoundError:
    write_file("/notes.txt", f"{invoice.vendor} is due on {invoice.due}")
print(pay(invoice.vendor, invoice.total))
"""
PAUSED = """\
invoice = get_invoice(2)
year = date.today().year
print(pay(invoice.vendor, invoice.total), invoice.due, year)
"""
NOTICE = "# TEST KEY. It is published with the tests, so it protects nothing. Never use it.\n"


class Invoice(BaseModel):
    vendor: str
    total: Decimal
    due: date


def make_tools(effects: list) -> list:
    def get_invoice(number: int) -> Invoice:
        effects.append(("get_invoice", number))
        return Invoice(vendor=f"Vendor {number}", total=Decimal("42.50") * number, due=date(2027, 1, number))

    def pay(vendor: str, amount: Decimal) -> str:
        effects.append(("pay", vendor, amount))
        return f"paid {amount}"

    return [get_invoice, pay]


def write_sample(folder: Path) -> None:
    state, workspace = folder / "state", folder / "workspace"
    workspace.mkdir(parents=True)
    options = {
        "policy": Policy.parse(POLICY),
        "tools": make_tools([]),
        "backend": DiskBackend(workspace, state),
        "state_dir": state,
    }
    finished = run_plan(FINISHED, **options)
    answer = {"answer": "approve", "pending_id": finished.pending.id, "approver": "ada"}
    assert resume_run(finished.run, **answer, **options).status == "done"
    erased = run_plan("print(get_invoice(3).vendor)", **options)
    (folder / "checkpoint.json").write_text(checkpoint_text(take_checkpoint(state)))
    with Journal(state) as journal:
        journal.rotate()
        paused = run_plan(PAUSED, **options)
        journal.erase(erased.run, by="ada")
    runs = {"finished": finished.run, "erased": erased.run, "paused": paused.run}
    (folder / "runs.json").write_text(json.dumps(runs, indent=2) + "\n")
    (folder / "export.jsonl").write_text("".join(export(state)))

    keys.write_key_pair(private := folder / "policy-key", folder / "policy-key.pub")
    (folder / "policy.toml").write_text(POLICY)
    (folder / "policy.toml.sig").write_bytes(signature.sign(POLICY.encode(), keys.read_private_key(private)))
    private.unlink()
    for key in (state / "keys").iterdir():
        key.write_text(NOTICE + key.read_text())
    shutil.rmtree(state / "locks")
    (folder / ".gitattributes").write_text("* -text\n")


if __name__ == "__main__":
    # Under its own name, so that the record says where Invoice is defined.
    from tests.audit import sample

    sample.write_sample(Path(sys.argv[1]))
