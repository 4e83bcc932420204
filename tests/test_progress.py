import pytest
from tqdm import tqdm

from tests.helpers import fill, station


@pytest.mark.parametrize("flags", [[], ["--independent"]])
def test_a_log_file_gets_no_progress_bar(tmp_path, monkeypatch, capsys, flags):
    start = tqdm.__init__
    monkeypatch.setattr(tqdm, "__init__", lambda *args, **options: start(*args, **options | {"delay": 0}))
    station(60).assign(site=["a"] * 30 + ["b"] * 30).to_csv(tmp_path / "in.csv", index=False)
    fill(tmp_path / "in.csv", "--id", "site", *flags)
    assert "\r" not in "".join(capsys.readouterr())
