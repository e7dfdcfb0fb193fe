"""`python -m chaos.unguarded GUARD worker …` is `signoff worker …` with one guard patched out."""

import sys
from unittest.mock import patch


def once():
    """Any unclear attempt is tried again, whether or not the provider deduplicates."""
    return patch("signoff.lifecycle.effect._why_no_retry", lambda draft, claimed, message: None)


def quorum():
    """One approval meets any demand, both when it is cast and at the last check."""
    from signoff.policy import approvers

    unmet = approvers.unmet

    def lax(state, asks, have, directory):
        return [] if have else unmet(state, asks, have, directory)

    return patch.object(approvers, "unmet", lax)


GUARDS = {"once": once, "quorum": quorum}

if __name__ == "__main__":
    from signoff.cli import main

    with GUARDS[sys.argv.pop(1)]():  # `patch` fails if the guard has been renamed
        main()
