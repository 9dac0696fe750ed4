from app_server.config.load import load_layers
from app_server.home import Home
from app_server.services.server import ServerServices


class Disk:
    """A home and a repository, for tests that need no server process."""

    def __init__(self, root):
        self.root = root
        self.home, self.repo = root / "home", root / "repo"
        (self.repo / ".git").mkdir(parents=True)
        self.server = ServerServices(Home(self.home))

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(self.root / target)

    def load(self, overrides=None, cwd=None):
        return load_layers(self.server, cwd or self.repo, overrides)

    @property
    def config(self):
        return self.load().config

    def trust(self, level="trusted", accept=False, more=""):
        text = f'{more}\n[projects."{self.repo}"]\ntrust_level = "{level}"\n'
        if accept:
            text += f'accepted_content = "{self.load().contents[0].digest}"\n'
        self.write("home/treadle/config.toml", text)
