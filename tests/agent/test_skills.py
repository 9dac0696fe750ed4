"""Skills as people really write, install and collect them."""

import re

import pytest

from app_server.agent.skills import find_skills
from protocol.conformance.replies import call, run
from tests.agent.test_instructions import skill_text

DESCRIPTIONS = {
    "Use when: tests fail #1": "Use when: tests fail #1",
    "[beta] one\n  two: three": "[beta] one two: three",
    '"quoted: \\u00e9"': "quoted: é",
    "'it''s' # a comment": "it's",
    "|\n  one\n  two": "one two",
    ">-\n\tone\n\ttwo": "one two",
    "> on the same line": "on the same line",
    "|\nnot indented\nat all": "not indented at all",
    "one\nhttps://example.com": "one https://example.com",
    "\n  Use when: asked": "Use when: asked",
    "\n  - one\n  - two": "- one - two",
    '"Say "hi" first"': 'Say "hi" first',
    "'It's fine'": "It's fine",
    '"Ship" or "deploy": both': '"Ship" or "deploy": both',
    '"In C:\\Users\\me"': "In C:\\Users\\me",
    '"never closed': '"never closed',
    "@bot *bold* `code` {{x}} %y &z !w": "@bot *bold* `code` {{x}} %y &z !w",
    "Examples:\n\n<example>\nuser: hi\ndescription: no\n</example>": "Examples: <example>",
}
HEADERS = [
    "---\nname: no\ndescription: D.\nargument-hint: [a] [b: c]\n---",
    "---\nname: no\nallowed-tools: Bash(git add:*), Read: all\ndescription: D.\n---",
    "---\nname: no\nglobs: *.py\nauthor: @me\nmodel: {{model}}\ndescription: D.\n---",
    "---\nname: no\nmetadata:\n\tnote: a: b\n  tags: [a, b\ndescription: D.\n---",
    '---\nname: "no" # why\ntitle: "a" b\ndescription: D.\n# a comment\nbell: \x07\n---',
    "---\nname:no\ndescription:D.\n---",
    "---\nName : no\nDescription:\u00a0D.\n---",
    "---\n  name: no\n  description: D.\n  also: a: b\n---",
    "---\nname: no\ndescription: D.\n...",
    "\n<!-- Generated. -->\n----  \nname: no\ndescription: D.\n----",
    "\ufeff---\r\nname: no\r\ndescription: D.\r\nhint: `x`\r\n---",
    "---\nname: no\ndescription: D.\nnotes: " + "[" * 20_000 + "\n---",
]


@pytest.mark.parametrize(
    ("text", "meant"),
    [(skill_text("no", written), meant) for written, meant in DESCRIPTIONS.items()]
    + [(f"{header}\nBody.\n", "D.") for header in HEADERS],
    ids=lambda value: value[:60],
)
def test_front_matter_as_people_write_it(disk, text, meant):
    disk.write("home/skills/s/SKILL.md", text)
    (skill,) = find_skills(disk.server, disk.config, disk.repo).skills
    assert (skill.metadata.name, skill.metadata.description) == ("no", meant)


def test_a_slip_does_not_undo_a_skills_wish_to_stay_unlisted(disk):
    slip = "D.\nhint: [a] [b]\ndisable-model-invocation: true # Costly."
    disk.write("home/skills/a/SKILL.md", skill_text("a", slip))
    disk.write("home/skills/b/SKILL.md", skill_text("b"))
    extras = "interface:\n  display_name: B: two\npolicy:\n  allow_implicit_invocation: false"
    disk.write("home/skills/b/agents/openai.yaml", extras)
    a, b = find_skills(disk.server, disk.config, disk.repo).skills
    assert (a.advertised, b.advertised) == (False, False)
    assert b.metadata.interface.display_name == "B: two"


def test_linked_skills_can_be_read_and_the_rest_of_their_home_cannot(rig):
    links, home, keys = rig.user_home / ".agents/skills", rig.home, rig.user_home / ".ssh"
    for folder in (home / "pack/skills/knots", home / "solo", keys / "stray"):
        rig.write(folder / "SKILL.md", skill_text(folder.name))
    rig.write(home / "pack/skills/shared.md", "Body of shared.")
    private = ["auth.json", "pack/token", "solo/.git/config", "solo/.env", "solo/leak"]
    for name in private[:-1]:
        rig.write(home / name, "Private words.")
    (home / "solo/leak").symlink_to(home / "auth.json")
    links.mkdir(parents=True)
    targets = {"a": home / "pack/skills", "b": home / "solo", "c": keys / "stray", "d": home}
    for name, target in targets.items():
        (links / name).symlink_to(target)
    wanted = "a/knots/SKILL.md a/shared.md b/SKILL.md"
    rig.model.script(
        [
            run(f"cd {links}; cat {wanted} c/SKILL.md; cd {home}; cat {' '.join(private)}", "cat"),
            call("read", {"path": f"{links}/a/knots/SKILL.md"}, call_id="read"),
            call("read", {"path": f"{links}/b/leak"}),
        ]
    )
    (warning,) = rig.thread().run().sent("warning")

    request = rig.model.last
    assert re.findall(r"Body of (\w+)", request.output("cat")) == ["knots", "shared", "solo"]
    assert "Body of knots." in request.output("read")
    assert "Private words." not in request.text
    assert f"{keys}/stray/SKILL.md, which the sandbox hides" in warning["message"]
    assert sorted(re.findall(r"^- (\w+): Does it", request.text, re.MULTILINE)) == ["knots", "solo"]


def test_the_model_hears_only_of_skills_that_are_enabled_and_not_manual(rig):
    for name, more in {"on": "", "off": "", "manual": "\ndisable-model-invocation: true"}.items():
        rig.write(rig.home / f"skills/{name}/SKILL.md", skill_text(name, f"Does it.{more}"))
    rig.configure(skills={"config": [{"name": "off", "enabled": False}]})
    assert rig.thread().run().sent("warning") == []
    listed = [line for line in rig.model.last.text.splitlines() if "SKILL.md" in line]
    assert listed == [f"- on: Does it. (file: {rig.home}/skills/on/SKILL.md)"]


@pytest.mark.parametrize(
    ("count", "window", "loss"),
    [
        (20, 200_000, "descriptions are cut at 150 characters"),
        (230, 200_000, "have no description"),
        (230, 16_000, "are named"),
    ],
)
def test_every_one_of_many_skills_can_be_found(rig, count, window, loss):
    names = [f"skill-number-{number:03}" for number in range(count)]
    for name in names:
        text = skill_text(name, "word " * 100 + f"Finds {name}s.")
        rig.write(rig.user_home / f".agents/skills/{name}/SKILL.md", text)
    rig.configure(model_context_window=window)

    def search(request):
        (path,) = re.findall(r"grep -i WORD (\S+)", request.text)
        last = f"grep 'Finds {names[-1]}s' {path} | grep -o '/.*SKILL.md'"
        return run(f"grep -c Finds {path}; cat $({last})", "search")

    rig.model.script(search)
    thread = rig.thread()
    (warning,) = thread.run().sent("warning")
    assert f"list of {count} skills" in warning["message"]
    assert loss in warning["message"]
    (section,) = re.findall(r"(?s)<skills>.*</skills>", rig.model.last.text)
    assert len(section) <= min(8000, window // 8)
    assert all(name in section for name in names) == (window > 16_000)
    assert f"\n{count}\n" in rig.model.last.output("search")
    assert f"Body of {names[-1]}." in rig.model.last.output("search")
    assert thread.run().sent("warning") == []
    assert rig.model.last.text.count("<skills>") == 1
