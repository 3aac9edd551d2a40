"""The exports, read by the real programs that they are for: Prometheus, pprof and Chromium."""

import http.client
import json
import re
import shutil
import urllib.parse
from datetime import datetime

from support import COMMAND, EVERYTHING_ON, ROOT, TIMEOUT, host, kill_group, run, wait_until
from support.browser import END, ENTER, LEFT, SHIFT, TAB, Browser
from support.history import HistoryCase
from support.scenery import SceneryCase, Service

EXAMPLES = ROOT / "examples" / "prometheus"
MANUAL = ROOT / "docs" / "monitoring.md"

DASHBOARD = ROOT / "examples" / "grafana" / "dashboard.json"


class Prometheus(SceneryCase, HistoryCase):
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

    def test_each_query_of_the_dashboard_has_an_answer(self):
        self.scenery().order("churn")
        run([host("slowness"), "yield", "0.3"], env=self.preloaded())  # which is of unknown class
        server = self.server_with_statements()
        server.psql("create table stock ()")
        query = self.start_prometheus(self.serve("--history", self.file))
        self.pile_up(server, "migration", "lock table stock", "table stock", 2)
        dashboard = json.loads(DASHBOARD.read_text().replace("$__rate_interval", "1m"))

        def answer(expression):
            expression = re.sub(r"\$(instance|profile)", ".*", expression)
            return wait_until(lambda: query(expression), expression)

        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            found = {label for labels, _ in answer(target["expr"]) for label in labels}
            self.assertLessEqual(set(re.findall(r"{{(\w+)}}", target["legendFormat"])), found)
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            self.assertIn(label, answer(series)[0][0])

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


class Chromium(SceneryCase, HistoryCase):
    def setUp(self):
        if not shutil.which("chromedriver"):
            self.skipTest("this distribution has no package of chromium's driver")
        super().setUp()
        self.browser = Browser(self.scratch, width=1024)
        self.addCleanup(self.browser.close)

    def serve_history(self, **settings):
        command = [COMMAND, "serve", "--listen=0", "--history", self.file]
        return Service(self.start(command, env=self.environment(**settings)))

    def await_texts(self, selector, *expected):
        wanted = set(expected)
        wait_until(lambda: set(self.browser.texts(selector)) == wanted, f"{wanted} in {selector}")

    def assert_sound(self):
        """No name became markup, nothing failed or came from elsewhere, and it fits the window."""
        value = self.browser.value
        self.assertEqual(value("document.querySelectorAll('img, svg, marquee, main script').length"), 0)
        self.assertEqual(self.browser.complaints(), [])
        fetched = "performance.getEntriesByType('resource').map(entry => entry.name)"
        self.assertEqual(value(f"{fetched}.filter(name => !name.startsWith(origin))"), [])
        self.assertEqual(value("document.documentElement.scrollWidth"), 1024)

    def test_the_flame_graph_zooms_and_searches(self):
        self.hostile_scenery(SPINSHIM_STACKS="on").wait("write_row", 5, 20).end()
        waited = {name: ns for name, (_, ns) in self.contention().items()}
        share = {name: ns / sum(waited.values()) for name, ns in waited.items()}
        browser = self.browser
        browser.open(self.export("html").as_uri())

        def box(name):
            return f'.boxes [title^="{name}:"]'

        def width(name):
            return browser.box(box(name))["width"] / browser.box(box("all"))["width"]

        self.assertAlmostEqual(width("write_row"), share["write_row"], delta=0.005)
        browser.click(box("write_row"))
        self.assertEqual((width("write_row"), width("read_row")), (1, 0))
        browser.click(box("all"))
        self.assertAlmostEqual(width("write_row"), share["write_row"], delta=0.005)
        browser.click(".flame input")
        browser.press("_ROW")
        found = float(re.search(r"([\d.]+)%", browser.texts(".flame output")[0])[1]) / 100
        self.assertAlmostEqual(found, share["read_row"] + share["write_row"], delta=0.002)
        self.assertIn("mutex table_lock", browser.texts(".chart li span"))
        self.assert_sound()

    def test_a_range_is_chosen_by_pointer_or_by_keys_and_is_in_the_address(self):
        service = self.serve_history(TZ="XYZ-5:30")
        program = self.night()
        since = self.next_look()
        self.order(program, "books 1200 6")
        self.next_look()
        middle = float(self.next_look()[1:])
        self.order(program, "cache 1200 3")
        self.next_look()
        whole = f"http://{service.address}/?since={since}&until={self.next_look()}"
        browser = self.browser
        browser.open(whole)
        self.await_texts(".incidents code", "close_books", "rebuild_cache")
        plot = browser.value("{...document.querySelector('.plot').dataset}")
        bars = browser.value("document.querySelectorAll('#plot-lock i').length")
        cut = int((middle * 1e6 - int(plot["from"])) // int(plot["step"]))

        browser.drag("#plot-lock", 0.5 / bars, (cut - 0.5) / bars)
        self.await_texts(".incidents code", "close_books")
        self.assertIn("mutex ledger_lock", browser.texts(".boxes button"))
        self.assertNotIn("cache_lock", browser.texts("main")[0])
        until = browser.value("new URLSearchParams(location.search).get('until')")
        self.assertEqual(until[-6:], "+05:30")
        self.assertEqual(datetime.fromisoformat(until).timestamp(), int(middle))
        browser.click("[for=by-holder]")
        browser.open(browser.value("location.href"))
        self.assertEqual(browser.texts(".chart li span")[0], "close_books")
        browser.call("/back")
        self.await_texts(".incidents code", "close_books", "rebuild_cache")

        browser.open(whole)
        for _ in range(20):
            if browser.value("document.activeElement.id") != "plot-lock":
                browser.press(TAB)
        browser.press(END)
        browser.press(LEFT * (bars - 1 - cut), holding=SHIFT)
        browser.press(ENTER)
        self.await_texts(".incidents code", "rebuild_cache")
        self.assert_sound()

    def test_it_stays_live_with_hostile_names_and_says_when_it_is_not(self):
        service = self.serve_history()
        scenery = self.hostile_scenery(SPINSHIM_STACKS="on").wait("hostile", 1, 300)
        self.next_look()
        browser = self.browser
        browser.open(f"http://{service.address}/")
        self.assertIn("<svg onload=x>", browser.texts(".chart li span")[0])
        self.assertIn("<i>", browser.texts("#profile")[0])
        browser.click(".setup summary")
        colour = "getComputedStyle(document.querySelector('.chart li[title*=svg]'), ':before').background"
        before = browser.value(colour)
        scenery.wait("flush_table", 1, 900)
        wait_until(lambda: "flush_table" in browser.texts(".sites .name b"), "an update")
        self.assertEqual(browser.value("document.querySelector('.setup').open"), True)
        self.assertEqual(browser.value(colour), before)
        browser.click("[title='The last 1h']")  # which sends the program's name back
        wait_until(lambda: browser.texts("[aria-pressed=true]") == ["1h"], "the last hour")
        self.assertIn("flush_table", browser.texts(".sites .name b"))
        self.assert_sound()
        kill_group(service.process)
        wait_until(lambda: "No answer" in browser.texts(".range output")[0], "the page to notice")

    def test_a_blocker_with_hostile_names_is_shown_from_another_recorders_file(self):
        self.record()
        server = self.server_with_statements()
        table, application = '"<img src=x>"', "</script><marquee>"
        server.psql(f"create table {table} as select 1 id")
        update = f"update {table} set id = 31337"
        self.pile_up(server, application, update, update, 3)
        self.next_look()
        browser = self.browser
        browser.open(f"http://{self.serve_history().address}/?since=1h&until=now")
        shown = f"update {table} set id = $1"
        for by, label in (("holder", f"{application}: {shown}"), ("query", shown), ("relation", table[1:-1])):
            browser.click(f"[for=by-{by}]")
            self.assertIn(label, browser.texts(".chart li span")[0])
        self.assertIn(application, browser.texts(".blocker")[0])
        self.assertRegex(browser.texts(".chain")[-1], "<- .* want.*<img src=x>")
        self.assertNotIn("id = 31337", browser.texts("main")[0])
        self.assert_sound()
