import threading
import time

import joblib
import pytest

import mrfcm
from mrfcm.datasets import make_planted
from mrfcm.model.stability import bootstrap
from mrfcm.parallel import in_jobs, in_threads


def thread(_):
    time.sleep(0.01)
    return threading.get_ident()


def test_one_thread_is_used_where_one_is_asked_for(monkeypatch):
    with joblib.parallel_config("threading", n_jobs=1):
        assert set(in_jobs(thread, range(6), "")) == {threading.get_ident()}
    with joblib.parallel_config(n_jobs=1):
        assert set(in_jobs(thread, range(6), "")) == {threading.get_ident()}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert {*in_jobs(thread, range(6), ""), *in_threads(thread, range(6))} == {
        threading.get_ident()
    }


def test_joblibs_number_of_jobs_is_followed():
    with joblib.parallel_config("threading", n_jobs=3):
        assert len(set(in_jobs(thread, range(30), ""))) == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_bootstrap_is_the_same_on_processes():
    db = make_planted(80).database
    model = mrfcm.fit(db, max_measures=3)
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        on_processes = bootstrap(model, db, 2).stability
    assert on_processes == bootstrap(model, db, 2).stability
