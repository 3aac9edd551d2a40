"""The man page and the bash completion cover all that --help shows, and the pages' links hold."""

import re

import support
from support import COMMAND, ROOT, run

COMPLETE = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_spinshim "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\\n' "${COMPREPLY[@]}" """


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Pages(support.Case):
    def test_every_link_leads_somewhere_and_the_readme_lists_every_page(self):
        readme, *pages = ROOT / "README.md", *(ROOT / "docs").glob("*.md")
        broken = []
        for page in (readme, ROOT / "CHANGELOG.md", *pages):
            for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", page.read_text()):
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors_of(target)):
                    broken.append((page.name, path, anchor))
        self.assertEqual(broken, [])
        for page in pages:
            self.assertIn(f"](docs/{page.name})", readme.read_text())

    def test_settings_has_every_variable_that_is_read(self):
        for program in (support.LIBRARY, COMMAND):
            # A linker may store a name as the tail of a longer string.
            variables = re.findall(rb"[\0 ](SPINSHIM_[A-Z_]+)(?=\0)", program.read_bytes())
            self.assertIn(b"SPINSHIM_DIR", variables)
            for variable in variables:
                self.assertIn(f"`{variable.decode()}`", (ROOT / "docs/settings.md").read_text())


class Manual(support.Case):
    def flags_by_command(self):
        listed = self.spinshim("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
        flags = {}
        for name in (line.split()[0] for line in listed.splitlines()):
            options = self.spinshim(name, "--help").stdout.split("Options:\n")[1].split("\n\n")[0]
            flags[name] = {re.search(r"--[\w-]+", line)[0] for line in options.splitlines()}
        self.assertIn("--format", flags["report"])
        return flags

    def page(self):
        source = run([ROOT / "packaging/make-manual", ROOT / "packaging/spinshim.1.in", COMMAND])
        environment = self.environment(MANWIDTH="200", LC_ALL="C")
        shown = run(
            ["man", "--warnings", "--local-file", "-"], input=source.stdout, env=environment
        )
        self.assertEqual(shown.stderr, "")
        return shown.stdout

    def complete(self, *words):
        arguments = ["bash", "-c", COMPLETE, ROOT / "packaging/completion.bash", COMMAND, *words]
        result = run(arguments, env=self.environment(), cwd=self.scratch)
        self.assertEqual(result.stderr, "")
        return set(filter(None, result.stdout.splitlines()))

    def test_the_page_has_every_command_and_flag(self):
        parts = re.split(r"^   (\w+)$", self.page(), flags=re.MULTILINE)
        sections = dict(zip(parts[1::2], parts[2::2]))
        for name, flags in self.flags_by_command().items():
            with self.subTest(name):
                headings = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", sections[name], re.MULTILINE)
                self.assertLessEqual(flags, set(headings))

    def test_the_page_has_every_variable_that_the_library_reads(self):
        variables = set(re.findall(rb"\0(SPINSHIM_[A-Z]+)(?=\0)", support.LIBRARY.read_bytes()))
        self.assertIn(b"SPINSHIM_BACKEND", variables)
        described = self.page().partition("\nENVIRONMENT\n")[2]
        for variable in variables:
            self.assertRegex(described, rf"(?m)^ +{variable.decode()}$")
        self.assertRegex(described, r"SPINSHIM_SIZE\s+The most .* The default is \d+\.")

    def test_completion_has_every_command_and_flag(self):
        flags = self.flags_by_command()
        self.assertEqual(self.complete(""), {*flags, "--help", "--version"})
        for name in flags:
            self.assertEqual(self.complete(name, "--"), flags[name])

    def test_completion_of_values(self):
        for words in (("run", "-b"), ("ab", "--backend"), ("set", "postgres")):
            self.assertEqual(self.complete(*words, ""), set(support.BACKENDS))
        self.assertEqual(self.complete("run", "--backend", "=", "t"), {"tas", "ttas", "ticket"})
        formats = {"text", "json", "csv", "folded", "pprof", "openmetrics", "html", "trace"}
        self.assertEqual(self.complete("report", "--format", ""), formats)
        self.assertIn("sleep", self.complete("run", "--", "slee"))

    def test_a_profiles_name_is_completed_as_text(self):
        for name in ("web", "w$(touch made)"):
            run(["true"], env=self.preloaded(SPINSHIM_NAME=name))
        self.assertEqual(self.complete("report", "w"), {"web", r"w\$\(touch\ made\)"})
        self.assertFalse((self.scratch / "made").exists())
