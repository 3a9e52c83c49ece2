"""Install the wheel, and then the repository by its git URL, outside the checkout, and run the README from each."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: object, folder: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"COLUMNS": "110"}
    return subprocess.check_output([*map(str, command)], cwd=folder, env=environment, text=True)


def install_and_run_example(source: object, folder: Path) -> None:
    venv.create(folder, with_pip=False)
    python = folder / "bin" / "python"
    (packages,) = folder.glob("lib/python*/site-packages")
    run(sys.executable, "-m", "pip", "-q", "--python", python, "install", "--no-deps", source, folder=folder)
    # Borrow the dependencies. A path named this way has its own .pth files ignored, the editable install among them.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    home = Path(run(python, "-c", "import adlcert; print(adlcert.__file__)", folder=folder).strip()).parent
    assert home == packages / "adlcert", f"adlcert was imported from {home}"
    sources = CHECKOUT / "src" / "adlcert"
    data = [path.relative_to(sources) for path in sources.rglob("*.*") if path.suffix not in (".py", ".pyc")]
    assert Path("py.typed") in data
    assert all((home / path).exists() for path in data), "the package lacks one of its data files"
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    example, output = (re.findall(rf"```{kind}\n(.*?)```", readme, re.DOTALL)[0] for kind in ("sh", "text"))
    printed = run("sh", "-ec", f'PATH="{folder / "bin"}:$PATH"\n{example}', folder=folder)
    assert set(output.splitlines()) - {"…"} <= set(printed.splitlines()), printed
    print(f"{source}: the README's first example ran")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name).resolve()
    run(sys.executable, "-m", "build", "--wheel", "--outdir", scratch, CHECKOUT, folder=scratch)
    install_and_run_example(next(scratch.glob("*.whl")), scratch / "from-wheel")
    install_and_run_example(f"git+{CHECKOUT.as_uri()}", scratch / "from-git")
