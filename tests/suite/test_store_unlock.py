"""unlock=store loses no sleeper, and is refused where it could."""

from support import Case, host, run

STORE = "adaptive:unlock=store"
WAYS = ("plain", "timed", "straight_to_glibc", "relock")


class StoreUnlock(Case):
    def stage(self, way, backend=STORE, milliseconds=20000, **settings):
        return run([host("lost_marks"), way, milliseconds], env=self.preloaded(backend, **settings))

    def note(self):
        return next(hook for hook in self.report()["hooks"] if hook["symbol"] == "unlock=store")

    def test_every_sleeper_outlives_a_lost_mark(self):
        for settings in ({}, {"SPINSHIM_RULES": "native"}, {"SPINSHIM_PROFILE": "off"}):
            for way in WAYS:
                with self.subTest(way, **settings):
                    result = self.stage(way, **settings)
                    self.assertEqual((result.stdout, result.stderr), ("acquired\n", ""))
        self.assertTrue(self.note()["attached"])

    def test_the_staging_does_lose_an_ordinary_sleeper(self):
        for way in WAYS:
            with self.subTest(way):
                self.assertEqual(self.stage(way, "adaptive", 300).stdout, "lost\n")

    def test_it_is_refused_without_the_hook_in_glibc(self):
        result = self.stage("plain", milliseconds=1, SPINSHIM_LIBC="off")
        self.assertIn("unlock=store: glibc's own wait for a mutex is not hooked", result.stderr)
        self.assertTrue(self.note()["failed"])

    def test_it_ends_when_a_plugin_bypasses_the_hooks(self):
        self.stage("deep_bound_plugin")
        self.assertIn("it ended", self.note()["reason"])

    def test_no_rule_or_switch_can_set_it(self):
        complaint = "only SPINSHIM_BACKEND or 'run -b' can set it"
        self.assertIn(complaint, run(["true"], env=self.preloaded(SPINSHIM_RULES=STORE)).stderr)
        self.assertIn(complaint, self.spinshim("set", "any", STORE, status=2).stderr)
        ab = ["ab", "-b", "native", "-b", STORE, "--target", "any", "--", "true"]
        self.assertIn(complaint, self.spinshim(*ab, status=2).stderr)
