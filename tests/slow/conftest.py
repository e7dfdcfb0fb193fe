from support.browser_fixtures import browser, gate, visit  # noqa: F401
from support.stack_fixtures import dev, postgres_stack, sqlite_stack, stack  # noqa: F401
