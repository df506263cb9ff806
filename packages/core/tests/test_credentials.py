import pytest

from hotforge.core.credentials import without_credentials


@pytest.mark.parametrize(
    "text",
    [
        "API_KEY=hunter2 run",
        "run --option=TOKEN=hunter2",
        "DB_PASSWORD='a hunter2' run",
        r"-DSECRET=\"hunter2\"",
        "run --api-key hunter2 -v",
        "run --password=hunter2",
        "curl -H 'Authorization: Bearer hunter2'",
        "-DURL=https://me:hunter2@example.invalid/x",
        "https://example.invalid/?access_token=hunter2&a=1",
    ],
)
def test_a_secret_is_hidden_once_and_for_all(text):
    hidden = without_credentials(text)
    assert "hunter2" not in hidden
    assert without_credentials(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "sort --key=2",
        "-DMAX_TOKENS=500",
        "-DKEY_SIZE=32",
        "-DHAVE_TOKEN=1",
        "MONKEY=grey",
        "TOKEN=$SECRET run",
        "if (token==3)",
        "--token --verbose",
    ],
)
def test_what_is_no_secret_stays(text):
    assert without_credentials(text) == text
