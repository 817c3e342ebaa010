"""`offnorm` as the rig's child. It stops when the rig dies, even by SIGKILL."""

import ctypes
import signal

from offnorm.agent.cli.main import main

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM.value)
    main()
