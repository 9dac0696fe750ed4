"""Which variables a command inherits."""

import pytest

from app_server.config.sandbox import EnvironmentPolicy
from app_server.processes.environment import filter_environment, merge_login

SECRET = {
    "DATABASE_URL": "postgres://me:word@db/app",
    "REDIS_URL": "redis://:word@cache",
} | dict.fromkeys(
    [
        *("API_KEY", "APIKEY", "AWS_ACCESS_KEY_ID", "gh_token", "npm_config__authToken"),
        *("MYSQL_PWD", "SLACK_WEBHOOK_URL", "OTEL_EXPORTER_OTLP_HEADERS", "CI_JOB_JWT"),
    ],
    "x",
)
PLAIN = {
    "HOMEPAGE": "https://example.com:8080/a@b",
    "HTTPS_PROXY": "http://me:word@proxy",
} | dict.fromkeys(
    ["PATH", "PWD", "OLDPWD", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_0", "TOKENIZERS_PARALLELISM"], "x"
)


def test_secrets_are_told_from_settings():
    assert filter_environment(SECRET | PLAIN, EnvironmentPolicy()) == PLAIN


@pytest.mark.parametrize(
    ("policy", "names"),
    [
        ({}, "HOME OTHER"),
        ({"inherit": "core"}, "HOME"),
        ({"inherit": "none", "set": {"A_TOKEN": "given"}}, "A_TOKEN"),
        ({"ignore_default_excludes": True}, "A_TOKEN HOME OTHER"),
        ({"exclude": ["o*"]}, "HOME"),
        ({"include_only": ["h?me", "provider"], "set": {"NEW": "1"}}, "HOME"),
    ],
)
def test_the_policy_never_lets_a_providers_key_through(policy, names):
    variables = dict.fromkeys(["A_TOKEN", "HOME", "OTHER", "PROVIDER"], "x")
    kept = filter_environment(variables, EnvironmentPolicy(**policy), {"PROVIDER"})
    assert sorted(kept) == names.split()


@pytest.mark.parametrize(
    ("launched", "login", "expected"),
    [
        ("/usr/bin:/bin", "/brew:/usr/bin:/bin", "/brew:/usr/bin:/bin"),
        ("/venv:/usr/bin", "/shims:/usr/bin", "/venv:/shims:/usr/bin"),
        ("/b:/a:/usr/bin", "/a:/b", "/b:/a:/usr/bin"),
        ("/usr/bin:/bin", "/usr/local/bin:/usr/bin", "/usr/local/bin:/usr/bin:/bin"),
    ],
)
def test_a_profiles_path_yields_to_the_launch_but_not_to_the_system(launched, login, expected):
    assert merge_login({"PATH": launched}, {"PATH": login, "SHLVL": "2"}) == {"PATH": expected}
