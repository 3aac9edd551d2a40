"""Runs a scenario of a host (see scenario.h) under several settings, and checks its profile."""

import json
import re
import subprocess
import unittest
from typing import NamedTuple

from . import BACKENDS, EVERYTHING_ON, Case, finish, host, run
from .torture import CHOSEN_BACKENDS, check_each

STATUS_SKIPPED = 77
# What the library says where that option would not be safe.
DECLINED_STORE = re.compile(r"spinshim: unlock=store: .*; unlocking as usual\n")
# Each kind that a backend waits for in a way of its own.
KINDS = {"normal": "mutex", "spin": "spin", "rwlock": "rwlock", "s_lock": "s_lock"}


class Variant(NamedTuple):
    backend: str
    # "everything" unwinds with libunwind; "live" switches stacks on later, and uses libgcc.
    features: str = "default"

    def settings(self):
        extra = {"everything": EVERYTHING_ON, "live": {"SCENARIO_PAUSE": "1"}}
        return {"SPINSHIM_BACKEND": self.backend, **extra.get(self.features, {})}


def variants(backends, features=("default", "everything")):
    return [Variant(backend, feature) for backend in backends for feature in features]


ALL_FEATURES = ("default", "everything", "live")
EACH_BACKEND = variants(BACKENDS) + [Variant("adaptive", "live")]
# For what happens around a wait, and not in it.
ANY_BACKEND = [Variant("native"), Variant("cna", "everything"), Variant("adaptive", "live")]


class Outcome(NamedTuple):
    variant: Variant
    stdout: str
    stderr: str
    profile: dict

    def sites(self, **wanted):
        return [site for site in self.profile["sites"] if wanted.items() <= site.items()]

    def waits(self, **wanted):
        return sum(site["contended"] for site in self.sites(**wanted))

    def hook(self, symbol):
        return next(hook for hook in self.profile["hooks"] if hook["symbol"] == symbol)

    def sampled_functions(self):
        stacks = (stack for site in self.sites() for stack in site["stacks"])
        return {frame["function"] for stack in stacks for frame in stack["frames"]}


class ScenarioCase(Case):
    """The long tier sets `exhaustive`, and every scenario then runs under every variant."""

    exhaustive = False

    def widened(self, chosen):
        if not self.exhaustive:
            return chosen
        features = [name for name in ALL_FEATURES if any(v.features == name for v in chosen)]
        return list(dict.fromkeys(variants(CHOSEN_BACKENDS, features) + list(chosen)))

    def launch(self, command, variant, profiled=True, **settings):
        folder = self.temporary_folder("/dev/shm")
        environment = self.environment(SPINSHIM_DIR=str(folder))
        settings = {"SPINSHIM_DIR": str(folder), **variant.settings(), **settings}
        if variant.features == "live":
            process = self.start(command, env=self.preloaded(**settings), stdin=subprocess.PIPE)
            process.stdout.readline()
            self.spinshim("set", process.pid, "--stacks", "on", env=environment)
            result = finish(process, status=None, input="\n")
        else:
            result = finish(self.start(command, env=self.preloaded(**settings)), status=None)
        if result.returncode == STATUS_SKIPPED:
            raise unittest.SkipTest(result.stderr)
        self.assertEqual(result.returncode, 0, result.stderr)
        profile = self.report_in(environment) if profiled else None
        return Outcome(variant, result.stdout, result.stderr, profile)

    def report_in(self, environment):
        return json.loads(self.spinshim("report", "--format", "json", env=environment).stdout)

    def each(self, chosen, check):
        def attempt(variant):
            try:
                return check(variant)
            except unittest.SkipTest as skip:  # inside a subtest it would pass for a success
                skips.append(skip)

        skips = []
        check_each(self, attempt, self.widened(chosen), workers=3)
        if skips:
            raise skips[0]

    def scenario(self, words, chosen, check=None, kinds=("mutex",), unhooked=False, **settings):
        """The host must succeed in silence, and the backend must have seen waits of each kind.

        `unhooked` says that the scenario keeps a hook off, so `unlock=store` may decline.
        """

        def attempt(variant):
            outcome = self.launch([host(words[0]), *words[1:]], variant, **settings)
            said = DECLINED_STORE.sub("", outcome.stderr) if unhooked else outcome.stderr
            self.assertEqual(said, "")
            self.assert_active(outcome, kinds)
            if check:
                check(outcome)

        self.each(chosen, attempt)

    def assert_active(self, outcome, kinds=("mutex",)):
        self.assertEqual(outcome.profile["backend"], outcome.variant.backend)
        self.assertEqual(outcome.profile["stacks_used"], outcome.variant.features != "default")
        for kind in kinds:
            self.assertGreater(outcome.waits(kind=kind), 0, kind)

    def brief_waits(self, count):
        """A check that no wait of brief_wait() was lost."""
        return lambda outcome: self.assertEqual(outcome.waits(function="brief_wait"), count)

    def without_library(self, *words):
        return run([host(words[0]), *words[1:]], env=self.environment()).stdout
