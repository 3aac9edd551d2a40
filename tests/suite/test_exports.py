"""The folded, pprof, OpenMetrics and HTML forms of a profile."""

import gzip
import html.parser
import json
import re

from support.scenery import Metrics, SceneryCase


def varint(stream):
    value = 0
    for shift, byte in enumerate(stream):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value
    return None


def message(data):
    """{field number: values} of a protocol buffer, without the help of our .proto."""
    fields, stream = {}, iter(data)
    while (key := varint(stream)) is not None:
        value = varint(stream)
        if key & 7 == 2:
            value = bytes(next(stream) for _ in range(value))
        fields.setdefault(key >> 3, []).append(value)
    return fields


def packed(data):
    stream = iter(data)
    return list(iter(lambda: varint(stream), None))


def read_pprof(path):
    """The measures, and for each sample its functions, values and labels."""
    profile = message(gzip.decompress(path.read_bytes()))
    strings = [text.decode() for text in profile[6]]

    def pairs(items):
        return [(strings[item[1][0]], strings[item[2][0]]) for item in map(message, items)]

    functions = {item[1][0]: strings[item[2][0]] for item in map(message, profile.get(5, []))}
    locations = {
        item[1][0]: functions[message(item[4][0])[1][0]]
        for item in map(message, profile.get(4, []))
    }
    samples = [
        ([locations[id] for id in packed(item[1][0])], packed(item[2][0]), dict(pairs(item[3])))
        for item in map(message, profile.get(2, []))
    ]
    return pairs(profile[1]), samples


def read_folded(path):
    lines = (line.rpartition(" ") for line in path.read_text().splitlines())
    return [(stack.split(";"), int(weight)) for stack, _, weight in lines]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def boxes(self):
        """(title, width, level) of each box of the flame graphs."""
        return [
            (attributes["title"], float(style[1]), int(style[2]))
            for tag, attributes in self.tags
            if (style := re.search(r"--w:([\d.]+);--y:(\d+)", attributes.get("style", "")))
        ]


class Exports(SceneryCase):
    def finished(self, **settings):
        scenery = self.scenery(**settings).wait("read_row", 5, 4).wait("write_row", 20)
        scenery.order("idle").end()
        expected = self.contention()
        self.assertEqual([expected[name][0] for name in ("read_row", "write_row")], [5, 20])
        self.assertIn("sem", [site["kind"] for site in self.report()["sites"]])
        return expected

    def check_totals(self, expected):
        """Returns the depths of the stacks."""
        folded = read_folded(self.export("folded"))
        self.assertEqual(len({tuple(stack) for stack, _ in folded}), len(folded))
        measures, samples = read_pprof(self.export("pprof"))
        self.assertEqual(measures, [("contentions", "count"), ("delay", "nanoseconds")])
        self.assertEqual({stack[-1] for stack, _ in folded}, set(expected))
        self.assertEqual({stack[0] for stack, _, _ in samples}, set(expected))
        for function, (waits, ns) in expected.items():
            self.assertEqual(sum(weight for stack, weight in folded if stack[-1] == function), ns)
            values = [values for stack, values, _ in samples if stack[0] == function]
            self.assertEqual(list(map(sum, zip(*values))), [waits, ns])
        for _, _, labels in samples:
            self.assertEqual(labels, {"kind": "mutex", "lock": "table_lock"})
        return {len(stack) for stack, *_ in folded + samples}

    def test_without_stacks_each_site_is_one_frame_and_idle_waits_are_left_out(self):
        self.assertEqual(self.check_totals(self.finished()), {1})

    def test_sampled_stacks_add_up_to_the_report(self):
        self.assertGreater(min(self.check_totals(self.finished(SPINSHIM_STACKS="on"))), 1)
        self.assertIn("serve_request;read_row ", self.export("folded").read_text())

    def test_a_saved_profile_exports_the_same(self):
        self.finished(SPINSHIM_STACKS="on")
        self.spinshim("save", "shop", "-o", self.scratch / "saved")
        for name, read in (("folded", read_folded), ("pprof", read_pprof)):
            live = read(self.export(name))
            self.assertEqual(read(self.export(name, self.scratch / "saved")), live)

    def test_metrics_equal_the_report(self):
        expected = self.finished()
        text = self.export("openmetrics").read_text()
        self.assertTrue(text.endswith("\n# EOF\n"))
        metrics = Metrics(text)
        for index, name in enumerate(("site_contentions_total", "site_wait_seconds_total")):
            found = metrics.by("function", name)
            self.assertEqual(found.pop("plant_wait", 0), 0)  # it only holds
            self.assertEqual(found, {key: value[index] for key, value in expected.items()})
        whole = sum(ns for _, ns in expected.values())
        self.assertEqual(metrics.by("kind", "wait_seconds_sum"), {"mutex": whole})
        self.assertEqual(metrics.by("kind", "idle_waits_total"), {"sem": 1})
        exact = [bucket for site in self.report()["sites"] if site["kind"] == "mutex"
                 for bucket in site["wait_histogram"]]
        for bound, count in metrics.by("le", "wait_seconds_bucket").items():
            within = [bucket for bucket in exact if bucket["le"] <= float(bound) * 1e9 + 0.5]
            self.assertEqual(count, sum(bucket["count"] for bucket in within), bound)

    def test_unmeasured_figures_have_no_series(self):
        names = ("site_spins_total", "site_acquisitions_total")
        self.finished()
        metrics = Metrics(self.export("openmetrics").read_text())
        self.assertEqual([metrics.total(name) for name in names], [None] * 2)
        self.finished(SPINSHIM_BACKEND="backoff", SPINSHIM_PROFILE="full", SPINSHIM_STACKS="on")
        metrics = Metrics(self.export("openmetrics").read_text())
        self.assertTrue(all(metrics.total(name) for name in names), metrics)
        self.assertRegex(Page(self.export("html")).text, r"(?s)never waited.*table_lock25[-0-9]")

    def test_without_counters_no_waiting_is_sampled(self):
        self.finished(SPINSHIM_PERF="off")
        metrics = Metrics(self.export("openmetrics").read_text())
        self.assertIsNone(metrics.total("site_sampled_wait_seconds_total"))

    def test_top_bounds_the_series_and_keeps_the_total(self):
        self.finished()
        metrics = Metrics(self.export("openmetrics", "--top", "1").read_text())
        found = metrics.by("function", "site_contentions_total")
        self.assertEqual((len(found), sum(found.values())), (2, 25))
        self.assertIn("(other)", found)

    def test_the_page_stands_alone_and_its_flame_graph_is_to_scale(self):
        expected = self.finished()
        page = Page(self.export("html"))
        for tag, attributes in page.tags:
            self.assertFalse({"src", "href"} & set(attributes), tag)
        self.assertNotRegex(page.text, r"url\(|@import")
        whole = sum(ns for _, ns in expected.values())
        boxes = {title.split(":")[0]: width for title, width, level in page.boxes() if level == 1}
        self.assertAlmostEqual(boxes.pop("mutex(table_lock)"), 1, 5)  # the root of the holders
        self.assertEqual(set(boxes), set(expected))
        for function, (_, ns) in expected.items():
            self.assertAlmostEqual(boxes[function], ns / whole, 5)
        for part in ("Length of a wait", "Idle waits", "table_lock"):
            self.assertIn(part, page.text)

    def test_the_page_shows_blame_and_ongoing_waits(self):
        self.scenery(SPINSHIM_STACKS="on").wait("read_row", 5, 4).order("hang")
        text = Page(self.export("html")).text
        self.assertRegex(text, r"(?s)Still waiting.*get_stuck.*Who is to blame.*block_a_thread")
        self.assertRegex(text, r"(?s)Lock and holders.*mutex stuck_lock.*still held.*mutex table_lock.*block_a_thread")

    def test_the_page_marks_hold_times_from_a_sample(self):
        self.finished(SPINSHIM_PROFILE="full")
        report = self.report()
        for site in report["sites"]:
            if site["acquisitions"]:
                site.update(acquisitions=1000, holds_timed=10, hold_ns=7000, hold_max_ns=9)
        (self.scratch / "edited").write_text(json.dumps(report))
        text = Page(self.export("html", self.scratch / "edited")).text
        self.assertRegex(text, r"(?s)held for ~7.00 us.*never waited.*1,000~7.00 us")

    def test_no_contention(self):
        self.scenery().order("idle").end()
        self.assertEqual(self.export("folded").read_text(), "")
        self.assertEqual(read_pprof(self.export("pprof"))[1], [])
        metrics = Metrics(self.export("openmetrics").read_text())
        self.assertIsNone(metrics.total("wait_seconds_count"))
        page = Page(self.export("html"))
        self.assertIn("No contention", page.text)
        self.assertEqual(page.boxes(), [])

    def test_hostile_names_stay_text(self):
        self.hostile_scenery().end()
        folded = read_folded(self.export("folded"))
        self.assertEqual([len(stack) for stack, _ in folded], [1, 1])
        _, samples = read_pprof(self.export("pprof"))
        metrics = Metrics(self.export("openmetrics").read_text())
        for names in (
            [stack[0] for stack, _ in folded],
            [stack[0] for stack, _, _ in samples],
            list(metrics.by("function", "site_contentions_total")),
        ):
            self.assertTrue(all(name.isprintable() for name in names), names)
            self.assertTrue(min(names).startswith('</script><img src=x>"a'), names)
        self.assertNotRegex(min(folded)[0][0], r" \d+$")
        self.assertEqual(metrics.total("site_contentions_total"), 4)

        page = Page(self.export("html"))
        tags = [tag for tag, _ in page.tags]
        self.assertEqual((tags.count("script"), tags.count("img"), tags.count("svg")), (1, 0, 0))
        for part in ("</script><img src=x>", "<svg onload=x>", "<b>scenery", "<i>"):
            self.assertIn(part, page.text)
        self.assertNotIn("\x1b", page.text)
