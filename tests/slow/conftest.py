from support.stack_fixtures import dev, postgres_stack, sqlite_stack, stack  # noqa: F401
