"""A real Neovim with the plugin, driven by keys and commands over its own RPC."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pynvim
import pytest

from protocol.conformance.expect import eventually
from tests import programs

PLUGIN = Path(__file__).parents[3] / "nvim-client"
OLDEST, NEWEST = "0.10.4", "0.12.2"

# For the end-to-end flows, and for what rests on something that Neovim has changed in between.
on_both_versions = pytest.mark.parametrize("version", [OLDEST, NEWEST])

# Stands where a user's picker and notification plugins would.
USER_INTERFACE = """
_G.notices, _G.events = {}, {}
vim.notify = function(message) table.insert(notices, message) end
vim.ui.select = function(items, options, choose)
  local labels = vim.tbl_map(options.format_item, items)
  _G.dialog = { prompt = options.prompt, labels = labels }
  _G.respond = function(index) choose(items[index], index) end
end
vim.ui.input = function(options, confirm)
  _G.dialog, _G.respond = { prompt = options.prompt }, confirm
end
vim.api.nvim_create_autocmd('User', {
  pattern = 'Treadle*',
  callback = function(event) table.insert(events, { event.match, event.data }) end,
})
"""


def pause_to_read():
    """The plugin takes an approval that comes at once for a stray or repeated key."""
    time.sleep(0.8)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def executable(version):
    return programs.conda(f"nvim-{version}", f"nvim={version}") / "nvim"


def environment(rig):
    """The rig's, with `treadle` on PATH as after an install."""
    path = os.pathsep.join([str(Path(rig.command[0]).parent), rig.env["PATH"]])
    return rig.env | {"PATH": path, "LANG": "C.UTF-8"}


class Editor:
    def __init__(self, version, rig):
        self.rig = rig
        variables = [f"{name}={value}" for name, value in environment(rig).items()]
        command = [str(executable(version)), "--clean", "-n", "--embed", "--headless"]
        self.nvim = pynvim.attach("child", argv=["env", "-i", *variables, *command])
        self.nvim.api.set_current_dir(str(rig.workspace))
        self.lua("vim.opt.runtimepath:prepend(...)", str(PLUGIN))
        # Modelines are off by default for root, as which CI may run.
        self.command("set columns=160 lines=50 modeline | runtime plugin/treadle.lua")
        self.lua(USER_INTERFACE)
        self.pid = self.eval("getpid()")

    def command(self, line):
        self.nvim.command(line)

    def lua(self, code, *arguments):
        return self.nvim.exec_lua(code, *arguments)

    def eval(self, expression):
        return self.nvim.eval(expression)

    def keys(self, keys):
        """Type, and return once Neovim has taken the keys in."""
        assert self.nvim.input(keys) == len(keys.encode())
        self.eval("1")

    def until(self, condition, what):
        try:
            return eventually(condition, what)
        except AssertionError as error:
            error.add_note(f"chat:\n{self.chat}\nnotices: {self.notices}\ndialog: {self.dialog}")
            error.add_note(f"messages: {self.nvim.command_output('messages')}")
            raise

    def lines(self, name="%"):
        return self.nvim.call("getbufline", name, 1, "$")

    def shown(self, kind):
        """The buffer of this kind (chat, prompt, before, after) in the current tab page."""
        buffers = self.eval("tabpagebuflist()")
        names = {self.nvim.call("bufname", number): number for number in buffers}
        return next((n for name, n in names.items() if name.startswith(f"treadle://{kind}/")), None)

    @property
    def chat(self):
        return "\n".join(self.lines(self.shown("chat") or -1))

    @property
    def prompt(self):
        return "\n".join(self.lines(self.shown("prompt") or -1))

    @property
    def title(self):
        return self.in_chat("nvim_eval_statusline(&winbar, {'maxwidth': 200}).str")

    @property
    def status(self):
        return self.lua("return require('treadle').status()")

    @property
    def notices(self):
        return self.lua("return notices")

    @property
    def dialog(self):
        return self.lua("return dialog")

    def events(self, name):
        return [data for event, data in self.lua("return events") if event == name]

    def in_chat(self, expression):
        """Evaluate a Vimscript expression in the transcript's window."""
        code = """
            local buffer, expression = ...
            return vim.api.nvim_buf_call(buffer, function() return vim.fn.eval(expression) end)
        """
        return self.lua(code, self.shown("chat"), expression)

    def sees(self, text):
        self.until(lambda: text in self.chat, f"{text!r} in the chat")

    def is_told(self, text):
        self.until(lambda: any(text in each for each in self.notices), f"a notice with {text!r}")

    def finishes(self, turns=1):
        self.until(lambda: len(self.events("TreadleTurnCompleted")) >= turns, f"{turns} turn ends")

    def is_asked(self, prompt):
        self.until(lambda: prompt in (self.dialog or {}).get("prompt", ""), f"dialog {prompt!r}")
        return self.dialog

    def respond(self, prompt, answer):
        """Pick the choice that starts with `answer`, or type it. None dismisses the dialog."""
        labels = self.is_asked(prompt).get("labels")
        if labels and answer is not None:
            approves = "Decline" in labels and not answer.startswith("Decline")
            if approves or (prompt, answer) == ("Do you trust", "Yes"):
                pause_to_read()
            answer = next(n for n, label in enumerate(labels, 1) if label.startswith(answer))
        self.lua("dialog = nil; respond((...) ~= vim.NIL and (...) or nil)", answer)

    def enters_secret(self, secret):
        self.until(lambda: self.nvim.api.get_mode()["mode"] == "c", "the hidden input")
        self.nvim.input(f"{secret}<CR>")

    def open(self):
        """Open the chat and wait for its thread."""
        self.keys("<Esc>:Treadle<CR>")
        self.until(lambda: self.events("TreadleStatus"), "a thread")

    def ask(self, message):
        self.keys(f"<Esc>:Treadle<CR>{message}<C-s>")

    def reviews(self):
        self.until(lambda: self.shown("after"), "a proposed change in diff mode")
        pause_to_read()

    def server_pid(self):
        (job,) = [each for each in self.nvim.api.list_chans() if each["stream"] == "job"]
        return self.nvim.call("jobpid", job["id"])

    def kill(self, how=signal.SIGKILL):
        nvim, self.nvim = self.nvim, None
        os.kill(self.pid, how)
        eventually(lambda: not is_running(self.pid), "Neovim to end")
        nvim.close()

    def quit(self):
        """Leave as a user does. An error in a callback shows only in `v:errmsg`."""
        if self.nvim:
            nvim, self.nvim = self.nvim, None
            try:
                error, shown = nvim.vvars["errmsg"], nvim.command_output("messages")
                # Neovim's own file type plugins leave errors there that they have silenced.
                assert not (error and error.splitlines()[0] in shown), shown
            finally:
                with suppress(EOFError):
                    nvim.quit()
                nvim.close()
