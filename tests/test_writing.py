"""A write leaves the old file whole, or replaces it with one that is just as private."""

import os
import subprocess
import sys

import pytest

import pmlik
from pmlik.writing import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes, links and limits are POSIX's")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_text("old")
    return tmp_path / "old"


def write(path):
    with replacing(path) as draft:
        assert not draft.parent.stat().st_mode & 0o077
        draft.write_text("new")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_the_mode_is_kept_through_a_link_too(old, mode):
    old.chmod(mode)
    (link := old.with_name("link")).symlink_to(old.name)
    write(link)
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", mode)


def test_a_new_file_has_the_usual_mode(old):
    write(old.with_name("new"))
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


def test_the_owner_is_kept(old):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(old, 1234, 5678)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


def test_what_may_not_be_replaced(old):
    old.chmod(0o444)
    os.mkfifo(old.with_name("pipe"))
    old.with_name("loop").symlink_to("loop")
    for name, cause in {"old": "read-only", "pipe": "not a file", "loop": "links", "absent/new": "no folder"}.items():
        with pytest.raises(pmlik.InputError, match=cause):
            write(old.parent / name)
    assert (old.read_text(), sorted(os.listdir(old.parent))) == ("old", ["loop", "old", "pipe"])


FAILING_WRITES = """
import resource, signal, pmlik
model = pmlik.iid([1.0, 2, 4, 7], "normal")
draws = model.sample(random_seed=0)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for size in (0, 3_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        pmlik.save(model, "old", draws=draws)
    except pmlik.InputError as error:
        print(error)
"""


def test_a_save_that_runs_out_of_room(old):
    done = subprocess.run([sys.executable, "-c", FAILING_WRITES], cwd=old.parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Cannot write old: File too large.\n" * 3)
    assert (old.read_text(), os.listdir(old.parent)) == ("old", ["old"])
