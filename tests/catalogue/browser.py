"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import itertools
import json
import os
import select
import subprocess
import time

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
SECONDS = 120


class Browser:
    """One tab. `errors` collects what its scripts throw."""

    def __init__(self, program, profile):
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >/dev/null', "sh", program, *FLAGS.split()]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
        )
        self._numbers, self._unread, self._session, self.errors = itertools.count(1), b"", {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Runtime.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def _post(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        return message["id"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], SECONDS)[0], "Chromium does not answer"
            data = os.read(self._process.stdout.fileno(), 1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)

    def send(self, method, **params):
        """Gives {} if the page goes away first."""
        number = self._post(method, **params)
        while (message := self._receive()).get("id") != number:
            if message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"]["exceptionDetails"])
        return message.get("result", {})

    def value(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer.get("result", {}).get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + SECONDS
        while not self.value(f"document.readyState == 'complete' && Boolean({condition})"):
            assert time.monotonic() < deadline, f"{condition} is false at {self.value('location.href')}"
            time.sleep(0.02)

    def leave(self, script):
        """Runs a script that loads a page anew, and waits for that."""
        self.value(f"window.isOld = true; {script}")
        self.wait_for("!window.isOld")

    def resize(self, width):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)

    def open(self, address, width=1300):
        self.resize(width)
        self.value("window.isOld = true")
        self.send("Page.navigate", url=address)
        self.wait_for("!window.isOld")

    def search(self, text):
        self.value("document.getElementById('search').focus(); document.getElementById('search').select()")
        self.send("Input.insertText", text=text)

    def enter(self, page):
        self.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)
        self.wait_for(f"location.pathname.endsWith({page!r})")

    def close(self):
        self._session = {}
        self._post("Browser.close")
        self._process.communicate(timeout=SECONDS)
