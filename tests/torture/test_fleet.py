"""The exports, read by the real programs that they are for: Prometheus, pprof and Chromium."""

import http.client
import json
import os
import re
import shutil
import urllib.parse

from support import EVERYTHING_ON, ROOT, TIMEOUT, run, wait_until
from support.scenery import SceneryCase

EXAMPLES = ROOT / "examples" / "prometheus"
MANUAL = ROOT / "docs" / "monitoring.md"

# Runs after the page's own script, and leaves what it saw in the title.
BROWSE = """<script>
const box = (name) => [...document.querySelectorAll(".boxes button")].find(
  (one) => one.textContent === name);
const share = (name) => box(name).offsetWidth / box("all").offsetWidth;
const seen = {whole: share("write_row"), markup: document.querySelectorAll("img, svg").length};
box("write_row").click();
seen.zoomed = [share("write_row"), share("read_row")];
box("all").click();
seen.back = share("write_row");
const search = document.querySelector(".flame input");
search.value = "_ROW";
search.dispatchEvent(new Event("input"));
seen.found = document.querySelector(".flame output").textContent;
document.title = JSON.stringify(seen);
</script>"""


class Prometheus(SceneryCase):
    def start_prometheus(self, service):
        """With the example configuration; returns a function that runs a query."""
        text = (EXAMPLES / "prometheus.yml").read_text().replace("15s", "1s")
        text = text.replace("127.0.0.1:9777", service.address)
        self.assertIn(service.address, text)
        configuration = self.scratch / "prometheus.yml"
        configuration.write_text(text.replace("rules.yml", str(EXAMPLES / "rules.yml")))
        log = self.scratch / "log"
        with open(log, "w", encoding="utf-8") as stream:
            options = [f"--config.file={configuration}", f"--storage.tsdb.path={self.scratch}/data"]
            self.start(["prometheus", "--web.listen-address=127.0.0.1:0", *options], stderr=stream)
        wait_until(lambda: "ready to receive" in log.read_text(), "Prometheus to start")
        address = re.search(r'"Listening on" address=(127\.0\.0\.1:\d+)', log.read_text())[1]

        def query(expression):
            connection = http.client.HTTPConnection(address, timeout=TIMEOUT)
            self.addCleanup(connection.close)
            connection.request("GET", f"/api/v1/query?query={urllib.parse.quote(expression)}")
            answer = json.load(connection.getresponse())
            self.assertEqual(answer["status"], "success", answer)
            return [(row["metric"], float(row["value"][1])) for row in answer["data"]["result"]]

        return query

    def test_it_scrapes_and_answers(self):
        self.scenery("quiet").wait("read_row", 7).end()
        self.hostile_scenery()
        self.scenery("busy", SPINSHIM_STACKS="on").order("churn")
        query = self.start_prometheus(self.serve("--sites", "3"))
        counted = 'spinshim_site_contentions_total{profile="quiet",lock="table_lock"}'
        [(labels, value)] = wait_until(lambda: query(counted), "a scrape")
        self.assertEqual((labels["function"], value), ("read_row", 7))
        self.assertEqual(query('spinshim_site_contentions_total{function=~"</script>.*"}')[0][1], 3)

        blocks = re.findall(r"(?s)```promql\n(.*?)```", MANUAL.read_text())
        examples = [part for block in blocks for part in block.split("\n\n")]
        self.assertGreater(len(examples), 2)
        for example in (*examples, "profile:spinshim_waiting_threads:rate5m > 0"):
            wait_until(lambda example=example: query(example), example)
        self.assertEqual(query("min_over_time(up[5m])")[0][1], 1)
        self.assertEqual(query("max(resets(spinshim_site_wait_seconds_total[5m]))")[0][1], 0)

    def test_promtool_accepts_the_metrics_and_the_manual_lists_them(self):
        self.hostile_scenery(SPINSHIM_BACKEND="backoff", **EVERYTHING_ON).order("idle")
        served = self.serve().get("/metrics").decode()
        for text in (served, self.export("openmetrics").read_text()):
            self.assertIn("spinshim_site_hold_seconds_total{", text)
            run(["promtool", "check", "metrics"], input=text)
        names = set(re.findall(r"# HELP (\w+)", served))
        self.assertEqual(set(re.findall(r"(?m)^\| `(spinshim_\w+)`", MANUAL.read_text())), names)
        used = set(re.findall(r"(?<!:)\bspinshim_\w+", (EXAMPLES / "rules.yml").read_text()))
        self.assertLessEqual({re.sub("_(sum|bucket)$", "", name) for name in used}, names)

    def test_the_example_alerts(self):
        run(["promtool", "check", "config", EXAMPLES / "prometheus.yml"])
        run(["promtool", "test", "rules", ROOT / "tests" / "torture" / "alert_cases.yml"])


class Pprof(SceneryCase):
    def pprof(self, *arguments):
        environment = self.environment(PPROF_TMPDIR=str(self.scratch), NO_PROXY="127.0.0.1")
        return run(["go", "tool", "pprof", *arguments], env=environment, timeout=5 * TIMEOUT)

    def test_it_reads_the_file_and_the_endpoint(self):
        self.hostile_scenery(SPINSHIM_STACKS="on").wait("write_row", 9).end()
        expected = self.contention()
        path = self.export("pprof")
        for source in (path, f"http://{self.serve().address}/debug/pprof/contention"):
            text = self.pprof("-top", "-unit=ns", "-nodefraction=0", source).stdout
            self.assertIn("Type: delay", text)
            self.assertIn(f"of {sum(ns for _, ns in expected.values())}ns total", text)
            self.assertRegex(text, rf"(?m)^ *{expected['write_row'][1]}ns .* write_row$")
            self.assertRegex(text, r"100% +serve_request\n")
            self.assertNotIn("\x1b", text)
        counts = self.pprof("-top", "-sample_index=contentions", "-tagfocus=lock=table", path)
        self.assertRegex(counts.stdout, r"(?m)^ +9 .* write_row$")
        self.assertEqual(counts.stderr, "")


class Chromium(SceneryCase):
    def test_the_flame_graph_zooms_and_searches(self):
        if not shutil.which("chromium"):
            self.skipTest("this distribution has no chromium package")
        self.hostile_scenery(SPINSHIM_STACKS="on").wait("write_row", 5).end()
        waited = {name: ns for name, (_, ns) in self.contention().items()}
        share = {name: ns / sum(waited.values()) for name, ns in waited.items()}
        page = self.export("html")
        page.write_text(page.read_text().replace("</body>", BROWSE))
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", "--disable-sync", "--window-size=1280,900"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={self.scratch}/user"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        shown = run(["chromium", *flags, "--dump-dom", page.as_uri()]).stdout
        seen = json.loads(re.search("<title>(.*)</title>", shown)[1])
        self.assertAlmostEqual(seen["whole"], share["write_row"], delta=0.005)
        self.assertEqual((seen["zoomed"], seen["back"], seen["markup"]), ([1, 0], seen["whole"], 0))
        found = float(re.search(r"([\d.]+)%", seen["found"])[1]) / 100
        self.assertAlmostEqual(found, share["read_row"] + share["write_row"], delta=0.002)
