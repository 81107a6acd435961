import gc

from utils.progress import silent
from utils.subprocesses import run_apart


def collects(report):
    return gc.isenabled()


def test_a_worker_collects_its_garbage_while_it_works():
    assert run_apart(collects, silent, stopped="") is True
