"""The library of an earlier release, built from the repository's history."""

from . import BUILD, ROOT, run

FIRST_RELEASE = "387243e"


def released_library(case):
    tree = BUILD / "released"
    library = tree / "build/libspinshim.so"
    if not library.exists():
        if run(["git", "-C", ROOT, "cat-file", "-e", FIRST_RELEASE], status=None).returncode != 0:
            case.skipTest("it needs the repository's history")
        tree.mkdir(exist_ok=True)
        run(["git", "-C", ROOT, "archive", "-o", tree / "tree.tar", FIRST_RELEASE])
        run(["tar", "-xf", "tree.tar"], cwd=tree)
        run(["env", "-u", "MAKEFLAGS", "make", "-j2", "library"], timeout=600, cwd=tree)
    return library
