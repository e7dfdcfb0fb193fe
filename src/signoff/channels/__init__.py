"""Channels send notifications to people and systems. The chat channels also take decisions.

A channel is a module or a folder here that has a function `from_config`. Its name is the channel's.
"""

import importlib
import pkgutil

from signoff.config.live import LiveConfig
from signoff.service.channel import Channel


def channels_in(live: LiveConfig) -> dict[str, Channel]:
    """Return the channels that the config sets up, by name."""
    found: dict[str, Channel] = {}
    for _, name, _ in pkgutil.iter_modules(__path__):
        from_config = getattr(importlib.import_module(f"{__name__}.{name}"), "from_config", None)
        if from_config and (channel := from_config(live)):
            found[name] = channel
    return found
