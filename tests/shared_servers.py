"""Passes one server from test to test, among the tests that are marked `shared_server`.

A server's first turn and first command cost more than most tests do. A test that reaches beyond its
own threads and folders fails at that point, whatever ran before it, until it is marked
`own_server`. With `--cold-starts`, as in `scripts/test --all`, every test has its own.
"""

from contextlib import ExitStack, contextmanager, suppress

import pytest

from protocol.conformance.sharing import SharedRig


class PassedOnRig(SharedRig):
    """Tests may write in `$HOME`, but not a shell's start-up files, which a server reads once."""

    def __enter__(self):
        super().__enter__()
        self._usual_command, self._usual_folders = list(self.command), self._folders()
        return self

    def has_new_folders(self):
        """Such as one for a stand-in program, which may still be running."""
        return self._folders() != self._usual_folders

    def _folders(self):
        return {each for each in self.root.iterdir() if not each.name.startswith("stderr-")}

    @property
    def user_home(self):
        return self.root / "user"

    @property
    def _own_folders(self):
        return [*super()._own_folders, self.user_home]

    def start(self, *arguments, **capabilities):
        if self.command != self._usual_command:
            self._outgrow()
        return super().start(*arguments, **capabilities)

    def renew(self):
        """A job that a test has left running would go on in the next test's workspace."""
        for server in set(self.servers).intersection(self._spares):
            for thread in {x.params["threadId"] for x in server.transcript.find("turn/started")}:
                server.reply_to(server.post("thread/backgroundTerminals/clean", threadId=thread))
        super().renew()

    def _outgrow(self):
        self.outgrown = True
        pytest.fail("This test needs a server of its own. Mark it `own_server`.")


class SharedServers:
    def __init__(self, command, launch):
        self._command, self._launch, self._idle = command, launch, None

    @contextmanager
    def lend(self, has_passed):
        """A rig is kept only after a test that has passed, so that one failure causes no more."""
        rig, self._idle = self._idle or PassedOnRig(self._command, self._launch).__enter__(), None
        with ExitStack() as discard:
            discard.push(rig)
            yield rig
            if has_passed() and not rig.has_new_folders():
                with suppress(OSError):  # A folder that cannot be emptied.
                    rig.renew()
                    discard.pop_all()
                    self._idle = rig

    def close(self):
        if self._idle:
            self._idle.__exit__()
