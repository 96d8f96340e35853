import shlex

import mrfcm


def test_the_demo_leaves_a_folder_in_which_its_next_steps_run(cli, tmp_path, few_refits):
    folder = tmp_path / "my demo"
    run = cli("demo", "--out", folder)
    assert run.status == 0
    assert "flights > weather" in run.out
    evaluation = mrfcm.load(folder / "model.json").evaluation
    assert evaluation.split == "time"
    assert evaluation.metrics["roc_auc"].low > 0.6
    assert "Will this flight arrive late?" in (folder / "report.html").read_text(encoding="utf-8")
    steps = [
        shlex.split(line, True)[1:] for line in run.out.splitlines() if line.startswith("  mrfcm ")
    ]
    steps[-1].append("--no-refit")
    assert [cli(*step).status for step in steps] == [0] * 5


def test_the_demo_replaces_no_other_work(cli, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    run = cli("demo", "--out", tmp_path)
    assert (run.status, run.out) == (2, "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
