"""Bring a ledger up to today's tables, with Alembic."""

from pathlib import Path

import sqlalchemy as sa

from signoff.model.errors import LedgerDown, SetupError

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[1:5] for path in (_FOLDER / "versions").glob("v[0-9]*.py"))
REVISION = sa.text("SELECT version_num FROM alembic_version")


def revision_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(REVISION))


def is_current(connection: sa.Connection) -> bool:
    if (found := revision_of(connection)) is None:
        return False
    if found not in REVISIONS:
        raise SetupError(
            f"The ledger has format {found}, from a newer Signoff; this one reads {REVISIONS[-1]}."
        )
    return bool(found == REVISIONS[-1])


def require_unchanged(found: str) -> None:
    """A process that outlives a migration must not write as if there had been none."""
    if found != REVISIONS[-1]:
        raise LedgerDown(f"The ledger now has format {found}, and this Signoff writes {REVISIONS[-1]}.")


def upgrade(connection: sa.Connection, to: str = "head") -> None:
    from alembic import command, config  # slow to load, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, to)
