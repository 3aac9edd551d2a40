"""`make pictures`: the manual's pictures, from a scratch PostgreSQL under pgbench."""

import html
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import COMMAND, LIBRARY, ROOT, finish, kill_group, run, spawn, wait_until
from tests.support.browser import Browser
from tests.support.postgres import POUND, Server, hand_over
from tests.support.scenery import Service

FOLDER = ROOT / "docs" / "pictures"
COLUMNS, LINES = 118, 32
# A character's cell in pixels. DejaVu Sans Mono is 0.602 em wide.
CELL_WIDTH, CELL_HEIGHT = 8, 18
TERMINAL = f"""<meta charset="utf-8"><style>
body {{ margin: 0; background: #14181d; }}
pre {{ margin: {CELL_WIDTH}px; color: #dde1e6;
       font: {CELL_WIDTH / 0.602}px/{CELL_HEIGHT}px "DejaVu Sans Mono"; }}
.s1 {{ font-weight: bold; }} .s2 {{ opacity: 0.65; }} .s4 {{ text-decoration: underline; }}
span {{ color: var(--ink, #dde1e6); }}
.s31 {{ --ink: #f47067; }} .s33 {{ --ink: #e3b341; }} .s36 {{ --ink: #56c2d6; }}
.s7 {{ padding-bottom: 2px; color: #14181d; background: var(--ink, #dde1e6); }}
</style>"""
ONLY_THE_FLAME_GRAPH = """<style>
main > :not(.flame), .flame ~ .flame { display: none; } .flame h2 { margin-top: 0; }
</style>"""


def photograph_address(address: str, path: Path, width: int, height: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, Browser(Path(scratch), width, height) as browser:
        shot = Path(scratch, "page.png")
        browser.open(address)
        browser.photograph(shot)
        run(["pngquant", "--force", "--strip", "--nofs", "--output", path, "96", shot])
    print(f"{path}: {path.stat().st_size // 1024} KiB")


def photograph(page: str, name: str, width: int, height: int) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".html") as source:
        print(page, file=source, flush=True)
        photograph_address(Path(source.name).as_uri(), FOLDER / name, width, height)


def terminal_page(screen: str) -> str:
    """Turns the attributes that tmux captured into classes. `top` uses no others."""
    styles: set[int] = set()
    spans = []
    for codes, text in re.findall(r"\x1b\[([\d;]*)m([^\x1b]*)", f"\x1b[m{screen}"):
        for code in (int(word or 0) for word in codes.split(";")):
            if code == 0:
                styles.clear()
            elif 30 <= code <= 39:
                styles -= set(range(30, 40))
            styles.add(code)
        classes = " ".join(f"s{code}" for code in sorted(styles))
        spans.append(f'<span class="{classes}">{html.escape(text)}</span>')
    return f"{TERMINAL}<pre>{''.join(spans)}</pre>"


@contextmanager
def busy(server: Server, environment: dict[str, str]) -> Iterator[None]:
    server.pgbench("--initialize", "--scale=8")
    run([COMMAND, "set", "postgres", "native", "--stacks", "on"], env=environment)
    command = server.pgbench_command("--client=64", "--jobs=2", "--time=600", "--protocol=prepared")
    load = spawn(command, env=environment)
    try:
        time.sleep(3)  # past the connections' start
        yield
    finally:
        kill_group(load)


def top(server: Server, environment: dict[str, str]) -> None:
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(server.folder / "tmux")]
    command = shlex.join([str(COMMAND), "top", "postgres", "--interval", "3s"])

    def screen() -> str:
        text: str = run([*tmux, "capture-pane", "-peN"]).stdout
        return text if "contended waits/s" in text else ""

    with busy(server, environment):
        size = ["-x", str(COLUMNS), "-y", str(LINES)]
        run([*tmux, "new-session", "-d", *size, command], env={**environment, "LC_ALL": "C.UTF-8"})
        try:
            page = terminal_page(wait_until(screen, "top to show rates"))
        finally:
            run([*tmux, "kill-server"])
    photograph(page, "top.png", (COLUMNS + 2) * CELL_WIDTH, (LINES + 1) * CELL_HEIGHT)


def flame(server: Server, environment: dict[str, str]) -> None:
    with busy(server, environment):
        arguments = ["report", "postgres", "--interval", "10s", "--format", "html"]
        page = run([COMMAND, *arguments], env=environment).stdout
    photograph(page + ONLY_THE_FLAME_GRAPH, "flame.png", 1100, 700)


def ab(server: Server, environment: dict[str, str]) -> None:
    server.load_extension()
    (server.folder / "pound.sql").write_text(f"{POUND}\n")
    run([COMMAND, "set", "postgres", "--stacks", "off"], env=environment)
    arms = "-b native -b backoff -b adaptive --target postgres --sweep clients=1,2,8 --rounds 6"
    load = "pgbench -n -f pound.sql -c {clients} -j 2 -T 1"
    command = [COMMAND, "ab", *arms.split(), "--format", "html", "--", *load.split()]
    page = run(command, env=environment, cwd=server.folder, timeout=600).stdout
    photograph(page, "ab.png", 1200, 720)


def page(server: Server, environment: dict[str, str]) -> None:
    def leave_open(application: str, statement: str, seconds: int) -> None:
        named = {**environment, "PGAPPNAME": application}
        session = spawn(["psql", "-Xq"], env=named, stdin=subprocess.PIPE)
        print(f"begin; {statement};", file=session.stdin, flush=True)
        time.sleep(seconds)
        finish(session, input="commit;")

    server.stop()
    server.settings["shared_preload_libraries"] = "pg_stat_statements"
    server.start().psql("create extension pg_stat_statements")
    server.pgbench("--initialize", "--scale=4")
    command = [COMMAND, "serve", "--listen=0", f"--history={server.folder}/history.db"]
    recorder = spawn(command, env=environment)
    clients = [spawn(server.pgbench_command("--client=6", "--time=600"), env=environment)]
    try:
        address = Service(recorder).address
        time.sleep(3)
        since = time.strftime("%T")
        time.sleep(20)
        clients.append(spawn(server.pgbench_command("-n", "-c12", "-R60", "-T20"), env=environment))
        time.sleep(4)
        leave_open("nightly-close", "update pgbench_branches set bbalance = 0 where bid = 1", 12)
        time.sleep(24)
        run([COMMAND, "set", "postgres", "adaptive"], env=environment)
        time.sleep(25)
        leave_open("migration", "alter table pgbench_accounts add column note text", 7)
        time.sleep(12)
        photograph_address(f"http://{address}/?since={since}&by=holder", FOLDER.parent / "page.png", 1400, 940)
    finally:
        for process in (recorder, *clients):
            kill_group(process)


PICTURES = {picture.__name__: picture for picture in (top, flame, ab, page)}


def main(names: list[str]) -> int:
    if not set(names) <= set(PICTURES):
        print(f"pictures: choose from {', '.join(PICTURES)}", file=sys.stderr)
        return 2
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="spinshim-pictures-", dir="/dev/shm") as segments:
        hand_over(segments)
        settings = {"LD_PRELOAD": str(LIBRARY), "SPINSHIM_DIR": segments}
        with Server({**settings, "SPINSHIM_NAME": "postgres"}) as server:
            environment = {
                **server.client_environment(),
                "SPINSHIM_DIR": segments,
                "PATH": f"{server.bindir}:{os.environ.get('PATH', os.defpath)}",
            }
            for name in names or PICTURES:
                PICTURES[name](server, environment)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
