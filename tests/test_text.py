"""Files as editors really save them."""

import pytest

from app_server.text import decode

NOTE = "Écrivez des tests — déjà vu, “toujours”. Größe: 5 €"
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
}


@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_config_instructions_and_skills_read_like_clean_ones(rig, save):
    config = f'developer_instructions = "Config: {NOTE}"\n' + rig.read(rig.home / "config.toml")
    rig.write(rig.home / "config.toml", save(config))
    rig.write("AGENTS.md", save(f"# Agents\n\nAgents: {NOTE}\n"))
    rig.write(".agents/skills/s/SKILL.md", save(f"---\nname: s\ndescription: Skill: {NOTE}\n---\n"))
    rig.thread().run("Go.")
    sent = rig.model.last.text
    for text in (f"Config: {NOTE}", f"\n# Agents\n\nAgents: {NOTE}", f"- s: Skill: {NOTE} (file"):
        assert text in sent


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("", "utf-8"),
        ("# 🚀🚀🚀\n", "utf-8"),
        ("├── a\n│   └── b\n", "utf-8"),
        ('unit = "µ±°"\n', "utf-8"),
        ('<meta charset="iso-8859-1"> é\n', "utf-8"),
        ("a +AGEAYgBj- b ~{<:Ky~}\n", "utf-8"),
        ('Keep <meta charset="shift_jis"> in C:\\site and ~/site.\n', "utf-8"),
        ("x" * 300_000 + "é", "utf-8"),
        ('model = "x"\n', "utf-16-le"),
        ("Use tabs. Ask José.\n", "cp1252"),
        ("# Правила проекта\nВсегда пишите тесты перед тем, как менять код.\n", "cp1251"),  # noqa: RUF001
        ("# プロジェクトの規則\nコードを変更する前に必ずテストを書いてください。\n", "cp932"),
    ],
    ids=range(12),
)
def test_short_and_unusual_texts(text, encoding):
    assert decode(text.encode(encoding)) == text
