"""What only shows in a process of its own: imports, compiling, encodings, pipes and Ctrl-C."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib.metadata import version

import pytest

import mrfcm.errors
import mrfcm.progress
from mrfcm.compiled import COMPILING

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and pipes differ on Windows")

HEAVY = {"numpy", "numba", "pandas", "pyarrow", "duckdb", "scipy", "sklearn", "matplotlib"}
KERNELS = """
    from mrfcm.compiled import kernel

    @kernel
    def double(x):
        return 2 * x

    print(double(2), double(0.25))
"""


@pytest.fixture
def package(tmp_path):
    """A fresh install of just enough of the package, with one kernel, beside the script."""
    folder = tmp_path / "mrfcm"
    folder.mkdir()
    for module in (mrfcm, mrfcm.compiled, mrfcm.errors, mrfcm.progress):
        shutil.copy(module.__file__, folder)
    (folder / "example.py").write_text(textwrap.dedent(KERNELS))
    return folder


def start(folder, source, **settings):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source), encoding="utf-8")
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment | {name: str(value) for name, value in settings.items()},
        # A test runner in the background passes on an order to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return process.returncode, out, err


def program(body):
    """The source of the real program, but with one command that has this body."""
    return (
        "import sys, time, typer\n"
        "from mrfcm.cli import app\n"
        "from mrfcm.cli.output import print_json, print_table\n"
        "only = typer.Typer(pretty_exceptions_enable=False)\n"
        "@only.command()\n"
        f"def command():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "app.build_app = lambda: only\n"
        "app.main()\n"
    )


def test_help_imports_nothing_heavy(tmp_path):
    source = """
        import atexit, sys
        from mrfcm.cli.app import main
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        main(["--help"])
    """
    status, out, modules = finish(start(tmp_path, source))
    assert status == 0
    assert out.index("demo") < out.index("inspect") < out.index("simulate")
    assert "mrfcm.cli.fit" in modules.split()
    assert not HEAVY & set(modules.split())


def test_version_is_that_of_the_package(cli):
    run = cli("--version")
    assert (run.status, run.out) == (0, f"mrfcm {version('mrfcm')}\n")


def test_compiling_is_announced_once_and_only_when_it_happens(tmp_path, package):
    source = "import mrfcm.example"
    status, out, err = finish(start(tmp_path, source))
    assert (status, out) == (0, "4 0.5\n")
    assert err.startswith(COMPILING)
    assert err.count("\n") == 1
    assert finish(start(tmp_path, source)) == (0, "4 0.5\n", "")


def test_other_code_compiles_unannounced(tmp_path):
    source = "import numba, mrfcm.compiled; print(numba.njit(lambda x: x + 1)(1))"
    assert finish(start(tmp_path, source)) == (0, "2\n", "")


def test_kernels_run_with_nowhere_to_keep_them(tmp_path, package):
    # A file where a folder is needed stops even a user whom permissions do not.
    blocked, temporary = package / "__pycache__", tmp_path / "tmp"
    blocked.touch()
    temporary.mkdir()
    process = start(
        tmp_path, "import mrfcm.example", HOME=blocked, XDG_CACHE_HOME=blocked, TMPDIR=temporary
    )
    status, out, err = finish(process)
    assert (status, out) == (0, "4 0.5\n")
    assert "NUMBA_CACHE_DIR" in err
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, encoding):
    body = """
        print_table(["name"], [["水"]])
        print("水")
        raise app.InputError("No 水.")
    """
    status, out, err = finish(start(tmp_path, program(body), PYTHONIOENCODING=encoding))
    assert (status, out.count("\\u6c34"), err) == (2, 2, "error: No \\u6c34.\n")


@pytest.mark.parametrize("writing", ["print_table(['a'], [[1]])", "print_json([1])", "print(1)"])
def test_a_closed_pipe_ends_quietly(tmp_path, writing):
    with start(tmp_path, program(writing), PYTHONUNBUFFERED="") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 1


WAITING = "print('ready', flush=True); [time.sleep(0.05) for _ in range(1200)]"
INTERRUPTED_WHILE = {
    "working": WAITING,
    "in a library that raises its own error": f"""
        try:
            {WAITING}
        except KeyboardInterrupt:
            raise RuntimeError("Query interrupted") from None
    """,
    "in a finaliser": f"""
        class Slow:
            def __del__(self):
                {WAITING}
        Slow()
        {WAITING}
        print("went on")
    """,
}


@pytest.mark.parametrize("place", INTERRUPTED_WHILE)
def test_ctrl_c_ends_quietly_and_leaves_no_draft(tmp_path, place):
    work = textwrap.indent(textwrap.dedent(INTERRUPTED_WHILE[place]), "    ")
    body = (
        "from mrfcm.atomic import replacing\n"
        f"with replacing({str(tmp_path / 'out' / 'file')!r}) as draft:\n"
        f"    draft.touch()\n{work}"
    )
    process = start(tmp_path, program(body))
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGINT)
    status, out, err = finish(process)
    assert (status, err) == (130, "")
    assert "went on" not in out
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("files", "kept"), [("*.nbi", 0), ("*.nbc", 99)])
def test_a_damaged_cache_is_written_anew(tmp_path, package, files, kept):
    finish(start(tmp_path, "import mrfcm.example"))
    for file in package.rglob(files):
        file.write_bytes(file.read_bytes()[:kept])
    status, out, err = finish(start(tmp_path, "import mrfcm.example"))
    assert (status, out, err.startswith(COMPILING)) == (0, "4 0.5\n", True)


NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))\n"


def test_kernels_run_on_a_full_disk(tmp_path, package):
    assert finish(start(tmp_path, NO_ROOM + "import mrfcm.example"))[:2] == (0, "4 0.5\n")


@pytest.mark.parametrize(
    "body",
    [
        "write_table({'a': range(5)}, HERE + '.xlsx')",
        "write_table({'a': range(5000)}, HERE + '.xlsx')",
        "write_table({'a': range(5000)}, HERE + '.parquet')",
        "sys.stdout = open(HERE + '.txt', 'w', buffering=1); print('a' * 999)",
    ],
)
def test_a_full_disk_gets_one_line(tmp_path, body):
    source = f"from mrfcm.cells.write import write_table\nHERE = __file__\n{NO_ROOM}{program(body)}"
    status, _, err = finish(start(tmp_path, source, PYTHONDONTWRITEBYTECODE=1))
    assert (status, err.count("\n"), err[:19]) == (2, 1, "error: Cannot write"), err
    assert {path.suffix for path in tmp_path.iterdir()} <= {".py", ".txt"}
