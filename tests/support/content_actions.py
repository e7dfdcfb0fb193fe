"""Actions whose arguments are what agents really propose: a script, a file's edit, a mail and a manifest."""

from pathlib import Path

from pydantic import BaseModel, Field

from signoff import Action, Change, Inspection, action

HERE = Path(__file__).parent


class Script(BaseModel):
    database: str
    script: str = Field(title="SQL script", json_schema_extra={"contentMediaType": "application/sql"})


@action
def run_sql(args: Script):
    """Run a script in one transaction.

    This paragraph is for developers.
    """


class File(BaseModel):
    path: str
    content: str


@action
def write_file(args: File):
    """Replace a file of the project."""
    (HERE / args.path).write_bytes(args.content.encode())


@write_file.inspect
def _(args: File):
    before = (HERE / args.path).read_bytes().decode()
    change = Change(field=args.path, before=before, after=args.content)
    return Inspection(summary=f"Edit {args.path}", resource=args.path, diff=[change], reversible=True)


class Edit(BaseModel):
    file_path: str
    old_string: str
    new_string: str


class Mail(BaseModel):
    to: list[str]
    subject: str
    body: str
    bcc: str | None = None
    reply_to: str = "support@example.com"


class Manifest(BaseModel):
    cluster: str
    manifest: dict


edit = Action("edit", args=Edit)
send_mail = Action("send_mail", args=Mail, sensitive=["bcc"], description="Send a mail to a customer.")
apply = Action("apply", args=Manifest)

RULES = [
    {"action": name, "effect": "require_approval", "approver_role": "support_lead"}
    for name in ("run_sql", "write_file", "edit", "send_mail", "apply")
]
