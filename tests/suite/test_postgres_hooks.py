"""LWLocks, heavyweight locks and their holders in the distribution's PostgreSQL."""

from support import postgres_hooks


class Preloaded(postgres_hooks.AllHooks, postgres_hooks.HooksCase):
    pass
