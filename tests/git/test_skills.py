import re

SKILLS = [
    f"{folder}/skills/autoresearch-{name}/SKILL.md"
    for folder in (".agents", ".claude")
    for name in ("create", "finalize")
]


def test_both_skills_are_installed_for_all_agents_and_follow_the_specification(project):
    assert project.cli("skill", cwd=project.root / "tests").code == 0
    assert project.git("ls-files", "--others").splitlines() == SKILLS
    for path in SKILLS:
        nothing, head, body = project.read(path).split("---\n", 2)
        # Unpacking fails on a second `: `, which would not be a plain YAML string.
        fields = dict(line.split(": ") for line in head.splitlines())
        assert nothing == ""
        assert set(fields) <= {"name", "description", "license", "compatibility"}
        assert fields["name"] == path.split("/")[-2]
        assert 0 < len(fields["description"]) <= 1024
        assert len(fields["compatibility"]) <= 500
        assert 0 < len(body.splitlines()) < 500


def test_the_skills_name_only_commands_and_flags_that_exist(project):
    project.cli("skill")
    text = "".join(map(project.read, SKILLS))
    commands = re.findall(r"^    (\w+)", project.cli("--help").output, re.MULTILINE)
    flags = re.findall(r"--autoresearch[\w-]*", project.pytest("--help").output)
    assert {"init", "finalize"} <= set(re.findall(r"`autoresearch (\w+)", text)) <= set(commands)
    assert set(re.findall(r"--autoresearch[\w-]*", text)) <= set(flags)


def test_the_help_lists_every_command_once_and_the_first_three_on_top(project):
    listed = re.findall(r"^    (\w+) +\w", project.cli("--help").output, re.MULTILINE)
    offered = project.cli("nonsense").output.partition("choose from")[2].partition(")")[0]
    assert listed[:3] == ["init", "status", "finalize"]
    assert sorted(listed) == sorted(re.findall(r"\w+", offered))


def test_an_edited_skill_is_replaced_only_when_forced(project):
    project.cli("skill")
    shipped = project.read(SKILLS[0])
    project.write({SKILLS[0]: shipped.replace("\n", "\r\n").encode("utf-8-sig")})
    assert project.cli("skill").code == 0

    project.write({SKILLS[0]: "my version"})
    refused = project.cli("skill")
    assert (refused.code, project.read(SKILLS[0])) == (4, "my version")
    assert "--force" in refused.output
    assert project.cli("skill", "--force").code == 0
    assert project.read(SKILLS[0]) == shipped
