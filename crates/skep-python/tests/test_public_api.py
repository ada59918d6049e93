import difflib
import os

import api_listings
import pytest
from support import CHECKOUT

UPDATE = "SKEP_STORE_API=1 scripts/pytest.sh -k public_api"


@pytest.mark.parametrize("part", ["rust", "python", "program", "sql"])
def test_the_public_api_is_as_listed(part, tmp_path):
    path = CHECKOUT / "api" / f"{part}.txt"
    found = "\n".join([f"# Made by `{UPDATE}`.", *getattr(api_listings, part)(tmp_path), ""])
    if os.environ.get("SKEP_STORE_API"):
        path.write_text(found)
    listed = path.read_text()
    if found != listed:
        diff = difflib.unified_diff(listed.splitlines(True), found.splitlines(True), f"api/{path.name}", "this build")
        advice = f"The public interface has changed. If that is meant, run `{UPDATE}` and commit api/."
        pytest.fail(f"{''.join(diff)}\n{advice}", pytrace=False)
