"""Passwords in arguments and settings are masked, and come back whole for the referee."""

import shlex

import pytest

from pytest_autoresearch import passwords, text


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("--db=postgresql://u:pw@host/db", "--db=postgresql://u:***@host/db"),
        ("--db redis://:p@s/s@host:1", "--db redis://:***@host:1"),
        (f"--repo=https://{'t' * 24}@host", "--repo=https://***@host"),
        ("--password 'two words' -x", "--password *** -x"),
        ("--DB-Password=pw --api_key=1", "--DB-Password=*** --api_key=***"),
        ("--token=1 --token=12 --token=1", "--token=*** --token=***2 --token=***"),
        ("-o db_pass=pw -o other=pw", "-o db_pass=*** -o other=pw"),
        ("--dsn 'host=h password=pw user=u'", "--dsn 'host=h password=*** user=u'"),
        ("--url=http://h/?access_token=abc&a=1", "--url=http://h/?access_token=***&a=1"),
        ("""'--config={"secret": "a b"}'""", """'--config={"secret": "***"}'"""),
        ("'PGPASSWORD=pw psql --password \"a b\"'", "'PGPASSWORD=*** psql --password \"***\"'"),
        ("'curl -u me:pw -H \"Authorization: Bearer a.b\"'",
         "'curl -u me:*** -H \"Authorization: Bearer ***\"'"),
    ],
)  # fmt: skip
def test_a_password_is_masked_and_comes_back(typed, shown):
    words = shlex.split(typed)
    passwords.learn(words)
    assert passwords.masked(words) == shlex.split(shown)
    assert passwords.unmasked(shlex.split(shown)) == words
    assert passwords.unknown(shlex.split(shown)) == []


def test_what_only_resembles_one_is_left_alone():
    words = shlex.split(
        "--max-tokens=100 --tokenizer=bpe --password-file=f --bypass=1 --no-password -x -k token "
        "tests/test_a.py::test_token::a http://host:8080/a@b ssh://git@host 'run --token $TOKEN'"
    )
    passwords.learn(words)
    assert passwords.masked(words) == words
    code = 'token = next(tokens); url = f"db://{user}:{password}@{host}"'
    assert text.printable(code) == code


def test_an_echo_is_masked_in_prose_and_ids_stay_readable():
    passwords.learn(["--db=pg://u:hunter%21two@h", "--token", "abc", "--secret=speedy"])
    passwords.learn_environment({"API_TOKEN": "tok-1234", "PWD": "/home/me", "HOME": "home-1"})
    echo = "hunter!two, --token abc, abc, tok-1234, /home/me, home-1, amqp://a:other@h"
    entry = {"output": echo, "notes": [echo], "files": ["speedy.py"], "failed": ["t[a://b:c@d]"]}
    shown = "***, --token ***, abc, ***, /home/me, home-1, amqp://a:***@h"
    assert passwords.masked_entry(entry) == entry | {"output": shown, "notes": [shown]}
    assert text.one_line(echo) == shown
    assert "hunt" not in text.short("x" * 8 + " hunter!two " + "x" * 40, 30)


def test_another_process_needs_only_the_passwords_behind_its_masks(monkeypatch):
    passwords.learn(["--token=first-one", "--token=second-one"])
    handed_over = passwords.behind(["--token=***2"])
    monkeypatch.setattr(passwords, "_masks", {})
    passwords.adopt(handed_over)
    assert passwords.unmasked(["--token=***2"]) == ["--token=second-one"]
    assert passwords.unknown(["--token=***", "--token=***2"]) == ["--token=***"]
