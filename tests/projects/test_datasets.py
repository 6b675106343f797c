from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import click
import pooch
import pytest

from projects import datasets
from projects.datasets import PinnedFile

CONTENT = "\ufeffa,b\n1,2\n".encode()


@pytest.fixture
def folder(tmp_path):
    served = tmp_path / "served"
    served.mkdir()
    (served / "rows.csv").write_bytes(CONTENT)
    return served


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def pinned(folder, cache, monkeypatch):
    """A file on a loopback server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        Thread(target=http.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{http.server_port}"
        yield PinnedFile(url, "rows.csv", sha256(CONTENT).hexdigest())
        http.shutdown()


def test_a_file_is_downloaded_once(pinned, folder):
    assert pinned.read("", ["a"]).to_dict("list") == {"a": [1], "b": [2]}
    (folder / "rows.csv").unlink()
    assert pinned.read("", ["a"]).to_dict("list") == {"a": [1], "b": [2]}


def test_a_download_with_another_checksum_is_refused_and_not_kept(pinned, folder, cache):
    (folder / "rows.csv").write_text("a,b\n1,3\n")
    with pytest.raises(click.ClickException, match="SHA256"):
        pinned.read("", [])
    assert not list(cache.iterdir())


def test_a_damaged_cached_file_is_downloaded_again(pinned, cache):
    pinned.read("", [])
    (cache / "rows.csv").write_text("a,b\n1,3\n")
    assert pinned.read("", [])["b"].item() == 2


def test_a_failed_download_names_the_way_out(pinned):
    with pytest.raises(click.ClickException, match=r"(?s)404.*give --data"):
        replace(pinned, name="gone.csv").read("", [])


@pytest.mark.parametrize("name", [".", "rows.csv"])
def test_a_path_is_the_file_or_its_folder_and_downloads_nothing(pinned, folder, cache, name):
    assert pinned.read(str(folder / name), ["a"])["b"].item() == 2
    assert not cache.exists()


def test_a_given_file_that_differs_is_read_and_reported(pinned, folder, capsys):
    (folder / "rows.csv").write_text("a,b\n1,3\n")
    assert pinned.read(str(folder), [])["b"].item() == 3
    assert "not the pinned rows.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no file"),
        (b"", "not a CSV file"),
        (b"c\n1\n", r"lacks the columns \['a'\]"),
    ],
)
def test_a_wrong_path_is_a_clear_error(pinned, tmp_path, content, message):
    if content is not None:
        (tmp_path / "other.csv").write_bytes(content)
    with pytest.raises(click.ClickException, match=message):
        pinned.read(str(tmp_path / "other.csv"), ["a"])


@pytest.mark.parametrize("file", [datasets.ATTRITION, datasets.NHANES_X, datasets.NHANES_Y])
def test_the_pinned_checksums_are_those_of_the_real_files(file, data_folder):
    assert sha256((data_folder / file.name).read_bytes()).hexdigest() == file.sha256
