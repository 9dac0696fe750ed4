import os

import pytest

from app_server.agent.instruction_files import find_instructions
from app_server.agent.skills import find_skills, read_skill
from protocol.inputs import SkillInput


def instructions(disk, folder="repo"):
    return find_instructions(disk.server.home, disk.config, disk.root / folder)


def skills(disk, folder="repo"):
    return find_skills(disk.server, disk.config, disk.root / folder)


def skill_text(name, description="Does it."):
    return f"---\nname: {name}\ndescription: {description}\n---\nBody of {name}.\n"


def test_one_file_from_each_folder_from_general_to_specific(disk):
    disk.write("home/config.toml", 'project_doc_fallback_filenames = ["TEAM.md"]')
    used = ["home/AGENTS.md", "repo/AGENTS.override.md", "repo/a/TEAM.md", "repo/a/b/AGENTS.md"]
    unused = ["AGENTS.md", "repo/AGENTS.md", "repo/a/b/TEAM.md", "repo/a/b/c/AGENTS.md"]
    for name in used + unused:
        disk.write(name, f"<{name}>\n")
    disk.write("repo/a/b/AGENTS.override.md", " \n")
    found = instructions(disk, "repo/a/b")
    assert found.sources == [str(disk.root / name) for name in used]
    assert [line[1:-1] for line in found.text.splitlines() if line[:1] == "<"] == used
    assert found.warnings == []


def test_the_limit_cuts_between_characters_and_warns(disk):
    disk.write("home/config.toml", "project_doc_max_bytes = 4")
    first, second = disk.write("repo/AGENTS.md", "abcé"), disk.write("repo/a/AGENTS.md", "more")
    found = instructions(disk, "repo/a")
    assert found.text.endswith("\n\nabc")
    causes = [warning.split(":")[0] for warning in found.warnings]
    assert causes == [f"{first} was cut short", f"{second} was left out"]


@pytest.mark.parametrize(
    ("target", "trusted", "followed"),
    [
        ("repo/docs/CLAUDE.md", False, True),
        ("repo/.env", True, False),
        ("user/.ssh/id_ed25519", True, False),
        ("user/diary.md", True, False),
        ("user/shared/AGENTS.md", False, False),
        ("user/shared/AGENTS.md", True, True),
    ],
)
def test_a_repositorys_link_is_followed_only_to_instructions(disk, target, trusted, followed):
    disk.write(target, "the content")
    disk.link("repo/AGENTS.md", target)
    if trusted:
        disk.trust()
    found = instructions(disk)
    assert ("the content" in found.text, len(found.warnings)) == (followed, 0 if followed else 1)


def test_a_pipe_is_not_waited_on(disk):
    os.mkfifo(disk.repo / "AGENTS.md")
    assert instructions(disk).warnings == [
        f"{disk.repo}/AGENTS.md was left out. Not a regular file."
    ]


def test_skills_are_found_in_every_root_once(disk):
    disk.write("repo/a/.agents/skills/near/SKILL.md", skill_text("near"))
    disk.write("repo/.codex/skills/group/far/SKILL.md", skill_text("far"))
    disk.write("home/skills/mine/SKILL.md", skill_text("mine"))
    disk.write("home/skills/.system/other/SKILL.md", skill_text("other"))
    disk.link("user/.agents/skills/mine", "home/skills/mine")
    disk.link("home/skills/circle", "home/skills")
    found = [(each.metadata.name, each.metadata.scope) for each in skills(disk, "repo/a").skills]
    assert found == [("near", "repo"), ("far", "repo"), ("mine", "user")]


def test_a_bad_skill_is_reported_and_the_rest_load(disk):
    disk.write("home/skills/a/SKILL.md", "No front matter.")
    disk.write("home/skills/b/SKILL.md", "---\nname: b\n---\n")
    disk.write("home/skills/c/SKILL.md", "---\ndescription: Never closed.\n")
    disk.write("home/skills/d/SKILL.md", skill_text("d"))
    disk.write("user/private/SKILL.md", skill_text("private"))
    disk.link("repo/.agents/skills/x", "user/private")
    found = skills(disk)
    assert [each.metadata.name for each in found.skills] == ["d"]
    causes = [
        "outside the project",
        "front matter between",
        "no description",
        "front matter between",
    ]
    for cause, error in zip(causes, found.errors, strict=True):
        assert cause in error.message


def test_the_model_gets_an_enabled_skill_that_the_user_names(disk):
    for name in ("on", "off", "manual"):
        disk.write(f"home/skills/{name}/SKILL.md", skill_text(name))
    disk.write(
        "home/skills/manual/agents/openai.yaml", "policy: {allow_implicit_invocation: false}"
    )
    off = disk.home / "skills/off"
    disk.write("home/config.toml", f'[[skills.config]]\npath = "{off}"\nenabled = false')

    def read(name, path):
        return read_skill(
            disk.server, disk.config, disk.repo, SkillInput(name=name, path=str(path))
        )

    assert "Body of manual." in read("x", disk.home / "skills/manual/SKILL.md")
    with pytest.raises(OSError, match="disabled"):
        read("off", off)
    with pytest.raises(OSError, match="No such skill"):
        read("x", disk.home / "config.toml")


def test_a_repository_made_for_claude_code_needs_no_config(rig):
    rig.write("CLAUDE.md", "Use tabs. See @docs/style.md.")
    rig.write("docs/style.md", "Name things plainly.")
    rig.write(".claude/skills/knots/SKILL.md", skill_text("knots", "Ties a bowline."))
    rig.thread().run()
    for words in ("Use tabs.", "Name things plainly.", "knots: Ties a bowline."):
        assert words in rig.model.last.text


def test_claude_md_is_each_folders_last_resort(disk):
    disk.write("home/config.toml", 'project_doc_fallback_filenames = ["TEAM.md"]')
    used = ["AGENTS.md", "a/TEAM.md", "a/b/CLAUDE.md", "a/b/c/.claude/CLAUDE.md"]
    for name in [*used, "CLAUDE.md", "a/CLAUDE.md", "a/b/.claude/CLAUDE.md"]:
        disk.write(f"repo/{name}", "Text.")
    assert instructions(disk, "repo/a/b/c").sources == [str(disk.repo / name) for name in used]


def test_claude_md_imports_only_the_projects_markdown(disk):
    text = (
        "@docs/a.md @.env @key.md @../user/diary.md @absent.md `see @code.md`\n```\n@code.md\n```"
    )
    disk.write("repo/CLAUDE.md", text)
    disk.write("repo/docs/a.md", "@b.md and @../CLAUDE.md")
    for name in ("repo/docs/b.md", "repo/code.md", "repo/.env", "user/diary.md"):
        disk.write(name, "Text.")
    disk.link("repo/key.md", "repo/.env")
    found = instructions(disk)
    assert found.sources == [str(disk.repo / x) for x in ("CLAUDE.md", "docs/a.md", "docs/b.md")]
    assert [warning.split(",")[0] for warning in found.warnings] == ["key.md", "../user/diary.md"]


def test_skills_as_claude_code_takes_them(disk):
    written = {
        ".agents/skills/both": skill_text("both", "Ours."),
        ".claude/skills/both": skill_text("both", "A copy."),
        ".claude/skills/bare": "# Title\n\nThe first\nparagraph.\n\nMore.",
        ".claude/skills/hint": "---\nargument-hint: [file] [format]\n---\nConverts.",
        ".claude/skills/manual": "---\ndisable-model-invocation: true\n---\nDeploys.",
    }
    for folder, text in written.items():
        disk.write(f"repo/{folder}/SKILL.md", text)
    found = skills(disk)
    assert found.errors == []
    assert [(x.metadata.name, x.metadata.description, x.advertised) for x in found.skills] == [
        ("both", "Ours.", True),
        ("bare", "The first paragraph.", True),
        ("hint", "Converts.", True),
        ("manual", "Deploys.", False),
    ]
