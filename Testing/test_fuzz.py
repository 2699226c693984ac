import json
import subprocess
import sys

import fuzz
import pytest


@pytest.mark.parametrize("reader", fuzz.READERS)
def test_damaged_input_is_read_or_refused_within_the_caps(reader, tmp_path):
    finished = subprocess.run([sys.executable, fuzz.__file__, reader, tmp_path], capture_output=True, check=True)
    assert set(json.loads(finished.stdout)) == {"read", "refused"}
