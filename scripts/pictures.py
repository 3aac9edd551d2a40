"""`make pictures`: the manual's pictures, from a scratch PostgreSQL under pgbench."""

import html
import os
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import COMMAND, LIBRARY, ROOT, kill_group, run, spawn, wait_until
from tests.support.postgres import POUND, Server, hand_over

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
BROWSER = (
    *("chromium", "--headless", "--disable-gpu", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *["--no-sandbox"] * (os.geteuid() == 0),
)


def photograph(page: str, name: str, width: int, height: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, shot = Path(scratch, "page.html"), Path(scratch, "page.png")
        source.write_text(page, encoding="utf-8")
        options = [f"--window-size={width},{height}", f"--user-data-dir={scratch}/user"]
        run([*BROWSER, *options, f"--screenshot={shot}", source.as_uri()])
        run(["pngquant", "--force", "--strip", "--nofs", "--output", FOLDER / name, "96", shot])
    print(f"{FOLDER / name}: {(FOLDER / name).stat().st_size // 1024} KiB")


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


PICTURES = {picture.__name__: picture for picture in (top, flame, ab)}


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
