"""Every incident of heavyweight locks, in each major version and each way of loading."""

from support import blockers, conda


class Distribution(blockers.Common, blockers.Rare, blockers.OtherWaits, blockers.BlockersCase):
    pass


class SessionPreload(blockers.Common, blockers.Rare, blockers.BlockersCase):
    loading = "session_preload_libraries"


class OtherVersion(blockers.Common, blockers.Rare, blockers.OtherWaits):
    version = None

    @classmethod
    def setUpClass(cls):
        cls.bindir = conda.postgres_bindir(cls.version)


class Version14(OtherVersion, blockers.BlockersCase):
    version = 14


class Version16(OtherVersion, blockers.BlockersCase):
    version = 16


class Version17(OtherVersion, blockers.BlockersCase):
    version = 17


class Version18(OtherVersion, blockers.BlockersCase):
    version = 18


class Version19(OtherVersion, blockers.BlockersCase):
    version = 19
