"""A display for a build's cameras, on a server that has none."""

import shutil
import subprocess
import threading

from ...errors import UserError
from ...runtime import system

START_TIMEOUT = 30.0
_ALTERNATIVE = "If no sensor really needs graphics, --set graphics=false."


class VirtualDisplay:
    def __init__(self) -> None:
        if not (program := shutil.which("Xvfb")):
            raise UserError(
                "The build's cameras would see nothing, since there is no display. Install a "
                f"virtual one with: sudo apt install xvfb libgl1-mesa-dri. {_ALTERNATIVE}"
            )
        # It picks a free display, and prints the number once it is ready.
        command = [program, "-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp"]
        self._server = system.Dependent(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        timer = threading.Timer(START_TIMEOUT, self._server.process.kill)
        timer.start()
        try:
            assert self._server.process.stdout
            with self._server.process.stdout as output:
                number = output.readline().strip()
        finally:
            timer.cancel()
        if not number.isdigit():
            self.close()
            raise UserError(
                "The build's cameras need a display, and Xvfb did not start. Run Xvfb by hand to "
                f"see why, or set DISPLAY. {_ALTERNATIVE}"
            )
        self.name = f":{int(number)}"

    def close(self) -> None:
        self._server.stop(wait=2.0, terminate=True)
