"""A program that waits to order (tests/hosts/scenery.c), and `spinshim serve` on a free port."""

import http.client
import re
import select
import subprocess

from . import COMMAND, TIMEOUT, Case, host

SITES = ("read_row", "write_row", "flush_table", "count_rows", "hostile")
# Each would end a field, start markup or drive a terminal in some format.
HOSTILE_FUNCTION = b'</script><img src=x>"a;b\\\x1b[2J\n\xff$%s 12'
HOSTILE_LOCK = b"'><svg onload=x>\",le=\"\x07\r\xc3\xa9"
HOSTILE_NAME = '"} 1\n<i>\x1b]0;x\x07\\'

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SERIES = re.compile(rf"(\w+)(\{{{LABEL}(?:,{LABEL})*\}})? (\d+(?:\.\d+)?)")


def read_line(process):
    if not select.select([process.stdout], [], [], TIMEOUT)[0]:
        raise AssertionError(f"{process.args} does not answer")
    return process.stdout.readline()


class Metrics(dict):
    """{(name, sorted labels): value}, with seconds as whole nanoseconds. Refuses duplicates."""

    def __init__(self, text):
        super().__init__()
        for line in text.removesuffix("\n").split("\n"):
            if line.startswith("# "):
                continue
            match = SERIES.fullmatch(line)
            assert match and line.isprintable(), f"not a series: {line!r}"
            labels = [
                (name, re.sub(r"\\(.)", r"\1", value))
                for name, value in re.findall(LABEL, match[2] or "")
            ]
            key = (match[1].removeprefix("spinshim_"), tuple(sorted(labels)))
            assert key not in self, f"a duplicate series: {line!r}"
            self[key] = int(match[match.lastindex].replace(".", ""))

    def by(self, label, name, **wanted):
        """As PromQL's `sum by (label) (name{wanted})`."""
        sums = {}
        for (found, labels), value in self.items():
            if found == name and set(wanted.items()) <= set(labels):
                group = dict(labels).get(label)
                sums[group] = sums.get(group, 0) + value
        return sums

    def total(self, name, **wanted):
        return self.by(None, name, **wanted).get(None)


class Scenery:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert read_line(self.process) == "done\n"
        return self

    def wait(self, site, count=1, milliseconds=1):
        return self.order(f"wait {SITES.index(site)} {count} {milliseconds * 1000}")

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 0
        return self


class Service:
    def __init__(self, process):
        self.process = process
        self.address = re.search(r"http://(\S+)/", read_line(process))[1]

    def request(self, path, method="GET", headers=None, body=None):
        """The response, with its `body` read."""
        connection = http.client.HTTPConnection(self.address, timeout=TIMEOUT)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def get(self, path, **options):
        response = self.request(path, **options)
        assert response.status == 200, (response.status, response.body)
        return response.body

    def scrape(self):
        return Metrics(self.get("/metrics").decode())


class SceneryCase(Case):
    def scenery(self, name="shop", program=None, **settings):
        environment = self.preloaded(SPINSHIM_NAME=name, **settings)
        process = self.start([program or host("scenery")], env=environment, stdin=subprocess.PIPE)
        return Scenery(process).order("wait 0 0 0")

    def hostile_scenery(self, **settings):
        """Its profile, a function and a lock have hostile names; that function has waited."""
        image = host("scenery").read_bytes()
        for part, text in ((b"function", HOSTILE_FUNCTION), (b"lock", HOSTILE_LOCK)):
            name = part + b"_name_to_overwrite_with_any_text_at_all"
            self.assertLessEqual(len(text), len(name))
            image = image.replace(name, text.ljust(len(name), b"\0"))
        program = self.scratch / "<b>scenery"
        program.write_bytes(image)
        program.chmod(0o755)
        return self.scenery(HOSTILE_NAME, program, **settings).wait("hostile", 3).wait("read_row")

    def serve(self, *arguments):
        command = [COMMAND, "serve", "--listen", "127.0.0.1:0", *arguments]
        return Service(self.start(command, env=self.environment()))

    def export(self, format_name, *arguments):
        path = self.scratch / f"profile.{format_name}"
        self.spinshim("report", "--format", format_name, "-o", path, *arguments)
        return path

    def contention(self, *arguments):
        """{function: (waits, nanoseconds)}, from the JSON report."""
        totals = {}
        for site in self.report(*arguments)["sites"]:
            if site["contended"] and site["kind"] not in ("sem", "cond"):
                waits, ns = totals.get(site["function"], (0, 0))
                totals[site["function"]] = (waits + site["contended"], ns + site["wait_ns"])
        return totals
