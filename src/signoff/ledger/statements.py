"""The statements that every proposal needs: compiled once by SQLAlchemy, then run straight on the driver.

SQLAlchemy's own execution takes several times as long as these take the database.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from signoff.ledger.tables import Moment

Row = Sequence[Any]
Values = dict[str, Any]
_Convert = Callable[[Any], Any] | None

_MOST_TOGETHER = 100  # PostgreSQL takes 65,535 parameters


@dataclass(frozen=True)
class _Compiled:
    sql: str
    parameters: list[tuple[str, _Convert]]
    constants: Values
    columns: list[_Convert]

    def bound(self, values: Values) -> list[Any]:
        given = self.constants | values
        return [convert(given[name]) if convert else given[name] for name, convert in self.parameters]


class Statement:
    """Its `sa.bindparam`s take their values by name. It can't have an `IN` with a list."""

    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.UpdateBase | sa.TextClause) -> None:
        self._statement = statement
        self._compiled: dict[str, _Compiled] = {}

    def rows(self, connection: sa.Connection, **values: Any) -> list[Row]:
        compiled = self.compiled(connection)
        rows = _run(connection, compiled.sql, compiled.bound(values))
        if not any(compiled.columns):
            return rows
        return [[one(v) if one else v for one, v in zip(compiled.columns, row, strict=True)] for row in rows]

    def value(self, connection: sa.Connection, **values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(connection, **values)
        return rows[0][0] if rows else None

    def compiled(self, connection: sa.Connection) -> _Compiled:
        if (name := connection.dialect.name) not in self._compiled:
            kind: Any = type(connection.dialect)
            self._compiled[name] = self._compile(kind(paramstyle="qmark" if name == "sqlite" else "format"))
        return self._compiled[name]

    def _compile(self, dialect: sa.Dialect) -> _Compiled:
        def moment(column: Any) -> Any:  # the drivers take and give all other types as they are
            return column.type.dialect_impl(dialect) if isinstance(column.type, Moment) else None

        made = self._statement.compile(dialect=dialect)
        binds = [(name, made.binds[name]) for name in made.positiontup or ()]
        columns = map(moment, getattr(self._statement, "selected_columns", ()))
        return _Compiled(
            str(made),
            [(name, (kind := moment(bind)) and kind.bind_processor(dialect)) for name, bind in binds],
            {name: bind.value for name, bind in binds if not bind.required},
            [kind and kind.result_processor(dialect, None) for kind in columns],
        )


Change = tuple[Statement, Values]


def insert(table: sa.Table) -> Statement:
    return Statement(table.insert().inline().values({name: sa.bindparam(name) for name in table.c.keys()}))  # noqa: SIM118


def together(connection: sa.Connection, changes: Sequence[Change]) -> None:
    """No two may touch one row, or depend on each other: PostgreSQL may get them as one statement."""
    parts = [(statement.compiled(connection), values) for statement, values in changes]
    if connection.dialect.name == "sqlite" or not 1 < len(parts) <= _MOST_TOGETHER:
        for part, values in parts:
            _run(connection, part.sql, part.bound(values))
        return
    sql = ", ".join(f"change_{number} AS ({part.sql})" for number, (part, _) in enumerate(parts))
    _run(connection, f"WITH {sql} SELECT", [value for part, values in parts for value in part.bound(values)])


def script(connection: sa.Connection, sql: str) -> list[Row]:
    """Statements with no parameters, in one round trip. It returns the last one's rows."""
    return _run(connection, sql, None)


def _run(connection: sa.Connection, sql: str, parameters: list[Any] | None) -> list[Row]:
    driver: Any = connection.connection.driver_connection
    try:
        cursor = driver.execute(sql) if parameters is None else driver.execute(sql, parameters)
        if connection.dialect.name == "postgresql":
            while cursor.nextset():
                pass
            if not cursor.pgresult.nfields:
                return []
        rows: list[Row] = cursor.fetchall()
        return rows
    except connection.dialect.loaded_dbapi.Error as error:
        if getattr(driver, "closed", False):
            connection.invalidate(error)
        kind = connection.dialect.loaded_dbapi.Error
        raise sa.exc.DBAPIError.instance(sql, None, error, kind, dialect=connection.dialect) from error
