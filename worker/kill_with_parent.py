"""Run a program only while our standard input is open, that is, while the process that started us lives.

Temporal's server would outlive a parent that is killed outright. This is a script: it imports no Signoff.
"""

import os
import subprocess
import sys
import threading


def main() -> None:
    # Inherited descriptors stay open in the child: one of them is the lock on the state folder.
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)

    def end_with_parent() -> None:
        os.read(0, 1)
        child.kill()  # safe: its SQLite file is written synchronously

    threading.Thread(target=end_with_parent, daemon=True).start()
    sys.exit(child.wait())


if __name__ == "__main__":
    main()
